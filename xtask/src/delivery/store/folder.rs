//! A folder of `<recipe>/<tag>/`. A draft is a hidden folder, which a rename makes visible.

use std::io::{self, Read, Seek, SeekFrom};

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;
use jiff::Timestamp;
use url::Url;

use super::{
    Draft, Files, RemoteFile, RemoteFolder, RemoteRelease, State, Store, Withdrawal, layout,
};
use crate::formats::manifest::{self, Manifest};
use crate::formats::types::Name;
use crate::sys::error::Retry;
use crate::sys::net::Transfer;
use crate::sys::{Result, Scratch, cache, cannot_run, files};

const DRAFT_PREFIX: &str = ".draft-";

pub struct Folder(pub Utf8PathBuf);

/// A folder in the store. No other run changes the store until this is dropped.
struct Locked {
    path: Utf8PathBuf,
    _lock: std::fs::File,
}

struct FolderDraft {
    hidden: Locked,
    visible: Utf8PathBuf,
    manifest_name: &'static str,
}

impl Folder {
    fn lock(&self, inner: &str) -> Result<Locked> {
        fs::create_dir_all(&self.0)?;
        let lock = cache::lock(&self.0.join(".lock"), self.0.as_str())?;
        Ok(Locked { path: self.0.join(inner), _lock: lock })
    }

    fn release(&self, recipe: &str, name: &str) -> Result<RemoteRelease> {
        let folder = self.0.join(recipe).join(name);
        let dated = [folder.join(manifest::FILE), folder.clone()]
            .into_iter()
            .find_map(|path| path.metadata().ok());
        let time = dated.and_then(|found| Timestamp::try_from(found.modified().ok()?).ok());
        let Some(tag) = name.strip_prefix(DRAFT_PREFIX) else {
            return layout::release(
                self,
                [recipe, name],
                time.unwrap_or_default(),
                files_in(&folder)?,
            );
        };
        // Another run may be writing it, so its files are not read.
        Ok(RemoteRelease {
            recipe: Some(recipe.to_owned()),
            tag: tag.to_owned(),
            state: State::Draft,
            time: time.unwrap_or_default(),
            files: Files::new(),
            place: Some(format!("{recipe}/{name}")),
        })
    }
}

impl Store for Folder {
    fn list(&self, _: &[&str]) -> Result<Vec<RemoteRelease>> {
        let mut releases = Vec::new();
        for recipe in subfolders(&self.0)? {
            for name in subfolders(&self.0.join(&recipe))? {
                releases.push(self.release(&recipe, &name)?);
            }
        }
        Ok(releases)
    }

    fn read(&self, file: &RemoteFile, from: u64, _: Option<u64>) -> Result<Transfer> {
        let mut body = fs::File::open(&file.place)?;
        body.seek(SeekFrom::Start(from))?;
        Ok(Transfer { start: from, total: file.size, body: Box::new(body) })
    }

    fn draft(
        &self,
        manifest: &Manifest,
        _: &Utf8Path,
        is_prerelease: bool,
    ) -> Result<Box<dyn Draft + '_>> {
        let Manifest { recipe, tag, .. } = manifest;
        let hidden = self.lock(&format!("{recipe}/{DRAFT_PREFIX}{tag}"))?;
        let visible = self.0.join(&**recipe).join(&**tag);
        if visible.exists() {
            return Err(cannot_run!("{visible} exists")
                .help("if it is not a release, remove it")
                .with_retry(Retry::ForSeconds));
        }
        fs::create_dir_all(&hidden.path)?;
        let manifest_name = layout::manifest_name(is_prerelease);
        Ok(Box::new(FolderDraft { hidden, visible, manifest_name }))
    }

    fn edit(&self, release: &RemoteRelease) -> Result<Box<dyn RemoteFolder + '_>> {
        let folder = self.lock(release.place())?;
        files::remove_abandoned(&folder.path);
        Ok(Box::new(folder))
    }

    fn folder(&self, name: &str, create: bool) -> Result<Option<Box<dyn RemoteFolder + '_>>> {
        if !create && !self.0.join(name).exists() {
            return Ok(None);
        }
        let folder = self.lock(name)?;
        fs::create_dir_all(&folder.path)?;
        Ok(Some(Box::new(folder)))
    }

    fn folder_url(&self, name: &str) -> Result<Url> {
        Url::from_file_path(files::absolute(self.0.join(name))?)
            .map_err(|()| cannot_run!("{} has no URL", self.0).help("give --url"))
    }

    fn check_access(&self, _: &str) -> Result<()> {
        Scratch::new_in(&self.0).map(drop)
    }

    fn promote(&self, release: &RemoteRelease, _: &Manifest) -> Result<()> {
        layout::promote(self, release)
    }

    fn withdraw(&self, release: &RemoteRelease, withdrawal: &Withdrawal) -> Result<()> {
        layout::withdraw(self, release, withdrawal)
    }

    /// A release first becomes a draft again, since one without its manifest would count as damaged.
    fn delete(&self, release: &RemoteRelease) -> Result<()> {
        if release.is_withdrawn() {
            return layout::delete(self, release);
        }
        let folder = self.lock(release.place())?;
        let draft = folder.path.with_file_name(format!("{DRAFT_PREFIX}{}", release.tag));
        if release.state != State::Draft {
            files::remove(&draft)?;
            fs::rename(&folder.path, &draft)?;
        }
        files::remove(&draft)
    }
}

impl RemoteFolder for Locked {
    fn files(&self) -> Result<Files> {
        files_in(&self.path)
    }

    /// A copy, since a link would change when someone edits the release folder.
    fn put(&self, name: &str, _: u64, content: &mut dyn Read) -> Result<()> {
        let mut file = fs::File::create(self.path.join(name))?;
        io::copy(&mut io::BufReader::with_capacity(1 << 18, content), &mut file)?;
        Ok(file.sync_all()?)
    }

    fn remove(&self, file: &RemoteFile) -> Result<()> {
        files::remove(Utf8Path::new(&file.place))
    }

    fn replace(&self, name: &str, _: Option<&RemoteFile>, content: &[u8]) -> Result<()> {
        files::write(&self.path.join(name), content)
    }
}

impl Draft for FolderDraft {
    fn folder(&self) -> &dyn RemoteFolder {
        &self.hidden
    }

    fn publish(&self) -> Result<()> {
        let (folder, name) = (&self.hidden.path, manifest::FILE);
        let manifest = fs::OpenOptions::new().write(true).open(folder.join(name))?;
        manifest.file().set_modified(std::time::SystemTime::now())?;
        drop(manifest);
        fs::rename(folder.join(name), folder.join(self.manifest_name))?;
        Ok(fs::rename(folder, &self.visible)?)
    }
}

fn subfolders(folder: &Utf8Path) -> Result<Vec<String>> {
    let mut names = if folder.exists() { files::list(folder)? } else { Vec::new() };
    names.retain(|name| {
        name.strip_prefix(DRAFT_PREFIX).unwrap_or(name).parse::<Name>().is_ok()
            && name != "lost+found"
            && folder.join(name).is_dir()
    });
    Ok(names)
}

fn files_in(folder: &Utf8Path) -> Result<Files> {
    let stored = |name: String| {
        let path = folder.join(&name);
        let size = path.metadata().ok().filter(|found| found.is_file()).map(|found| found.len());
        (name, RemoteFile { size, sha256: None, place: path.into_string() })
    };
    let names = files::list(folder)?.into_iter();
    Ok(names.filter(|name| !name.starts_with(Scratch::PREFIX)).map(stored).collect())
}
