//! Signatures, made and checked by gpg.

use camino::{Utf8Path, Utf8PathBuf};
use xshell::{Shell, cmd};

use crate::sys::error::{Error, Result};
use crate::sys::exec;
use crate::sys::files::{self, Scratch};

pub const TOOL: &str = "gpg";

/// What `--key` named: a key file, or else a key of the user's keyring.
pub struct Key {
    fingerprint: String,
    /// Holds a key file's keys, which never enter the user's keyring.
    home: Option<Scratch>,
}

impl Key {
    /// A key that can sign. It proves that now, and not at the end of a long build.
    pub fn secret(name: &str) -> Result<Self> {
        let key = Self::open(name, "--list-secret-keys")?;
        key.sign(&["--detach-sign"], b"").map(|_| key)
    }

    pub fn public(name: &str) -> Result<Self> {
        Self::open(name, "--list-keys")
    }

    /// Reads the text that `armor` returned.
    pub fn from_armor(text: &str) -> Result<Self> {
        let scratch = Scratch::in_temp()?;
        let file = scratch.path().join("key");
        fs_err::write(&file, text)?;
        Self::public(file.as_str()).map_err(|error| error.within("the key of this install"))
    }

    /// The public key, as text.
    pub fn armor(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.export(&["--armor"])?).into_owned())
    }

    fn open(name: &str, list: &str) -> Result<Self> {
        if exec::find(TOOL).is_none() {
            return Err(Error::cannot_run("keys need gpg").help("install the package gnupg"));
        }
        let is_file = Utf8Path::new(name).is_file();
        let mut key =
            Self { fingerprint: String::new(), home: is_file.then(Scratch::in_temp).transpose()? };
        let listing = if let Some(home) = &key.home {
            crate::sys::platform::set_mode(home.path(), 0o700)?;
            key.gpg(&["--import"], &fs_err::read(name)?)
                .and_then(|_| key.gpg(&["--with-colons", list], b""))
        } else {
            key.gpg(&["--with-colons", list, "--", name], b"")
        };
        let remedy =
            "give --key a key file, or a fingerprint of your keyring; signing takes the secret key";
        let listing =
            String::from_utf8_lossy(&listing.map_err(|error| error.help(remedy))?).into_owned();
        let rows: Vec<&str> = listing.lines().collect();
        let primaries = rows
            .windows(2)
            .filter(|pair| pair[0].starts_with("pub:") || pair[0].starts_with("sec:"));
        let found: Vec<&str> = primaries.filter_map(|pair| pair[1].split(':').nth(9)).collect();
        let [only] = found[..] else {
            return Err(Error::cannot_run(format!(
                "--key must name one key, and names {}",
                found.len()
            ))
            .help(remedy));
        };
        key.fingerprint = only.to_owned();
        Ok(key)
    }

    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// Writes `<file>.asc`, and returns that path.
    pub fn sign_file(&self, file: &Utf8Path) -> Result<Utf8PathBuf> {
        let signature = Utf8PathBuf::from(format!("{file}.asc"));
        files::write(&signature, self.sign(&["--detach-sign"], &fs_err::read(file)?)?)?;
        Ok(signature)
    }

    pub fn sign(&self, how: &[&str], text: &[u8]) -> Result<Vec<u8>> {
        let options = ["--armor", "--digest-algo", "SHA512", "--local-user", &self.fingerprint];
        self.gpg(&[&options, how].concat(), text).map_err(|error| {
            error.help("use a key that may sign, with no passphrase or one that gpg-agent holds")
        })
    }

    pub fn export(&self, options: &[&str]) -> Result<Vec<u8>> {
        self.gpg(
            &[options, &["--export-options", "export-minimal", "--export", &self.fingerprint]]
                .concat(),
            b"",
        )
    }

    /// Debian 13's apt refuses DSA, short RSA, and a key whose self-signature uses SHA-1.
    pub fn require_strong(&self) -> Result<()> {
        let listing = self.gpg(&["--with-colons", "--list-sigs", &self.fingerprint], b"")?;
        let is_weak = |row: &str| match Vec::from_iter(row.split(':'))[..] {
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
            return Err(Error::cannot_run(format!(
                "Debian 13 would refuse the key {}, which uses DSA, short RSA or SHA-1",
                self.fingerprint
            ))
            .help("make one with `gpg --quick-generate-key NAME ed25519`"));
        }
        Ok(())
    }

    pub fn verify(&self, text: &[u8], signature: &[u8]) -> Result<()> {
        let scratch = Scratch::in_temp()?;
        let file = scratch.path().join("signature");
        fs_err::write(&file, signature)?;
        let status = self.gpg(
            &["--status-fd=1", "--no-auto-key-retrieve", "--verify", file.as_str(), "-"],
            text,
        );
        let status = String::from_utf8_lossy(&status.unwrap_or_default()).into_owned();
        // gpg exits with 0 for any key of the keyring, and for one that has expired.
        let is_ours = |line: &str| {
            line.starts_with("[GNUPG:] VALIDSIG ") && line.ends_with(&self.fingerprint)
        };
        let is_lapsed = ["EXPSIG", "EXPKEYSIG", "REVKEYSIG"]
            .iter()
            .any(|word| status.contains(&format!("[GNUPG:] {word} ")));
        if status.lines().any(is_ours) && !is_lapsed {
            return Ok(());
        }
        Err(Error::fault(format!("it has no valid signature by {}", self.fingerprint)).help(
            "check that the key is the publisher's, and current; if so, do not use this release",
        ))
    }

    fn gpg(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let shell = Shell::new()?;
        let home = self.home.iter().flat_map(|home| ["--homedir", home.path().as_str()]);
        let command = cmd!(shell, "gpg --batch {home...} {arguments...}").stdin(input);
        let output = exec::short_command(command).output()?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        Err(Error::cannot_run(format!(
            "gpg failed{}",
            exec::tail(&String::from_utf8_lossy(&output.stderr))
        )))
    }
}

impl Drop for Key {
    /// gpg leaves an agent running for each home. After a kill, the agent ends when the next run
    /// removes its home.
    fn drop(&mut self) {
        if let (Some(home), Ok(shell)) = (self.home.as_ref().map(Scratch::path), Shell::new()) {
            let _ =
                exec::short_command(cmd!(shell, "gpgconf --homedir {home} --kill all")).output();
        }
    }
}
