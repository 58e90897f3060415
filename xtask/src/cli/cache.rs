//! `cache`: shows and frees the disk space that the cache uses.

use std::fmt;

use camino::Utf8PathBuf;
use derive_more::Display;
use serde::Serialize;

use super::options::Json;
use super::output;
use crate::formats::types::Size;
use crate::pipeline::trim::{self, Shared};
use crate::sys::Result;
use crate::sys::cache::{self, Item};

const MAX_LISTED: usize = 20;
/// The options that work on a CI job's folder instead of the cache.
const TRIMMING: [&str; 3] = ["trim", "since", "drop"];

/// Show or free the disk space that the cache uses
///
/// Pruning is safe: everything in the cache can be downloaded or built again.
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock cache --prune --older-than 30")]
pub struct CacheArgs {
    /// Remove all entries, or those that --older-than selects
    #[arg(long, conflicts_with_all = TRIMMING)]
    prune: bool,
    /// Select only the entries that have not been used for this many days
    #[arg(long, value_name = "DAYS", default_value_t = 0, conflicts_with_all = TRIMMING)]
    older_than: u64,
    /// For CI: remove unused files from `DIR/device-code` and `DIR/ccache`, and leave the cache
    /// alone
    #[arg(long, value_name = "DIR", requires = "since")]
    trim: Option<Utf8PathBuf>,
    /// With --trim: a file that was created before the build. Whatever has not been used since is
    /// removed
    #[arg(long, value_name = "FILE", requires = "trim")]
    since: Option<Utf8PathBuf>,
    /// With --trim: also remove this code, because another job saves it; may be repeated
    #[arg(long, value_name = "CODE", requires = "trim")]
    drop: Vec<Shared>,
    #[command(flatten)]
    _json: Json,
}

#[derive(Serialize)]
struct CacheReport {
    path: Utf8PathBuf,
    size: Size,
    pruned: bool,
    /// The largest first.
    items: Vec<Item>,
}

impl fmt::Display for CacheReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (large, small) = self.items.split_at(self.items.len().min(MAX_LISTED));
        for Item { path, size, days_unused } in large {
            writeln!(f, "{:>11}  {days_unused:>3} days unused  {path}", Size(*size))?;
        }
        if !small.is_empty() {
            let size = total_size(small);
            writeln!(f, "{size:>11}  in {} smaller entries, which --json lists", small.len())?;
        }
        let relation = if self.pruned { "removed from" } else { "in" };
        write!(f, "{:>11}  {relation} {}", self.size, self.path)
    }
}

#[derive(Serialize, Display)]
#[display("{size} removed from {path}")]
struct TrimReport {
    path: Utf8PathBuf,
    size: Size,
}

fn total_size(items: &[Item]) -> Size {
    Size(items.iter().map(|item| item.size).sum())
}

impl CacheArgs {
    pub fn run(self) -> Result<()> {
        if let (Some(path), Some(marker)) = (self.trim, &self.since) {
            let size = Size(trim::trim(&path, marker, &self.drop)?);
            output::print(&TrimReport { path, size });
            return Ok(());
        }
        let path = cache::location()?;
        let mut items =
            if self.prune { cache::prune(&path, self.older_than)? } else { cache::usage(&path)? };
        items.retain(|item| item.days_unused >= self.older_than);
        output::print(&CacheReport { path, size: total_size(&items), pruned: self.prune, items });
        Ok(())
    }
}
