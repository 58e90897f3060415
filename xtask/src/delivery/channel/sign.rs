//! Signs published releases with other keys.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Channel;
use crate::delivery::store::{Sealed, State};
use crate::formats::manifest::signatures;
use crate::formats::types::Name;
use crate::sys::openpgp::Keys;
use crate::sys::{Error, Result, fault, ui};

pub struct Signing<'a> {
    /// Afterwards, exactly these have signed each release.
    pub keys: &'a Keys,
    /// One of these must have signed each release so far.
    pub trusted: &'a Keys,
    /// The tags of the releases that are vouched for although they have no signature.
    pub unsigned: &'a [Name],
}

impl Channel<'_> {
    /// Nothing changes until every release is verified. Returns their tags.
    pub fn sign(&self, signing: &Signing) -> Result<Vec<String>> {
        self.change(|| {
            let mut releases = self.releases(&[])?;
            releases.retain(|each| matches!(each.state, State::Published | State::Prerelease));
            for tag in signing.unsigned {
                self.find(&releases, tag)?;
            }
            // Whoever can write to the store could have replaced it, and deleted its signature.
            let is_named = |tag: &str| signing.unsigned.iter().any(|named| **named == *tag);
            let unsigned = releases.iter().filter(|each| !each.is_signed() && !is_named(&each.tag));
            let unsigned = Vec::from_iter(unsigned.map(|each| &each.tag));
            if !unsigned.is_empty() {
                let flags = unsigned.iter().map(|tag| format!("--unsigned {tag}")).join(" ");
                return Err(fault!("no key has signed {}", unsigned.iter().join(", ")).help(
                    format!("withdraw what is not yours, and vouch for the rest with {flags}"),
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
            for sealed in verified.iter().filter(|_| !self.dry_run) {
                self.replace_signatures(sealed, signing.keys)?;
            }
            Ok(releases.into_iter().map(|release| release.tag).collect())
        })
    }

    fn verify(&self, sealed: &Sealed, trusted: &Keys) -> Result<()> {
        let signatures = sealed.signatures(self.store)?;
        let verdicts = trusted.iter().map(|key| signatures.was_signed_by(key));
        if signatures.has_a_signature()
            && !verdicts.process_results(|mut each| each.any(|is_good| is_good))?
        {
            let keys = trusted.fingerprints().join(" or ");
            return Err(Error::fault(format!("it has no valid signature by {keys}"))
                .help("name the key that signed it too, with --key or --signed-by"));
        }
        sealed.require_intact(self.store).map_err(|error| error.or_help("withdraw it"))?;
        self.store.edit(&sealed.release).map(drop)
    }

    /// A key's own file comes before any file goes, so a client always finds a signature.
    fn replace_signatures(&self, sealed: &Sealed, keys: &Keys) -> Result<()> {
        let (folder, listing) = (self.store.edit(&sealed.release)?, &sealed.listing);
        let files = folder.files()?;
        let signer_of = |name: &str| -> Result<Option<usize>> {
            let Some(signature) = self.store.document(&files, name)? else { return Ok(None) };
            let verdicts = keys.iter().map(|key| key.has_signed(listing, &signature));
            Ok(verdicts.collect::<Result<Vec<_>>>()?.iter().position(|is_signer| *is_signer))
        };
        // Users who check by hand read only the first file, so its key keeps it for as long as it signs.
        let first = signer_of(signatures::FIRST)?;
        let mut wanted = BTreeSet::from([signatures::FIRST.to_owned()]);
        for (index, key) in keys.iter().enumerate().filter(|(index, _)| Some(*index) != first) {
            let name = signatures::name_for(key);
            if signer_of(&name)? != Some(index) {
                folder.replace(&name, files.get(&name), &signatures::sign(key, listing)?)?;
            }
            wanted.extend((index != first.unwrap_or(0)).then_some(name));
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
