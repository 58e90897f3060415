//! The signatures of SHA256SUMS, and the rule for whose signature is trusted.
//!
//! Each key has its own signature file, because `gpg --verify` fails on a file that contains a
//! signature by a key that the user does not have. It also lets `store sign` add a new key's
//! signature before it removes an old one.

use camino::Utf8Path;

use crate::formats::archive::sums;
use crate::formats::types::Sha256;
use crate::sys::openpgp::{self, Key, Keys};
use crate::sys::{Result, cannot_run, exec, fault, files, pattern};

/// The signature by the first key.
pub const FIRST: &str = "SHA256SUMS.asc";
/// The public keys that a release was sealed with, oldest first.
pub const KEYS: &str = "signing-keys.asc";

pattern!(NAME = r"^SHA256SUMS(\.[0-9A-F]{16})?\.asc$");

pub fn is_signature(name: &str) -> bool {
    NAME.is_match(name)
}

/// The name of the signature file for any key except the first.
pub fn name_for(key: &Key) -> String {
    format!("SHA256SUMS.{}.asc", key.id())
}

/// Pairs each key with the name of its signature file.
pub fn names(keys: &Keys) -> impl Iterator<Item = (&Key, String)> {
    let name = |index, key| if index == 0 { FIRST.to_owned() } else { name_for(key) };
    keys.iter().enumerate().map(move |(index, key)| (key, name(index, key)))
}

/// Signs SHA256SUMS. The signature embeds the public key, because `store sign` cannot add a key to
/// the sealed `KEYS` file.
pub fn sign(key: &Key, listing: &[u8]) -> Result<Vec<u8>> {
    key.sign(&["--armor", "--include-key-block"], listing)
}

/// Whose signature a release must have.
pub enum Trust {
    /// No signature is checked.
    Unchecked,
    /// A signed release must be signed by a key that it carries. This detects damage, but does not
    /// prove who published it.
    Carried,
    /// The release must be signed by one of `keys`, or by a key that it carries and that has one of
    /// `fingerprints`.
    Known { keys: Keys, fingerprints: Vec<String> },
}

/// A release's SHA256SUMS, signatures and public keys.
pub struct Signatures {
    listing: Vec<u8>,
    files: Vec<Vec<u8>>,
    /// The text of `KEYS`, if SHA256SUMS lists it.
    announced: Option<String>,
}

#[derive(Default)]
pub struct Verified {
    /// The keys that were trusted, and those of their successors that have also signed.
    pub trusted: Keys,
    /// The fingerprints of the trusted keys that have signed.
    pub signers: Vec<String>,
    /// The fingerprints of the keys that follow a trusted signer in `KEYS`.
    pub successors: Vec<String>,
}

impl Trust {
    /// Loads the keys that `--key` names.
    pub fn named(names: &[String]) -> Result<Self> {
        pattern!(FINGERPRINT = "^[0-9A-Fa-f]{40}$");
        let mut keys = Vec::new();
        let mut fingerprints = Vec::new();
        for name in names {
            match Key::public(name) {
                Ok(key) => keys.push(key),
                Err(_) if FINGERPRINT.is_match(name) => fingerprints.push(name.to_uppercase()),
                Err(error) => return Err(error),
            }
        }
        if names.is_empty() {
            return Ok(Self::Carried);
        }
        Ok(Self::Known { keys: Keys::from_iter(keys), fingerprints })
    }

    pub fn of(keys: Keys) -> Self {
        Self::Known { keys, fingerprints: Vec::new() }
    }
}

impl Signatures {
    /// `names` are the names of a release's files, and `read` returns a file's contents.
    pub fn read<'n>(
        names: impl IntoIterator<Item = &'n String>,
        listing: &[u8],
        read: impl Fn(&str) -> Result<Option<Vec<u8>>>,
    ) -> Result<Self> {
        let mut files = Vec::new();
        for name in names.into_iter().filter(|name| is_signature(name)) {
            files.extend(read(name)?);
        }
        let listed = sums::parse_lossy(listing).remove(KEYS);
        let mut announced = None;
        if let Some(digest) = listed {
            let bytes = read(KEYS)?.unwrap_or_default();
            if Sha256::of(&bytes) != digest {
                return Err(fault!("{KEYS} is missing, or does not match {}", sums::FILE));
            }
            announced = Some(String::from_utf8_lossy(&bytes).into_owned());
        }
        Ok(Self { listing: listing.to_owned(), files, announced })
    }

    pub fn in_folder(folder: &Utf8Path) -> Result<Self> {
        let read = |name: &str| fs_err::read(folder.join(name)).ok();
        let listing = read(sums::FILE).unwrap_or_default();
        Self::read(&files::list(folder)?, &listing, |name| Ok(read(name)))
    }

    /// Whether the release has a signature, valid or not, or was sealed with one.
    pub fn is_signed(&self) -> bool {
        !self.files.is_empty() || self.announced.is_some()
    }

    pub fn has_a_signature(&self) -> bool {
        !self.files.is_empty()
    }

    pub fn verify(&self, trust: &Trust) -> Result<Verified> {
        if matches!(trust, Trust::Unchecked)
            || (matches!(trust, Trust::Carried) && !self.is_signed())
        {
            return Ok(Verified::default());
        }
        if matches!(trust, Trust::Carried) && exec::find(openpgp::TOOL).is_none() {
            return Err(cannot_run!("the release is signed, and checking a signature needs gpg")
                .help(
                    "install the package gnupg, or run `install` or `verify` with --skip-signature",
                ));
        }
        let announced = Keys::from_armors(self.announced.as_deref().unwrap_or_default())?;
        let (carried, carried_signers) = self.carried_keys(&announced)?;
        let mut trusted = Vec::new();
        let mut expected = Vec::new();
        if let Trust::Known { keys, fingerprints } = trust {
            for key in keys.iter() {
                // The release's copy may have a later expiry date, a new subkey or a revocation.
                trusted.push(match carried.find(key.fingerprint()) {
                    Some(copy) => key.merged_with(copy)?,
                    None => key.clone(),
                });
                expected.push(key.fingerprint());
            }
            trusted.extend(fingerprints.iter().filter_map(|each| carried.find(each)).cloned());
            expected.extend(fingerprints.iter().map(String::as_str));
        } else if carried.is_empty() {
            // An older release may be signed and carry no key, so there is nothing to check
            // against.
            return Ok(Verified::default());
        } else {
            trusted.extend(carried_signers.iter().filter_map(|each| carried.find(each)).cloned());
            expected = carried.fingerprints();
        }

        let mut signers = Vec::new();
        for key in &trusted {
            if matches!(trust, Trust::Carried) || self.is_signed_by(key)? {
                signers.push(key.fingerprint().to_owned());
            }
        }
        if signers.is_empty() {
            return Err(fault!("the release has no valid signature by {}", expected.join(" or ")).help(
                "check that this is the publisher's current key; if it is, do not use this release",
            ));
        }
        // Trust passes only to later keys, because an old release lists keys that have since been
        // dropped.
        let from_signer = announced.iter().skip_while(|key| !has(&signers, key));
        let successors: Vec<_> = from_signer.skip(1).collect();
        for &key in &successors {
            if has(&carried_signers, key) && !has(&signers, key) {
                trusted.push(key.clone());
                signers.push(key.fingerprint().to_owned());
            }
        }
        let successors = successors.iter().map(|key| key.fingerprint().to_owned()).collect();
        Ok(Verified { trusted: Keys::from_iter(trusted), signers, successors })
    }

    /// Whether the key made one of the signatures, even if it has expired since.
    pub fn was_signed_by(&self, key: &Key) -> Result<bool> {
        self.any_file(|signature| key.had_signed(&self.listing, signature))
    }

    fn is_signed_by(&self, key: &Key) -> Result<bool> {
        self.any_file(|signature| key.has_signed(&self.listing, signature))
    }

    fn any_file(&self, is_good: impl Fn(&[u8]) -> Result<bool>) -> Result<bool> {
        for signature in &self.files {
            if is_good(signature)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the keys in `KEYS` and in the signatures, and the fingerprints of the signers.
    fn carried_keys(&self, announced: &Keys) -> Result<(Keys, Vec<String>)> {
        let mut inside = Vec::new();
        let mut signers = Vec::new();
        for signature in &self.files {
            let mut signer = announced.signer_of(&self.listing, signature)?.cloned();
            if signer.is_none() {
                signer = Key::inside_signature(&self.listing, signature)?;
                inside.extend(signer.clone());
            }
            signers.extend(signer.map(|key| key.fingerprint().to_owned()));
        }
        Ok((inside.into_iter().chain(announced.iter().cloned()).collect(), signers))
    }
}

fn has(fingerprints: &[String], key: &Key) -> bool {
    fingerprints.iter().any(|each| each == key.fingerprint())
}
