//! Decides which signing keys an install remembers.

use super::Receipt;
use crate::formats::manifest::signatures::{Trust, Verified};
use crate::sys::openpgp::Keys;
use crate::sys::{Result, ui};

/// Stores the trusted keys in `new`, except those that the publisher has stopped using. `old` is
/// the previous receipt, if the trusted keys came from it. `is_later` is true if the new release is
/// at least as recent as the installed one.
pub fn remember(
    new: &mut Receipt,
    verified: &Verified,
    old: Option<&Receipt>,
    is_later: bool,
) -> Result<()> {
    let Verified { trusted, signers, successors } = verified;
    let has = |list: &[String], key: &str| list.iter().any(|each| each == key);
    let used_to_sign =
        |key: &str| old.is_some_and(|old| old.signers.as_ref().is_none_or(|list| has(list, key)));
    let mut keys = Vec::new();
    for key in trusted.iter() {
        let name = key.fingerprint();
        if is_later && used_to_sign(name) && !has(signers, name) && !has(successors, name) {
            ui::step("Dropping", format!("the key {name}, which no longer signs"));
        } else {
            keys.push(key.clone());
        }
    }
    let keys = Keys::from_iter(keys);
    let seen = keys.fingerprints().into_iter().filter(|key| has(signers, key) || used_to_sign(key));
    new.signers = Some(seen.map(str::to_owned).collect());
    new.keys = keys.armors()?;
    Ok(())
}

/// Tells the user about each newly trusted key that they did not name.
pub fn announce(trust: &Trust, verified: &Verified, tag: &str) {
    if matches!(trust, Trust::Carried) && verified.signers.is_empty() {
        ui::warn(format!(
            "{tag} includes no public key, so no signature was checked; if it is signed, use --key"
        ));
    }
    for signer in &verified.signers {
        let is_known = match trust {
            Trust::Known { keys, fingerprints } => {
                keys.find(signer).is_some() || fingerprints.contains(signer)
            }
            _ => false,
        };
        if !is_known {
            ui::step("Trusting", format!("the key {signer}, which {tag} includes"));
        }
    }
}
