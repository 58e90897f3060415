//! Signatures, made and checked by gpg. A signer signs with all its keys, and a verifier accepts
//! any, so that keys can change without a day on which everyone must act.

mod key;

use derive_more::Deref;
use itertools::Itertools;

pub use self::key::{Key, TOOL};
use crate::sys::error::{Error, Result};

const KEY_END: &str = "-----END PGP PUBLIC KEY BLOCK-----";
const MESSAGE_START: &str = "-----BEGIN PGP SIGNED MESSAGE-----\n";
const SIGNATURE_START: &str = "\n-----BEGIN PGP SIGNATURE-----";

/// Different keys, in the order in which they were named.
#[derive(Default, Clone, Deref)]
pub struct Keys(Vec<Key>);

impl FromIterator<Key> for Keys {
    fn from_iter<I: IntoIterator<Item = Key>>(keys: I) -> Self {
        Self(keys.into_iter().unique_by(|key| key.fingerprint().to_owned()).collect())
    }
}

impl Keys {
    pub fn secret(names: &[String]) -> Result<Self> {
        names.iter().map(|name| Key::secret(name)).collect()
    }

    pub fn public(names: &[String]) -> Result<Self> {
        names.iter().map(|name| Key::public(name)).collect()
    }

    /// Reads the texts that `armors` returned, one after the other.
    pub fn from_armors(text: &str) -> Result<Self> {
        let blocks = text.split_inclusive(KEY_END).filter(|block| !block.trim().is_empty());
        blocks.map(|block| Key::from_armor(&format!("{}\n", block.trim()))).collect()
    }

    pub fn find(&self, fingerprint: &str) -> Option<&Key> {
        self.iter().find(|key| key.fingerprint() == fingerprint)
    }

    pub fn fingerprints(&self) -> Vec<&str> {
        self.iter().map(Key::fingerprint).collect()
    }

    /// Each public key, as text.
    pub fn armors(&self) -> Result<Vec<String>> {
        self.iter().map(Key::armor).collect()
    }

    /// All public keys, as one binary file.
    pub fn keyring(&self) -> Result<Vec<u8>> {
        self.iter().map(|key| key.export(&[])).flatten_ok().collect()
    }

    /// All public keys, as one block of text.
    pub fn armored_keyring(&self) -> Result<String> {
        self.enarmor("PUBLIC KEY BLOCK", &self.keyring()?)
    }

    /// One block of text with a signature by each key.
    pub fn sign(&self, options: &[&str], text: &[u8]) -> Result<String> {
        let packets = self.iter().map(|key| key.sign(options, text)).flatten_ok();
        self.enarmor("SIGNATURE", &packets.collect::<Result<Vec<u8>>>()?)
    }

    /// The text with its signatures below it. gpg cannot make that with keys in several homes.
    /// No line of `text` may start with a dash or end with a space.
    pub fn clear_sign(&self, text: &str) -> Result<String> {
        // The last line end is not part of what is signed.
        let text = text.trim_end();
        let signatures = self.sign(&["--textmode"], text.as_bytes())?;
        Ok(format!("{MESSAGE_START}Hash: SHA512\n\n{text}\n{signatures}"))
    }

    /// The first key that has signed `text`.
    pub fn signer_of(&self, text: &[u8], signatures: &[u8]) -> Result<Option<&Key>> {
        for key in self.iter() {
            if key.has_signed(text, signatures)? {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    fn enarmor(&self, label: &str, packets: &[u8]) -> Result<String> {
        let key = self.first().ok_or_else(|| Error::cannot_run("no key was given"))?;
        let text = String::from_utf8_lossy(&key.gpg(&["--enarmor"], packets)?).into_owned();
        let lines = text.lines().filter(|line| !line.starts_with("Comment:"));
        Ok(lines.map(|line| line.replace("ARMORED FILE", label) + "\n").collect())
    }
}

/// The signed text of what `clear_sign` made, and its signatures.
pub fn split_clear_signed(message: &str) -> Option<(&str, &str)> {
    let (_, rest) = message.strip_prefix(MESSAGE_START)?.split_once("\n\n")?;
    let (text, signatures) = rest.split_at(rest.find(SIGNATURE_START)?);
    Some((text, signatures.trim_start()))
}
