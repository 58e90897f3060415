use serde_json::json;

use super::options::{Json, Planned, Selection, Tools};
use crate::pipeline::{needs, repro};
use crate::sys::{Cache, Result, fault, ui};

/// Build twice and compare the bytes
///
/// The builds differ in folder, umask, time zone and job count, and use no compiler cache.
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock repro whisper-adreno --pins mirror")]
pub struct Args {
    recipe: String,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    tools: Tools,
    #[command(flatten)]
    _json: Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let Planned { policy, plan, .. } = self.selection.plan(vec![self.recipe.clone()])?;
        needs::require_resolved(&plan)?;
        self.tools.require(&needs::tools(&plan), &policy)?;
        let outcome =
            repro::run(&self.recipe, &self.selection.arguments(), &plan, &Cache::from_env()?)?;
        let difference = outcome.files.iter().find_map(|file| file.difference.as_ref());
        ui::json(&json!({ "reproducible": difference.is_none(), "files": outcome.files }));
        for file in &outcome.files {
            let verdict = if file.difference.is_none() { "same" } else { "DIFFERS" };
            ui::out(format!("{verdict:<8}{}  {}", file.sha256, file.name));
        }
        difference.map_or(Ok(()), |difference| {
            Err(fault!("the builds differ, first in {difference}")
                .help(format!("both are in {}; diffoscope shows more", outcome.folder)))
        })
    }
}
