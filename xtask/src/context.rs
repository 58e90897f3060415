//! The settings and folders that every step of a build shares.

use camino::Utf8PathBuf;

use crate::formats::recipe::{Folder, Policy};
use crate::sys::{Cache, Result};

/// A command builds this once, and passes it to each function that needs more than one part of it.
///
/// Planning does not use it, because a plan must not need a writable cache.
pub struct Context {
    pub recipes: Folder,
    pub policy: Policy,
    pub cache: Cache,
    /// An installed ROCm to use instead of the pinned download.
    pub rocm_path: Option<Utf8PathBuf>,
    /// The folder for compiled device code. The default is in the cache.
    pub device_code: Option<Utf8PathBuf>,
}

impl Context {
    /// Opens the user's cache, and creates it if necessary.
    pub fn new(recipes: Folder, policy: Policy, rocm_path: Option<Utf8PathBuf>) -> Result<Self> {
        Ok(Self { recipes, policy, cache: Cache::from_env()?, rocm_path, device_code: None })
    }
}
