//! Seals finished jobs into a release folder, and checks such a folder.

mod describe;
mod documents;
mod earlier;
mod evidence;
mod find;
mod merge;
mod qualification;
mod sealer;
mod verify;

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

pub use self::documents::{Document, Facts};
pub use self::find::{failure_beside, find};
pub use self::merge::{add_records, merge};
pub use self::sealer::Sealer;
pub use self::verify::{names_in, require_none, verified_manifest, verify};
use crate::formats::manifest::{Asset, AssetReport, Component, GpuRun, Tools};
use crate::formats::types::Name;

/// What one job made, and what its checks found.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JobResult {
    pub id: Name,
    /// Holds the assets.
    #[serde(skip)]
    pub folder: Utf8PathBuf,
    pub assets: Vec<Asset>,
    pub reports: Vec<AssetReport>,
    #[serde(default)]
    pub gpu_runs: Vec<GpuRun>,
    pub tools: Tools,
    pub components: Vec<Component>,
}
