use serde_json::json;

use super::options::Json;
use crate::formats::types::Size;
use crate::sys::{Result, cache, ui};

const MAX_LISTED: usize = 20;

/// Show what takes the cache's space, or free it
///
/// Pruning loses only time: all of it can be fetched or built again.
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock cache --prune --older-than 30")]
pub struct Args {
    /// Remove everything, or what --older-than selects
    #[arg(long)]
    prune: bool,
    /// Only what has not been used for this many days
    #[arg(long, value_name = "DAYS", default_value_t = 0)]
    older_than: u64,
    #[command(flatten)]
    _json: Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let root = cache::location()?;
        let mut items =
            if self.prune { cache::prune(&root, self.older_than)? } else { cache::usage(&root)? };
        items.retain(|item| item.days_unused >= self.older_than);
        let size = Size(items.iter().map(|item| item.size).sum());
        ui::json(&json!({ "path": root, "size": size, "pruned": self.prune, "items": items }));
        let (large, small) = items.split_at(items.len().min(MAX_LISTED));
        for item in large {
            let cache::Item { path, size, days_unused } = item;
            ui::out(format!("{:>11}  {days_unused:>3} days unused  {path}", Size(*size)));
        }
        if !small.is_empty() {
            let size = Size(small.iter().map(|item| item.size).sum());
            ui::out(format!("{size:>11}  in {} smaller entries, which --json lists", small.len()));
        }
        ui::out(format!("{size:>11}  {} {root}", if self.prune { "removed from" } else { "in" }));
        Ok(())
    }
}
