//! Deletes the releases that nobody needs any more.

use std::num::NonZeroUsize;

use super::Channel;
use crate::delivery::store::{RemoteRelease, State};
use crate::formats::archive::sums;
use crate::formats::manifest::{Asset, signatures};
use crate::formats::types::{Precedence, Version};
use crate::sys::openpgp::Keys;
use crate::sys::retry::retrying;
use crate::sys::{Result, files, ui};

impl Channel<'_> {
    /// Returns what is deleted, the oldest first.
    pub fn prune(&self, keep: NonZeroUsize, dry_run: bool) -> Result<Vec<RemoteRelease>> {
        let mut deleted = Vec::new();
        retrying(|| {
            for release in self.obsolete(keep)?.into_iter().rev() {
                if !dry_run {
                    self.store.delete(&release)?;
                }
                deleted.push(release);
            }
            Ok(())
        })?;
        Ok(deleted)
    }

    fn obsolete(&self, keep: NonZeroUsize) -> Result<Vec<RemoteRelease>> {
        let (mut obsolete, mut kept, mut served) = (Vec::new(), Vec::new(), Vec::<Asset>::new());
        for release in self.releases_and_drafts(&[])? {
            let is_obsolete = match &release.state {
                State::Withdrawn { .. } => release.takes_space(),
                // One above the latest release may be under way, or wait for its gates.
                State::Draft | State::Prerelease => {
                    kept.first().is_some_and(|latest| Precedence::of(&release.tag) < *latest)
                }
                State::Published => {
                    let Some(archives) = self.archives(&release)? else { continue };
                    let is_needed = kept.len() < keep.get()
                        || archives.iter().any(|archive| !is_covered(archive, &served));
                    if is_needed {
                        kept.push(Precedence::of(&release.tag));
                        served.extend(archives);
                    }
                    !is_needed
                }
            };
            if is_obsolete && self.holds_only_our_files(&release)? {
                obsolete.push(release);
            }
        }
        Ok(obsolete)
    }

    /// `None` for a damaged release, which must not take the place of a sound one.
    fn archives(&self, release: &RemoteRelease) -> Result<Option<Vec<Asset>>> {
        let whole = self.sealed(release, &Keys::default()).and_then(|sealed| {
            let archives = Vec::from_iter(sealed.manifest.archives().cloned());
            let whole = archives.iter().try_for_each(|archive| sealed.require_whole(archive));
            whole.map(|()| archives).map_err(|error| error.within(&release.tag))
        });
        match whole {
            Err(error) if error.is_fault() => {
                ui::warn(format!(
                    "{}; it is neither counted nor deleted, so withdraw it",
                    error.cause()
                ));
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn holds_only_our_files(&self, release: &RemoteRelease) -> Result<bool> {
        if release.state == State::Draft {
            return Ok(true);
        }
        let listing = self.store.document(&release.files, sums::FILE)?.unwrap_or_default();
        let listed = sums::parse(&files::text(&listing).unwrap_or_default()).unwrap_or_default();
        let is_ours = |name: &str| {
            name == sums::FILE || signatures::is_signature(name) || listed.contains_key(name)
        };
        let foreign = release.files.keys().find(|name| !is_ours(name));
        if let Some(name) = foreign {
            ui::warn(format!(
                "{} stays, since its {} does not list {name:?}",
                release.tag,
                sums::FILE
            ));
        }
        Ok(foreign.is_none())
    }
}

/// Whether every machine that can use `archive` can use one of `later` too.
fn is_covered(archive: &Asset, later: &[Asset]) -> bool {
    let sdk =
        |asset: &Asset| asset.rocm.as_ref().filter(|_| asset.needs_rocm).map(Version::major_minor);
    let runs_there = |other: &&Asset| {
        (other.os, other.arch) == (archive.os, archive.arch)
            && other.glibc <= archive.glibc
            && (!other.needs_rocm || sdk(other) == sdk(archive))
    };
    let mut substitutes = later.iter().filter(runs_there);
    if archive.gpus().next().is_none() {
        return substitutes.any(|other| other.gpus().next().is_none());
    }
    archive.gpus().all(|gpu| substitutes.clone().any(|other| other.gpus().any(|each| each == gpu)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::delivery::example::{self, ARCHIVE};
    use crate::formats::types::Os;
    use crate::sys::Scratch;

    /// What `--keep 1` deletes of v1 to v4, of which only v2 serves gfx908.
    fn pruned(change: impl Fn(&camino::Utf8Path)) -> Vec<String> {
        let scratch = Scratch::in_temp().unwrap();
        let store = &*example::open(scratch.path());
        for tag in ["v1", "v2", "v3", "v4"] {
            example::publish(store, tag, if tag == "v2" { "gfx908" } else { "gfx1151" });
        }
        change(&scratch.path().join("tiny"));
        let channel = Channel { store, recipe: &"tiny".parse().unwrap() };
        let deleted = channel.prune(NonZeroUsize::MIN, false).unwrap();
        deleted.into_iter().map(|release| release.tag).collect()
    }

    #[test]
    fn the_last_release_for_a_gpu_stays_and_so_does_what_is_not_ours() {
        assert_eq!(pruned(|_| {}), ["v1", "v3"]);
        assert_eq!(pruned(|store| files::write(&store.join("v1/notes"), "").unwrap()), ["v3"]);
    }

    #[test]
    fn a_damaged_release_does_not_count() {
        assert_eq!(pruned(|store| files::remove(&store.join("v4").join(ARCHIVE)).unwrap()), ["v1"]);
    }

    #[test]
    fn another_system_a_later_glibc_and_another_installed_sdk_are_no_substitute() {
        let mut old = example::manifest("v1", "gfx1151").assets.remove(0);
        (old.glibc, old.rocm) = ("2.36".parse().ok(), "7.14".parse().ok());
        old.needs_rocm = true;
        let is_covered_after = |change: fn(&mut Asset)| {
            let mut new = old.clone();
            change(&mut new);
            is_covered(&old, &[new])
        };
        assert!(is_covered_after(|new| new.rocm = "7.14.2".parse().ok()));
        assert!(is_covered_after(|new| new.needs_rocm = false));
        assert!(!is_covered_after(|new| new.rocm = "10.1".parse().ok()));
        assert!(!is_covered_after(|new| new.glibc = "2.41".parse().ok()));
        assert!(!is_covered_after(|new| new.os = Os::Windows));
    }
}
