//! One side of a comparison: the assets of a release, or one archive, package or folder.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

use crate::formats::archive::parts;
use crate::formats::manifest::{self, Asset};
use crate::formats::recipe::Policy;
use crate::formats::types::Sha256;
use crate::stages::audit::Profile;
use crate::stages::seal;
use crate::sys::Result;

pub struct Artifact {
    pub name: String,
    path: Utf8PathBuf,
    /// The size of the download, if it is one file or its manifest states it.
    pub size: Option<u64>,
    pub sha256: Option<Sha256>,
    /// What its manifest says that it serves, which the audit has held it to.
    gpus: Option<Vec<String>>,
}

/// By role, which stays the same from tag to tag. Anything but a release has the empty role.
pub fn artifacts(path: &Utf8Path) -> Result<BTreeMap<String, Artifact>> {
    if !path.join(manifest::FILE).is_file() {
        let name = path.file_name().unwrap_or(path.as_str()).to_owned();
        let is_whole_file = fs_err::metadata(path)?.is_file() && parts::base_of(&name).is_none();
        let file =
            is_whole_file.then(|| crate::formats::archive::Written::of_file(path)).transpose()?;
        let (size, sha256) = file.map(|file| (file.size, file.sha256)).unzip();
        return Ok([(
            String::new(),
            Artifact { name, path: path.to_owned(), size, sha256, gpus: None },
        )]
        .into());
    }
    let artifact = |asset: &Asset| Artifact {
        name: asset.file.name.to_string(),
        path: path.join(&**asset.entry_point()),
        size: Some(asset.file.size),
        sha256: Some(asset.file.sha256),
        gpus: Some(asset.gpus().map(str::to_owned).collect()),
    };
    let assets = seal::verified_manifest(path)?.assets;
    // A package is read together with its runtime's.
    let is_runtime =
        |asset: &Asset| assets.iter().any(|other| other.runtime.as_ref() == Some(&asset.file.name));
    Ok(assets
        .iter()
        .filter(|asset| !is_runtime(asset))
        .map(|asset| (format!("{} {:?}", asset.job, asset.kind), artifact(asset)))
        .collect())
}

impl Artifact {
    pub fn profile(&self, policy: &Policy) -> Result<Profile> {
        let found = Profile::of(&self.path, policy)?;
        Ok(match &self.gpus {
            Some(gpus) => Profile { isas: gpus.iter().cloned().collect(), ..found },
            None => found,
        })
    }
}
