//! One key, and the calls to gpg that use it.

use camino::Utf8Path;
use xshell::{Shell, cmd};

use crate::sys::error::{Error, Result, cannot_run};
use crate::sys::exec;
use crate::sys::files::Scratch;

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
        key.sign(&[], b"").map(|_| key)
    }

    pub fn public(name: &str) -> Result<Self> {
        Self::open(name, "--list-keys")
    }

    /// Reads the text that `armor` returned.
    pub fn from_armor(text: &str) -> Result<Self> {
        let scratch = Scratch::in_temp()?;
        let file = scratch.path().join("key");
        fs_err::write(&file, text)?;
        Self::public(file.as_str())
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
            return Err(
                cannot_run!("--key must name one key, and names {}", found.len()).help(remedy)
            );
        };
        key.fingerprint = only.to_owned();
        Ok(key)
    }

    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// The end of the fingerprint, by which gpg names a signer.
    pub fn id(&self) -> &str {
        &self.fingerprint[self.fingerprint.len().saturating_sub(16)..]
    }

    /// A signature apart from the text. It is binary, unless `options` has `--armor`.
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
            return Err(cannot_run!(
                "Debian 13 would refuse the key {}, which uses DSA, short RSA or SHA-1",
                self.fingerprint
            )
            .help("make one with `gpg --quick-generate-key NAME ed25519`"));
        }
        Ok(())
    }

    /// Whether one of the signatures in `signatures` is this key's, and still holds.
    pub fn has_signed(&self, text: &[u8], signatures: &[u8]) -> Result<bool> {
        let scratch = Scratch::in_temp()?;
        let file = scratch.path().join("signature");
        fs_err::write(&file, signatures)?;
        let verify = ["--status-fd=1", "--no-auto-key-retrieve", "--verify", file.as_str(), "-"];
        // The exit code says nothing: it is 0 for any key of the keyring, even one that has
        // expired, and 2 if a second signature is by a key that gpg lacks.
        let status = self.output(&verify, text)?.stdout;
        let is_ours = |line: &str| {
            line.starts_with("[GNUPG:] VALIDSIG ") && line.ends_with(&self.fingerprint)
        };
        let is_good = |line: &str| line.starts_with("[GNUPG:] GOODSIG ");
        Ok(String::from_utf8_lossy(&status)
            .split("\n[GNUPG:] NEWSIG")
            .any(|signature| signature.lines().any(is_ours) && signature.lines().any(is_good)))
    }

    pub(super) fn gpg(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.output(arguments, input)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        Err(cannot_run!("gpg failed{}", exec::tail(&String::from_utf8_lossy(&output.stderr))))
    }

    fn output(&self, arguments: &[&str], input: &[u8]) -> Result<std::process::Output> {
        let shell = Shell::new()?;
        let home = self.home.iter().flat_map(|home| ["--homedir", home.path().as_str()]);
        let command = cmd!(shell, "gpg --batch {home...} {arguments...}").stdin(input);
        Ok(exec::short_command(TOOL, command).output()?)
    }
}

impl Drop for Key {
    /// gpg leaves an agent running for each home. After a kill, the agent ends when the next run
    /// removes its home.
    fn drop(&mut self) {
        if let (Some(home), Ok(shell)) = (self.home.as_ref().map(Scratch::path), Shell::new()) {
            let _ = exec::short_command(TOOL, cmd!(shell, "gpgconf --homedir {home} --kill all"))
                .output();
        }
    }
}
