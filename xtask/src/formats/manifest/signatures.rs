//! The signatures of SHA256SUMS, which are the only files that it cannot list. Each key has a file
//! of its own, since gpg, and with it crossdock 0.1.0, rejects a file with a signature that it
//! cannot check.

use crate::sys::openpgp::{Key, Keys};
use crate::sys::{Result, pattern};

/// The signature by the first key.
pub const FIRST: &str = "SHA256SUMS.asc";
/// The public keys of a release that has several. An install learns the next key from it.
pub const KEYS: &str = "signing-keys.asc";

pattern!(NAME = r"^SHA256SUMS(\.[0-9A-F]{16})?\.asc$");

pub fn is_signature(name: &str) -> bool {
    NAME.is_match(name)
}

/// The file of any key but the first.
pub fn name_for(key: &Key) -> String {
    format!("SHA256SUMS.{}.asc", key.id())
}

/// The name of each key's file.
pub fn names(keys: &Keys) -> impl Iterator<Item = (&Key, String)> {
    let name = |index, key| if index == 0 { FIRST.to_owned() } else { name_for(key) };
    keys.iter().enumerate().map(move |(index, key)| (key, name(index, key)))
}

pub fn sign(key: &Key, listing: &[u8]) -> Result<Vec<u8>> {
    key.sign(&["--armor"], listing)
}

/// Requires a signature by any of `keys`, if there are any. `read` gives a file of the release.
pub fn verify(
    keys: &Keys,
    listing: &[u8],
    read: impl Fn(&str) -> Result<Option<Vec<u8>>>,
) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    for name in [FIRST.to_owned()].into_iter().chain(keys.iter().map(name_for)) {
        if let Some(signature) = read(&name)?
            && keys.have_signed(listing, &signature)?
        {
            return Ok(());
        }
    }
    Err(keys.no_signature())
}
