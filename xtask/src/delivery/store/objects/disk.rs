//! The backend of a folder store, which treats each file as an object.

use std::io::{self, Read, Seek, SeekFrom};

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;
use jiff::Timestamp;
use url::Url;

use super::backend::{Object, Objects};
use crate::delivery::store::RemoteFile;
use crate::sys::files::LockedFolder;
use crate::sys::net::Transfer;
use crate::sys::{Result, Scratch, cannot_run, files};

pub struct Disk(pub Utf8PathBuf);

impl Disk {
    /// Adds the files under the folder `<prefix><inner>` to `found`.
    fn walk(&self, prefix: &str, inner: &str, depth: usize, found: &mut Vec<Object>) -> Result<()> {
        let folder = self.0.join(format!("{prefix}{inner}"));
        let names = match files::list(&folder) {
            // Another run may have emptied and removed it.
            Err(_) if !folder.exists() => return Ok(()),
            names => names?,
        };
        for name in names {
            let path = folder.join(&name);
            let key = format!("{inner}{name}");
            let metadata = path.metadata().ok();
            let is_folder = metadata.as_ref().is_some_and(|found| found.is_dir());
            if name.starts_with(Scratch::PREFIX) || name == "lost+found" || self.is_alias(&path) {
                continue;
            }
            if is_folder && depth > 1 {
                if !name.starts_with('.') || name == super::VERSIONS {
                    self.walk(prefix, &format!("{key}/"), depth - 1, found)?;
                }
                continue;
            }
            let metadata = metadata.filter(|found| found.is_file());
            let time = metadata.as_ref().and_then(|found| found.modified().ok());
            let size = metadata.map(|found| found.len());
            found.push(Object {
                name: key,
                file: RemoteFile { size, sha256: None, location: path.into_string() },
                time: time.and_then(|time| Timestamp::try_from(time).ok()).unwrap_or_default(),
            });
        }
        Ok(())
    }

    /// Whether `path` is a symlink, such as `latest`, to another folder of the same store.
    fn is_alias(&self, path: &Utf8Path) -> bool {
        let is_inside = || Some(path.canonicalize().ok()?.starts_with(self.0.canonicalize().ok()?));
        path.is_symlink() && path.is_dir() && is_inside() == Some(true)
    }
}

impl Objects for Disk {
    fn needs_index(&self) -> bool {
        true
    }

    fn list(&self, prefix: &str, depth: usize) -> Result<Vec<Object>> {
        let folder = self.0.join(prefix.trim_end_matches('/'));
        if !prefix.is_empty() && self.is_alias(&folder) {
            return Err(cannot_run!("{folder} is a symlink to another folder of the store")
                .help("remove it"));
        }
        let mut found = Vec::new();
        self.walk(prefix, "", depth, &mut found)?;
        Ok(found)
    }

    fn read(&self, file: &RemoteFile, from: u64, _: Option<u64>) -> Result<Transfer> {
        let mut body = fs::File::open(&file.location)?;
        body.seek(SeekFrom::Start(from))?;
        Ok(Transfer { start: from, total: file.size, body: Box::new(body) })
    }

    /// Copies the data, since a hard link would change if someone edited the release folder. Every
    /// writer holds the lock, so an unused key cannot have been taken in the meantime.
    fn put(&self, key: &str, _: u64, content: &mut dyn Read, _: bool) -> Result<()> {
        files::replace(&self.0.join(key), |new| {
            let mut file = fs::File::create(new)?;
            io::copy(&mut io::BufReader::with_capacity(1 << 18, content), &mut file)?;
            Ok(file.sync_all()?)
        })
    }

    fn remove(&self, file: &RemoteFile) -> Result<()> {
        let path = Utf8Path::new(&file.location);
        files::remove_abandoned(files::parent(path));
        fs::remove_file(path)?;
        // This fails, and the folder stays, if the folder holds anything else.
        if files::parent(path) != self.0 {
            let _ = fs::remove_dir(files::parent(path));
        }
        Ok(())
    }

    fn url(&self, key: &str) -> Result<Url> {
        let path = if key.is_empty() { self.0.clone() } else { self.0.join(key) };
        Url::from_file_path(files::absolute(path)?)
            .map_err(|()| cannot_run!("{} has no URL", self.0).help("use --url"))
    }

    /// Locks the folder itself, because a lock file might be writable only by the user who created
    /// it.
    fn hold_lock(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let is_new = !self.0.exists();
        let lock = LockedFolder::open(&self.0)?;
        let done = work();
        drop(lock);
        if is_new && done.is_err() {
            let _ = fs::remove_dir(&self.0);
        }
        done
    }

    fn check_access(&self, folder: &str) -> Result<()> {
        let inner = self.0.join(folder);
        Scratch::new_in(if inner.is_dir() { &inner } else { &self.0 }).map(drop)
    }
}
