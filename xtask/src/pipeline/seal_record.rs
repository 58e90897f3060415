//! Knows a release folder that nothing has touched since it was sealed, without reading its assets.

use camino::{Utf8Path, Utf8PathBuf};

use crate::formats::manifest::Manifest;
use crate::formats::types::Sha256;
use crate::sys::cache::{CacheDir, Entry};
use crate::sys::{Cache, Result, files, platform};

pub struct SealRecord {
    folder: Utf8PathBuf,
    /// Stands for all that the folder is made from.
    inputs: String,
    entry: Entry,
}

impl SealRecord {
    pub fn lock(cache: &Cache, folder: &Utf8Path, inputs: &impl serde::Serialize) -> Result<Self> {
        let folder = files::absolute(folder)?;
        let entry = cache.lock(CacheDir::Jobs, &format!("sealed-{}", Sha256::key(&folder)))?;
        Ok(Self { folder, inputs: Sha256::key(inputs), entry })
    }

    pub fn manifest(&self) -> Option<Manifest> {
        let is_untouched = files::read_text(&self.record()).ok()? == self.state().ok()?;
        is_untouched.then(|| Manifest::read(&self.folder).ok())?
    }

    pub fn remember(&self) -> Result<()> {
        files::write(&self.record(), self.state()?)
    }

    fn record(&self) -> Utf8PathBuf {
        self.entry.path().join("state")
    }

    fn state(&self) -> Result<String> {
        let mut files = Vec::new();
        for name in files::list(&self.folder)? {
            let found = fs_err::symlink_metadata(self.folder.join(&name))?;
            files.push((name, found.len(), platform::last_change(&found)));
        }
        Ok(Sha256::key(&(&self.inputs, files)))
    }
}
