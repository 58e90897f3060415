//! The store that keeps releases as objects, in S3 or in a folder.
//!
//! A release is `<recipe>/<tag>/`, and its state is in the names of its files:
//!
//! | It has | It is |
//! |---|---|
//! | `withdrawn.json` | Withdrawn, whichever other files it has |
//! | `manifest.json` | Published |
//! | `manifest.unlisted.json` | A prerelease |
//! | Of these, only `crossdock-draft.json` | A draft, which is being uploaded or deleted |
//! | None of these | Damaged, or not Crossdock's |
//!
//! The empty object `.versions/<recipe>/<tag>@<version>` repeats the manifest's version, so that a
//! single listing is enough to sort all releases. A folder also has an index, which `web` describes.

mod backend;
mod disk;
mod draft;
mod s3;
mod web;

use std::collections::BTreeMap;

use jiff::Timestamp;
use url::Url;

use self::backend::{Object, Objects, Prefix};
pub use self::disk::Disk;
use self::draft::{MARKER, Marker, ObjectDraft};
pub use self::s3::S3;
pub use self::web::Web;
use super::{
    Draft, Files, RemoteFile, RemoteFolder, RemoteRelease, Standing, State, Store, Upload,
    Withdrawal,
};
use crate::formats::archive::sums;
use crate::formats::manifest;
use crate::formats::types::{Name, ReleaseVersion};
use crate::sys::net::Transfer;
use crate::sys::{Result, cannot_run, json, ui};

const UNLISTED_MANIFEST: &str = "manifest.unlisted.json";
const WITHDRAWAL: &str = "withdrawn.json";
const VERSIONS: &str = ".versions";

pub struct ObjectStore<O>(pub O);

impl<O: Objects> ObjectStore<O> {
    fn as_store(&self) -> &dyn Store {
        self
    }

    fn under(&self, folder: &str) -> Prefix<'_> {
        Prefix::new(&self.0, folder)
    }

    fn folder_of(&self, Upload { manifest, .. }: &Upload) -> Prefix<'_> {
        self.under(&format!("{}/{}", manifest.recipe, manifest.tag))
    }

    /// Describes the release that has these files. An unlisted manifest appears under the usual
    /// name.
    fn release(
        &self,
        [recipe, tag]: [String; 2],
        (time, mut files): (Timestamp, Files),
        version: Option<ReleaseVersion>,
    ) -> Result<RemoteRelease> {
        let record = self.as_store().document(&files, WITHDRAWAL)?;
        let withdrawal: Option<Withdrawal> =
            record.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let [has_record, has_marker] =
            [WITHDRAWAL, MARKER].map(|name| files.remove(name).is_some());
        let unlisted = files.remove(UNLISTED_MANIFEST);
        let state = if has_record {
            State::withdrawn(withdrawal.as_ref())
        } else if files.contains_key(manifest::FILE) {
            State::Published
        } else if unlisted.is_some() {
            State::Prerelease
        } else if has_marker {
            State::Draft
        } else {
            State::Published
        };
        if let Some(unlisted) = unlisted {
            files.entry(manifest::FILE.to_owned()).or_insert(unlisted);
        }
        let is_deleted = has_record && !has_marker && files.is_empty();
        Ok(RemoteRelease {
            location: if is_deleted { None } else { Some(format!("{recipe}/{tag}")) },
            is_marked: version.is_some() || state != State::Published,
            has_stale_marker: has_marker && state != State::Draft,
            is_partial: false,
            is_immutable: false,
            version: version.or_else(|| withdrawal.as_ref()?.version.clone()),
            recipe: Some(recipe),
            tag,
            state,
            withdrawal,
            time,
            files,
        })
    }

    /// Records `version` for the tag, and removes any other version that is recorded for it.
    fn mark_version(
        &self,
        recipe: &str,
        tag: &str,
        version: Option<&ReleaseVersion>,
    ) -> Result<()> {
        let marks = self.under(&format!("{VERSIONS}/{recipe}"));
        let start = format!("{tag}@");
        let wanted = version.map(|version| format!("{start}{version}"));
        for (name, file) in marks.files()? {
            if name.starts_with(&start) && Some(&name) != wanted.as_ref() {
                marks.remove(&file)?;
            }
        }
        match wanted {
            Some(name) => marks.replace(&name, None, b""),
            None => Ok(()),
        }
    }

    /// Makes the marker for an upload. Each file that is already in the release's folder must be
    /// listed by an earlier marker, or be identical to a file of the upload.
    fn marker_for(&self, upload: &Upload) -> Result<Marker> {
        let stored = self.folder_of(upload).files()?;
        let mut marker = Marker::read(self, &stored)?;
        for (name, file) in stored.iter().filter(|(name, _)| *name != MARKER) {
            let is_same = || match upload.files.iter().find(|own| own.name == name.as_str()) {
                Some(own) => self.as_store().holds(file, own),
                None => Ok(false),
            };
            if !marker.files.contains(name) && !is_same()? {
                let manifest::Manifest { recipe, tag, .. } = upload.manifest;
                return Err(cannot_run!(
                    "the store has {recipe}/{tag}/{}, which is not part of this release",
                    ui::escape(name)
                )
                .help("move that file away, or raise the pin's `revision`"));
            }
        }
        marker.files.extend(upload.files.iter().map(|file| file.name.to_string()));
        Ok(marker)
    }
}

impl<O: Objects> Store for ObjectStore<O> {
    fn list(&self, _: &[&str]) -> Result<Vec<RemoteRelease>> {
        let mut folders = BTreeMap::<[String; 2], (Timestamp, Files)>::new();
        let mut versions = BTreeMap::new();
        for Object { name, file, time } in self.0.list("", 3)? {
            let parts: Vec<_> = name.splitn(3, '/').collect();
            match parts[..] {
                [VERSIONS, recipe, mark] => {
                    let (tag, version) = mark.split_once('@').unwrap_or_default();
                    versions.insert([recipe, tag].map(str::to_owned), version.parse().ok());
                }
                [recipe, tag, name]
                    if [recipe, tag].iter().all(|part| part.parse::<Name>().is_ok()) =>
                {
                    let (published_at, files) =
                        folders.entry([recipe, tag].map(str::to_owned)).or_default();
                    // SHA256SUMS is never rewritten, so its time is the time of publishing.
                    if name == sums::FILE || files.is_empty() {
                        *published_at = time;
                    }
                    files.insert(name.to_owned(), file);
                }
                _ => {}
            }
        }
        let release = |(names, folder)| {
            let version = versions.remove(&names).flatten();
            self.release(names, folder, version)
        };
        folders.into_iter().map(release).collect()
    }

    fn read(&self, file: &RemoteFile, from: u64, end: Option<u64>) -> Result<Transfer> {
        self.0.read(file, from, end)
    }

    fn hold_lock(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.0.hold_lock(&mut || {
            let done = work();
            // Work that fails halfway may have changed the store too.
            let indexed = if self.0.needs_index() { web::write_index(self) } else { Ok(()) };
            done.and(indexed)
        })
    }

    fn check_upload(&self, upload: &Upload) -> Result<()> {
        self.marker_for(upload).map(drop)
    }

    fn draft(&self, upload: &Upload) -> Result<Box<dyn Draft + '_>> {
        let folder = self.folder_of(upload);
        let manifest = upload.manifest;
        self.marker_for(upload)?.write(&folder)?;
        self.mark_version(&manifest.recipe, &manifest.tag, Some(&manifest.version()))?;
        let is_prerelease = upload.standing == Standing::Prerelease;
        Ok(Box::new(ObjectDraft {
            folder,
            manifest_name: if is_prerelease { UNLISTED_MANIFEST } else { manifest::FILE },
            manifest: fs_err::read(upload.folder.join(manifest::FILE))?,
        }))
    }

    fn remove_stale_marker(&self, release: &RemoteRelease) -> Result<()> {
        Marker::remove(&self.under(release.location()))
    }

    fn edit(&self, release: &RemoteRelease) -> Result<Box<dyn RemoteFolder + '_>> {
        Ok(Box::new(self.under(release.location())))
    }

    fn folder(&self, name: &str, _: bool) -> Result<Option<Box<dyn RemoteFolder + '_>>> {
        Ok(Some(Box::new(self.under(name))))
    }

    fn folder_names(&self) -> Result<Vec<String>> {
        let objects = self.0.list("", 2)?;
        let tops = objects.iter().filter_map(|object| Some(object.name.split_once('/')?.0));
        let mut names: Vec<_> = tops.map(str::to_owned).collect();
        names.dedup();
        Ok(names)
    }

    fn folder_url(&self, name: &str) -> Result<Url> {
        self.0.url(name)
    }

    fn check_access(&self, recipe: &str) -> Result<()> {
        self.0.check_access(recipe)
    }

    fn promote(&self, release: &RemoteRelease, _: Standing) -> Result<()> {
        let folder = self.under(release.location());
        let files = folder.files()?;
        let Some(content) = self.as_store().document(&files, UNLISTED_MANIFEST)? else {
            return Ok(());
        };
        // S3 cannot rename, so both names exist for a moment.
        folder.replace(manifest::FILE, files.get(manifest::FILE), &content)?;
        folder.remove(&files[UNLISTED_MANIFEST])
    }

    fn withdraw(
        &self,
        release: &RemoteRelease,
        withdrawal: &Withdrawal,
        _: Option<&RemoteRelease>,
    ) -> Result<()> {
        if !release.is_withdrawn() {
            let record = json::text(withdrawal);
            self.under(release.location()).replace(WITHDRAWAL, None, record.as_bytes())?;
        }
        Ok(())
    }

    /// Writes a draft marker first, since a release that has lost its manifest and has no marker
    /// counts as damaged.
    fn delete(&self, release: &RemoteRelease) -> Result<()> {
        let folder = self.under(release.location());
        let stored = folder.files()?;
        let mut marker = Marker::read(self, &stored)?;
        if !release.is_being_deleted() {
            marker.files.extend(release.files.keys().cloned());
            marker.files.insert(UNLISTED_MANIFEST.to_owned());
            marker.write(&folder)?;
        }
        let mut files: Vec<_> =
            stored.iter().filter(|(name, _)| marker.files.contains(*name)).collect();
        // The manifests are deleted first. A release with only its unlisted manifest left would
        // look like a prerelease.
        files.sort_by_key(|(name, _)| (*name != UNLISTED_MANIFEST, *name != manifest::FILE));
        files.iter().try_for_each(|(_, file)| folder.remove(file))?;
        self.mark_version(release.recipe.as_deref().unwrap_or_default(), &release.tag, None)?;
        Marker::remove(&folder)
    }
}
