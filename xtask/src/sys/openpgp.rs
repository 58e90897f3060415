//! Makes and verifies OpenPGP signatures with gpg. A publisher signs with all its keys and a
//! verifier accepts any of them, so keys can be rotated without everyone switching on the same day.

use std::sync::Arc;

use camino::Utf8Path;
use derive_more::Deref;
use itertools::Itertools;
use xshell::{Shell, cmd};

use super::error::{Error, Result, cannot_run};
use super::files::{self, Scratch};
use super::{exec, platform};

const KEY_END: &str = "-----END PGP PUBLIC KEY BLOCK-----";
const MESSAGE_START: &str = "-----BEGIN PGP SIGNED MESSAGE-----\n";
const SIGNATURE_START: &str = "\n-----BEGIN PGP SIGNATURE-----";

/// A list of keys without duplicates, in the order in which they were given.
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

    /// Parses concatenated ASCII-armored keys, as `armors` returns them.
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

    /// Each public key, ASCII-armored.
    pub fn armors(&self) -> Result<Vec<String>> {
        self.iter().map(Key::armor).collect()
    }

    /// All public keys, as one binary file.
    pub fn keyring(&self) -> Result<Vec<u8>> {
        self.iter().map(|key| key.export(&[])).flatten_ok().collect()
    }

    /// All public keys, as one ASCII-armored block.
    pub fn armored_keyring(&self) -> Result<String> {
        self.enarmor("PUBLIC KEY BLOCK", &self.keyring()?)
    }

    /// One ASCII-armored block with a detached signature by each key.
    pub fn sign(&self, options: &[&str], text: &[u8]) -> Result<String> {
        let packets = self.iter().map(|key| key.sign(options, text)).flatten_ok();
        self.enarmor("SIGNATURE", &packets.collect::<Result<Vec<u8>>>()?)
    }

    /// Makes a cleartext-signed message. It is assembled here, because gpg cannot sign with keys
    /// from several home folders at once. No line of `text` may start with a dash or end with a
    /// space.
    pub fn clear_sign(&self, text: &str) -> Result<String> {
        // The final newline is not part of the signed text.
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

/// Splits a message from `clear_sign` into its text and its signatures.
pub fn split_clear_signed(message: &str) -> Option<(&str, &str)> {
    let (_, rest) = message.strip_prefix(MESSAGE_START)?.split_once("\n\n")?;
    let (text, signatures) = rest.split_at(rest.find(SIGNATURE_START)?);
    Some((text, signatures.trim_start()))
}

pub const TOOL: &str = "gpg";
const REMEDY: &str =
    "give --key a key file, or a fingerprint of your keyring; signing takes the secret key";

/// A key that `--key` named: a key file, or else a key in the user's keyring.
#[derive(Clone)]
pub struct Key {
    fingerprint: String,
    /// A temporary keyring for a key file, so that its keys never enter the user's keyring.
    home: Option<Arc<Home>>,
}

/// A temporary GnuPG home folder.
struct Home {
    folder: Scratch,
    /// Whether gpg-agent may start. Only secret keys need it, and it is slow to start and stop.
    has_agent: bool,
}

impl Key {
    /// Opens a secret key. A trial signature reveals an unusable key now, and not after a long
    /// build.
    pub fn secret(name: &str) -> Result<Self> {
        let key = Self::open(name, "--list-secret-keys")?;
        key.sign(&[], b"").map(|_| key)
    }

    pub fn public(name: &str) -> Result<Self> {
        Self::open(name, "--list-keys")
    }

    /// Parses an ASCII-armored public key.
    fn from_armor(text: &str) -> Result<Self> {
        Self::in_new_home(false)?.import(text.as_bytes(), "--list-keys")
    }

    /// Returns the key that is embedded in `signature`, if the signature of `text` is valid with
    /// it.
    pub fn inside_signature(text: &[u8], signature: &[u8]) -> Result<Option<Self>> {
        let key = Self::in_new_home(false)?;
        key.verify(&["--auto-key-import"], text, signature)?;
        match key.select_single(&["--list-keys"]) {
            Ok(key) if key.has_signed(text, signature)? => Ok(Some(key)),
            _ => Ok(None),
        }
    }

    /// Merges in the updates from another copy of the same key, such as a new expiry date. gpg
    /// accepts only updates that the key itself has signed.
    pub fn merged_with(&self, copy: &Self) -> Result<Self> {
        let own = self.armor()?;
        let other = copy.armor()?;
        if own == other { Ok(self.clone()) } else { Self::from_armor(&(own + &other)) }
    }

    /// The public key, ASCII-armored.
    pub fn armor(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.export(&["--armor"])?).into_owned())
    }

    fn open(name: &str, list: &str) -> Result<Self> {
        if !Utf8Path::new(name).is_file() {
            require_tool()?;
            return Self { fingerprint: String::new(), home: None }
                .select_single(&[list, "--", name]);
        }
        let bytes = fs_err::read(name)?;
        // gpg reads neither a byte order mark nor UTF-16.
        let text = files::text(&bytes).ok().filter(|text| text.contains("-----BEGIN PGP"));
        let is_public = text.as_ref().is_some_and(|text| !text.contains("PRIVATE KEY"));
        Self::in_new_home(!is_public)?
            .import(text.as_ref().map_or(&bytes, |text| text.as_bytes()), list)
    }

    fn in_new_home(has_agent: bool) -> Result<Self> {
        require_tool()?;
        let folder = Scratch::in_temp()?;
        platform::set_mode(folder.path(), 0o700)?;
        Ok(Self { fingerprint: String::new(), home: Some(Arc::new(Home { folder, has_agent })) })
    }

    fn import(self, bytes: &[u8], list: &str) -> Result<Self> {
        self.gpg(&["--import"], bytes).map_err(|error| error.help(REMEDY))?;
        self.select_single(&[list])
    }

    /// Takes its fingerprint from gpg's listing for these arguments, which must have exactly one
    /// key.
    fn select_single(self, list: &[&str]) -> Result<Self> {
        let listing = self.gpg(&[&["--with-colons"], list].concat(), b"");
        let listing =
            String::from_utf8_lossy(&listing.map_err(|error| error.help(REMEDY))?).into_owned();
        let rows: Vec<&str> = listing.lines().collect();
        let primaries = rows
            .windows(2)
            .filter(|pair| pair[0].starts_with("pub:") || pair[0].starts_with("sec:"));
        let found: Vec<&str> = primaries.filter_map(|pair| pair[1].split(':').nth(9)).collect();
        let [only] = found[..] else {
            return Err(
                cannot_run!("--key must name one key, but it matches {}", found.len()).help(REMEDY)
            );
        };
        Ok(Self { fingerprint: only.to_owned(), ..self })
    }

    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// The long key ID: the last 16 digits of the fingerprint.
    pub fn id(&self) -> &str {
        &self.fingerprint[self.fingerprint.len().saturating_sub(16)..]
    }

    /// Makes a detached signature. It is binary, unless `options` has `--armor`.
    pub fn sign(&self, options: &[&str], text: &[u8]) -> Result<Vec<u8>> {
        let own = ["--detach-sign", "--digest-algo", "SHA512", "--local-user", &self.fingerprint];
        self.gpg(&[&own, options].concat(), text).map_err(|error| {
            error.help("use a key that may sign, with no passphrase or one that gpg-agent holds")
        })
    }

    pub fn export(&self, options: &[&str]) -> Result<Vec<u8>> {
        let export = ["--export-options", "export-minimal", "--export", &self.fingerprint];
        self.gpg(&[options, &export].concat(), b"")
    }

    /// Debian 13's apt refuses DSA, short RSA, and a key whose self-signature uses SHA-1.
    pub fn require_strong(&self) -> Result<()> {
        let listing = self.gpg(&["--with-colons", "--list-sigs", &self.fingerprint], b"")?;
        // In gpg's listing, public-key algorithm 17 is DSA and 1 is RSA. Hash algorithm 2 is SHA-1.
        let is_weak = |row: &str| match row.split(':').collect::<Vec<_>>()[..] {
            ["pub" | "sub", _, bits, algorithm, ..] => {
                algorithm == "17"
                    || (algorithm == "1" && bits.parse().is_ok_and(|bits: u32| bits < 2048))
            }
            ["sig", _, _, _, signer, ref rest @ ..] => {
                self.fingerprint.ends_with(signer) && rest.get(10) == Some(&"2")
            }
            _ => false,
        };
        if String::from_utf8_lossy(&listing).lines().any(is_weak) {
            return Err(cannot_run!(
                "Debian 13 would refuse the key {}, which uses DSA, short RSA or SHA-1",
                self.fingerprint
            )
            .help("make one with `gpg --quick-generate-key NAME ed25519`"));
        }
        Ok(())
    }

    /// Whether `signatures` has a valid signature by this key, and the key is still valid.
    pub fn has_signed(&self, text: &[u8], signatures: &[u8]) -> Result<bool> {
        self.has_status(&["GOODSIG"], text, signatures)
    }

    /// Like `has_signed`, but accepts a key that has expired. gpg does not sign with an expired
    /// key, so the signature dates from before the expiry.
    pub fn had_signed(&self, text: &[u8], signatures: &[u8]) -> Result<bool> {
        self.has_status(&["GOODSIG", "EXPKEYSIG"], text, signatures)
    }

    fn has_status(&self, accepted: &[&str], text: &[u8], signatures: &[u8]) -> Result<bool> {
        let is_ours = |line: &str| {
            line.starts_with("[GNUPG:] VALIDSIG ") && line.ends_with(&self.fingerprint)
        };
        let is_good =
            |line: &str| line.split(' ').nth(1).is_some_and(|word| accepted.contains(&word));
        Ok(self
            .verify(&[], text, signatures)?
            .split("\n[GNUPG:] NEWSIG")
            .any(|signature| signature.lines().any(is_ours) && signature.lines().any(is_good)))
    }

    /// Returns gpg's status lines. Its exit code is of no use: it is 0 for any key in the keyring,
    /// even an expired one, and 2 if a second signature is by an unknown key.
    fn verify(&self, options: &[&str], text: &[u8], signatures: &[u8]) -> Result<String> {
        let scratch = Scratch::in_temp()?;
        let file = scratch.path().join("signature");
        fs_err::write(&file, signatures)?;
        let verify = ["--status-fd=1", "--no-auto-key-retrieve", "--verify", file.as_str(), "-"];
        let status = self.output(&[options, &verify].concat(), text)?.stdout;
        Ok(String::from_utf8_lossy(&status).into_owned())
    }

    fn gpg(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.output(arguments, input)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        Err(cannot_run!("gpg failed{}", exec::tail(&String::from_utf8_lossy(&output.stderr))))
    }

    fn output(&self, arguments: &[&str], input: &[u8]) -> Result<std::process::Output> {
        let shell = Shell::new()?;
        let mut home = Vec::new();
        if let Some(Home { folder, has_agent }) = self.home.as_deref() {
            home.extend(["--homedir", folder.path().as_str()]);
            if !has_agent {
                home.push("--no-autostart");
            }
        }
        let command = cmd!(shell, "gpg --batch {home...} {arguments...}").stdin(input);
        Ok(exec::short_command(TOOL, command).output()?)
    }
}

fn require_tool() -> Result<()> {
    match exec::find(TOOL) {
        Some(_) => Ok(()),
        None => {
            Err(Error::cannot_run("keys and signatures need gpg").help("install the package gnupg"))
        }
    }
}

impl Drop for Home {
    /// gpg leaves an agent running for each home. After a kill, the agent ends when the next run
    /// removes its home.
    fn drop(&mut self) {
        if self.has_agent
            && let Ok(shell) = Shell::new()
        {
            let home = self.folder.path();
            let _ = exec::short_command(TOOL, cmd!(shell, "gpgconf --homedir {home} --kill all"))
                .output();
        }
    }
}
