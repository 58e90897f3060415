//! Re-signs published releases, to rotate keys.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Channel;
use crate::delivery::store::{Sealed, State};
use crate::formats::manifest::signatures;
use crate::formats::types::Name;
use crate::sys::openpgp::Keys;
use crate::sys::{Result, fault, ui};

pub struct Signing<'a> {
    /// The keys to sign with. Signatures by any other key are removed.
    pub keys: &'a Keys,
    /// Each release must already be signed by one of these keys.
    pub trusted: &'a Keys,
    /// The tags of unsigned releases that the user has confirmed as their own.
    pub unsigned: &'a [Name],
}

impl Channel<'_> {
    /// Verifies every release before it signs any, and returns their tags.
    pub fn sign(&self, signing: &Signing) -> Result<Vec<String>> {
        self.change(|| {
            let mut releases = self.releases(&[])?;
            releases.retain(|each| matches!(each.state, State::Published | State::Prerelease));
            for tag in signing.unsigned {
                self.find(&releases, tag)?;
            }
            // Anyone with write access could have replaced a release and deleted its signature.
            let is_named = |tag: &str| signing.unsigned.iter().any(|named| named.as_str() == tag);
            let unsigned = releases.iter().filter(|each| !each.is_signed() && !is_named(&each.tag));
            let unsigned: Vec<_> = unsigned.map(|each| &each.tag).collect();
            if !unsigned.is_empty() {
                let flags = unsigned.iter().map(|tag| format!("--unsigned {tag}")).join(" ");
                return Err(fault!("no key has signed {}", unsigned.iter().join(", ")).help(
                    format!(
                        "withdraw any release that is not yours, and confirm the rest with {flags}"
                    ),
                ));
            }
            let mut verified = Vec::new();
            for release in &releases {
                ui::step("Verifying", &release.tag);
                let sealed = self.sealed(release)?;
                self.verify(&sealed, signing.trusted)
                    .map_err(|error| error.within(&release.tag))?;
                verified.push(sealed);
            }
            if !self.dry_run {
                for sealed in &verified {
                    self.replace_signatures(sealed, signing.keys)?;
                }
            }
            Ok(releases.into_iter().map(|release| release.tag).collect())
        })
    }

    fn verify(&self, sealed: &Sealed, trusted: &Keys) -> Result<()> {
        let signatures = sealed.signatures(self.store)?;
        let mut is_trusted = false;
        for key in trusted.iter() {
            if signatures.was_signed_by(key)? {
                is_trusted = true;
                break;
            }
        }
        if signatures.has_a_signature() && !is_trusted {
            let keys = trusted.fingerprints().join(" or ");
            return Err(fault!("the release has no valid signature by {keys}")
                .help("also name the key that signed it, with --key or --signed-by"));
        }
        sealed.require_intact(self.store).map_err(|error| error.or_help("withdraw it"))?;
        self.store.edit(&sealed.release).map(drop)
    }

    /// Writes each key's own file before it replaces or deletes any other, so a client always finds
    /// a valid signature.
    fn replace_signatures(&self, sealed: &Sealed, keys: &Keys) -> Result<()> {
        let folder = self.store.edit(&sealed.release)?;
        let listing = &sealed.listing;
        let files = folder.files()?;
        let signer_of = |name: &str| -> Result<Option<usize>> {
            let Some(signature) = self.store.document(&files, name)? else { return Ok(None) };
            let results = keys.iter().map(|key| key.has_signed(listing, &signature));
            Ok(results.collect::<Result<Vec<_>>>()?.iter().position(|is_signer| *is_signer))
        };
        // Users who verify by hand read only SHA256SUMS.asc, so a key keeps that file for as long
        // as it is in use.
        let first = signer_of(signatures::FIRST)?;
        let mut wanted = BTreeSet::from([signatures::FIRST.to_owned()]);
        for (index, key) in keys.iter().enumerate().filter(|(index, _)| Some(*index) != first) {
            let name = signatures::name_for(key);
            if signer_of(&name)? != Some(index) {
                folder.replace(&name, files.get(&name), &signatures::sign(key, listing)?)?;
            }
            if index != first.unwrap_or(0) {
                wanted.insert(name);
            }
        }
        if first.is_none() {
            let signature = signatures::sign(&keys[0], listing)?;
            folder.replace(signatures::FIRST, files.get(signatures::FIRST), &signature)?;
        }
        let mut obsolete = folder.files()?;
        obsolete.retain(|name, _| signatures::is_signature(name) && !wanted.contains(name));
        obsolete.values().try_for_each(|file| folder.remove(file))
    }
}
