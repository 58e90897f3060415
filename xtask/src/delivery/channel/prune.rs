//! Deletes the releases that nobody needs any more.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use super::Channel;
use crate::delivery::store::{RemoteRelease, Sealed, State};
use crate::formats::archive::sums;
use crate::formats::manifest::signatures::{self, Trust};
use crate::formats::manifest::{self, Asset, Manifest};
use crate::formats::types::{CpuLevel, Version};
use crate::sys::{Result, ui};

/// A published release that is kept.
struct Kept {
    sealed: Sealed,
    /// Computed lazily, because it may need a download of all the release's files.
    is_intact: OnceCell<bool>,
}

/// An archive, with its minimum CPU level.
type Archive<'a> = (&'a Asset, CpuLevel);

impl Channel<'_> {
    /// Returns the deleted releases, oldest first.
    pub fn prune(&self, keep: NonZeroUsize) -> Result<Vec<RemoteRelease>> {
        let mut deleted = Vec::new();
        self.change(|| {
            for release in self.obsolete(keep)?.into_iter().rev() {
                if !self.dry_run {
                    self.store.delete(&release)?;
                }
                deleted.push(release);
            }
            Ok(())
        })?;
        Ok(deleted)
    }

    fn obsolete(&self, keep: NonZeroUsize) -> Result<Vec<RemoteRelease>> {
        let mut obsolete = Vec::new();
        let mut kept = Vec::<Kept>::new();
        let mut versions = 0;
        for release in self.releases(&[])? {
            let is_obsolete = match &release.state {
                State::Withdrawn { .. } => release.takes_space(),
                State::Draft if release.version.is_none() => true,
                // One that is newer than the latest release may still be uploading, or awaiting
                // promotion.
                State::Draft | State::Prerelease => {
                    let is_later = |each: &&Kept| each.sealed.release.version > release.version;
                    self.any_intact(kept.iter().filter(is_later))?
                }
                State::Published => {
                    let Some(sealed) = unless_damaged(&release, self.read_complete(&release))?
                    else {
                        continue;
                    };
                    let is_counted = kept.iter().any(|each| is_sibling(&each.sealed, &sealed));
                    if !is_counted {
                        versions += 1;
                    }
                    let is_needed =
                        versions <= keep.get() || !self.is_superseded(&sealed, &kept)?;
                    if is_needed {
                        kept.push(Kept { sealed, is_intact: OnceCell::new() });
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

    /// Reads a release, and checks the sizes of its archives.
    fn read_complete(&self, release: &RemoteRelease) -> Result<Sealed> {
        let sealed = Sealed::read(self.store, release)?;
        sealed.manifest.archives().try_for_each(|archive| sealed.require_sizes_match(archive))?;
        Ok(sealed)
    }

    /// Whether every machine that can install `old` can also install one of `later`.
    fn is_superseded(&self, old: &Sealed, later: &[Kept]) -> Result<bool> {
        let may_replace =
            |each: &&Kept| each.sealed.release.is_signed() || !old.release.is_signed();
        for archive in archives(&old.manifest) {
            let mut gpus: Vec<_> = archive.0.gpus().map(Some).collect();
            if gpus.is_empty() {
                gpus.push(None);
            }
            for gpu in gpus {
                let serves = |each: &&Kept| {
                    archives(&each.sealed.manifest).any(|other| replaces(&other, &archive, gpu))
                };
                if !self.any_intact(later.iter().filter(may_replace).filter(serves))? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn any_intact<'k>(&self, releases: impl Iterator<Item = &'k Kept>) -> Result<bool> {
        for Kept { sealed, is_intact } in releases {
            if is_intact.get().is_none() {
                ui::step("Verifying", &sealed.release.tag);
                let verified = sealed
                    .require_intact(self.store)
                    .and_then(|()| sealed.signatures(self.store)?.verify(&Trust::Carried));
                let _ = is_intact.set(unless_damaged(&sealed.release, verified)?.is_some());
            }
            if is_intact.get() == Some(&true) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn holds_only_our_files(&self, release: &RemoteRelease) -> Result<bool> {
        // The store deletes only what its marker lists.
        if release.is_being_deleted() {
            return Ok(true);
        }
        let document =
            |name| self.store.document(&release.files, name).map(Option::unwrap_or_default);
        let listed: BTreeSet<String> = match Manifest::parse(&document(manifest::FILE)?) {
            Ok(manifest) => manifest.files().map(|file| file.name.to_string()).collect(),
            Err(_) => sums::parse_lossy(&document(sums::FILE)?).into_keys().collect(),
        };
        let is_ours = |name: &str| {
            [manifest::FILE, sums::FILE].contains(&name)
                || signatures::is_signature(name)
                || listed.contains(name)
        };
        let foreign = release.files.keys().find(|name| !is_ours(name));
        if let Some(name) = foreign {
            ui::warn(format!("keeping {}, since its manifest does not list {name:?}", release.tag));
        }
        Ok(foreign.is_none())
    }
}

/// Warns and returns `None` for a damaged release, which must not cause an intact one to be
/// deleted.
fn unless_damaged<T>(release: &RemoteRelease, checked: Result<T>) -> Result<Option<T>> {
    match checked {
        Err(error) if error.is_fault() => {
            let tag = &release.tag;
            let cause = error.cause();
            ui::warn(format!(
                "{tag}: {cause}; it is kept and replaces no other release, so withdraw it"
            ));
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// A recipe with a tag for each target has several releases of one version, which count as one.
fn is_sibling(one: &Sealed, other: &Sealed) -> bool {
    let has_job = |asset: &Asset| one.manifest.assets.iter().any(|own| own.job == asset.job);
    one.manifest.version() == other.manifest.version() && !other.manifest.assets.iter().any(has_job)
}

fn archives(manifest: &Manifest) -> impl Iterator<Item = Archive<'_>> {
    manifest.archives().map(|asset| (asset, manifest.cpu_level(asset)))
}

/// Whether every machine that has this GPU, or no GPU for `None`, and that can use `old`, can also
/// use `new`.
fn replaces((new, new_cpu): &Archive, (old, old_cpu): &Archive, gpu: Option<&str>) -> bool {
    let system_rocm = |asset: &Asset| match &asset.rocm {
        Some(version) if asset.needs_rocm => Some(Version::major_minor(version)),
        _ => None,
    };
    let serves_gpu = match gpu {
        Some(gpu) => new.gpus().any(|each| each == gpu),
        None => new.gpus().next().is_none(),
    };
    serves_gpu
        && new.os == old.os
        && new.arch == old.arch
        && new.glibc <= old.glibc
        && new_cpu.features().all(|feature| old_cpu.has(feature))
        && (!new.needs_rocm || system_rocm(new) == system_rocm(old))
}

#[cfg(test)]
mod tests {
    use camino::Utf8Path;

    use super::*;
    use crate::delivery::example::{self, ARCHIVE};
    use crate::formats::types::Os;
    use crate::sys::{Scratch, files};

    fn prune(folder: &Utf8Path, keep: usize) -> Vec<String> {
        let store = &*example::open(folder);
        let recipe = &"tiny".parse().unwrap();
        let deleted = Channel { store, recipe, dry_run: false }.prune(keep.try_into().unwrap());
        deleted.unwrap().into_iter().map(|release| release.tag).collect()
    }

    /// The tags that `--keep 1` deletes out of v1 to v4, of which only v2 supports gfx908.
    fn pruned(change: impl Fn(&Utf8Path)) -> Vec<String> {
        let scratch = Scratch::in_temp().unwrap();
        // A scratch folder holds its own lock, so the store is inside it.
        let folder = &scratch.path().join("store");
        let store = &*example::open(folder);
        for tag in ["v1", "v2", "v3", "v4"] {
            example::publish(store, tag, if tag == "v2" { "gfx908" } else { "gfx1151" });
        }
        change(&folder.join("tiny"));
        prune(folder, 1)
    }

    #[test]
    fn the_last_release_for_a_gpu_stays_and_so_does_what_is_not_ours() {
        assert_eq!(pruned(|_| {}), ["v1", "v3"]);
        for name in ["v1/notes", "v1/folder/notes"] {
            assert_eq!(pruned(|store| files::write(&store.join(name), "").unwrap()), ["v3"]);
        }
    }

    #[test]
    fn a_damaged_release_replaces_none() {
        let archive = |store: &Utf8Path| store.join("v4").join(ARCHIVE);
        assert_eq!(pruned(|store| files::remove(&archive(store)).unwrap()), ["v1"]);
        assert_eq!(pruned(|store| files::write(&archive(store), "xx").unwrap()), ["v1"]);
    }

    #[test]
    fn the_tags_of_one_version_count_once_and_their_digits_mean_nothing() {
        let scratch = Scratch::in_temp().unwrap();
        let folder = &scratch.path().join("store");
        for upstream in ["v1", "v2", "v3"] {
            for isa in ["gfx1151", "gfx908"] {
                let mut manifest = example::manifest(&format!("{upstream}-{isa}"), isa);
                manifest.source.tag = upstream.parse().unwrap();
                example::publish_manifest(&*example::open(folder), &manifest);
            }
        }
        let mut deleted = prune(folder, 2);
        deleted.sort();
        assert_eq!(deleted, ["v1-gfx1151", "v1-gfx908"]);
    }

    #[test]
    fn another_system_a_later_glibc_a_higher_cpu_and_another_installed_sdk_are_no_substitute() {
        let mut old = example::manifest("v1", "gfx1151").assets.remove(0);
        old.glibc = "2.36".parse().ok();
        old.rocm = "7.14".parse().ok();
        old.needs_rocm = true;
        let replaces_with = |cpu: &str, change: fn(&mut Asset)| {
            let mut new = old.clone();
            change(&mut new);
            replaces(&(&new, cpu.parse().unwrap()), &(&old, "v2".parse().unwrap()), Some("gfx1151"))
        };
        assert!(replaces_with("v2", |new| new.rocm = "7.14.2".parse().ok()));
        assert!(replaces_with("v1", |new| new.needs_rocm = false));
        assert!(!replaces_with("v3", |_| {}));
        assert!(!replaces_with("v2", |new| new.rocm = "10.1".parse().ok()));
        assert!(!replaces_with("v2", |new| new.glibc = "2.41".parse().ok()));
        assert!(!replaces_with("v2", |new| new.os = Os::Windows));
    }
}
