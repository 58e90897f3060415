//! Signs published releases with other keys.

use std::collections::BTreeSet;

use super::Channel;
use crate::delivery::store::{Sealed, State};
use crate::formats::manifest::signatures;
use crate::sys::openpgp::Keys;
use crate::sys::retry::retrying;
use crate::sys::{Result, ui};

impl Channel<'_> {
    /// Afterwards, exactly `keys` have signed each release. A signature that is there must be by
    /// one of `trusted`. Nothing changes until every release is verified. Returns their tags.
    pub fn sign(&self, keys: &Keys, trusted: &Keys, dry_run: bool) -> Result<Vec<String>> {
        let mut verified = Vec::new();
        for release in retrying(|| self.releases_and_drafts(&[]))? {
            if !matches!(release.state, State::Published | State::Prerelease) {
                continue;
            }
            ui::step("Verifying", &release.tag);
            let sealed = self.sealed(&release, &Keys::default())?;
            self.verify(&sealed, trusted).map_err(|error| error.within(&release.tag))?;
            verified.push(sealed);
        }
        for sealed in verified.iter().filter(|_| !dry_run) {
            retrying(|| self.replace_signatures(sealed, keys))?;
        }
        Ok(verified.into_iter().map(|sealed| sealed.release.tag).collect())
    }

    fn verify(&self, sealed: &Sealed, trusted: &Keys) -> Result<()> {
        let (release, files) = (&sealed.release, &sealed.release.files);
        if files.keys().any(|name| signatures::is_signature(name)) {
            let read = |name: &str| retrying(|| self.store.document(files, name));
            signatures::verify(trusted, &sealed.listing, read).map_err(|error| {
                match error.is_fault() {
                    true => {
                        error.help("name the key that signed it too, with --key or --signed-by")
                    }
                    false => error,
                }
            })?;
        } else {
            ui::warn(format!("{} has no signature, so only its digests are checked", release.tag));
        }
        sealed.require_intact(self.store).map_err(|error| error.or_help("withdraw it"))?;
        retrying(|| self.store.edit(release).map(drop))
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
        // Earlier clients read only the first file, so its key keeps it for as long as it signs.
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
