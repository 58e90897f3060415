//! A folder of `<recipe>/<tag>/`. A draft is a hidden folder, which a rename makes visible.

use std::io::{self, Read, Seek, SeekFrom};

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;
use jiff::Timestamp;

use super::{Draft, Files, Published, RemoteFile, Store};
use crate::formats::manifest::{self, Manifest};
use crate::sys::error::{Error, Result, Retry};
use crate::sys::net::Transfer;
use crate::sys::{cache, files};

pub struct Folder(pub Utf8PathBuf);

struct FolderDraft {
    folder: Utf8PathBuf,
    visible: Utf8PathBuf,
    _lock: std::fs::File,
}

impl Store for Folder {
    fn list(&self) -> Result<Vec<Published>> {
        let mut releases = Vec::new();
        for recipe in subfolders(&self.0)? {
            for tag in subfolders(&self.0.join(&recipe))? {
                let folder = self.0.join(&recipe).join(&tag);
                let dated = [folder.join(manifest::FILE), folder.clone()]
                    .into_iter()
                    .find_map(|path| path.metadata().ok());
                let time = dated
                    .and_then(|found| Timestamp::try_from(found.modified().ok()?).ok())
                    .unwrap_or_default();
                releases.push(Published {
                    recipe: Some(recipe.clone()),
                    tag,
                    time,
                    files: files_in(&folder)?,
                });
            }
        }
        Ok(releases)
    }

    fn open(&self, file: &RemoteFile, from: u64) -> Result<Transfer> {
        let mut body = fs::File::open(&file.place)?;
        body.seek(SeekFrom::Start(from))?;
        Ok(Transfer { start: from, total: file.size, body: Box::new(body) })
    }

    fn draft(&self, manifest: &Manifest, _: &Utf8Path) -> Result<Box<dyn Draft + '_>> {
        let recipe = self.0.join(&*manifest.recipe);
        fs::create_dir_all(&recipe)?;
        let lock = cache::lock(&self.0.join(".lock"), self.0.as_str())?;
        let (folder, visible) =
            (recipe.join(format!(".draft-{}", manifest.tag)), recipe.join(&*manifest.tag));
        if visible.exists() {
            return Err(Error::cannot_run(format!("{visible} exists"))
                .help("if it is not a release, remove it")
                .with_retry(Retry::ForSeconds));
        }
        fs::create_dir_all(&folder)?;
        Ok(Box::new(FolderDraft { folder, visible, _lock: lock }))
    }
}

impl Draft for FolderDraft {
    fn files(&self) -> Result<Files> {
        files_in(&self.folder)
    }

    /// A copy, since a link would change when someone edits the release folder.
    fn put(&self, name: &str, _: u64, content: &mut dyn Read) -> Result<()> {
        let mut file = fs::File::create(self.folder.join(name))?;
        io::copy(&mut io::BufReader::with_capacity(1 << 18, content), &mut file)?;
        Ok(file.sync_all()?)
    }

    fn remove(&self, file: &RemoteFile) -> Result<()> {
        files::remove(Utf8Path::new(&file.place))
    }

    fn publish(&self) -> Result<()> {
        let manifest = fs::OpenOptions::new().write(true).open(self.folder.join(manifest::FILE))?;
        manifest.file().set_modified(std::time::SystemTime::now())?;
        Ok(fs::rename(&self.folder, &self.visible)?)
    }
}

fn subfolders(folder: &Utf8Path) -> Result<Vec<String>> {
    let mut names = if folder.exists() { files::list(folder)? } else { Vec::new() };
    names.retain(|name| {
        name.parse::<crate::formats::types::Name>().is_ok()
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
    Ok(files::list(folder)?.into_iter().map(stored).collect())
}
