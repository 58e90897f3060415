use serde_json::json;

use super::options::{Json, Planned, Selection, Tools};
use crate::delivery::consumers;
use crate::pipeline::Pipeline;
use crate::sys::openpgp::Keys;
use crate::sys::{Result, ui};

/// Download all that `release` needs, so that `release --offline` can follow
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock fetch whisper-adreno --pins mirror --install-tools")]
pub struct Args {
    #[arg(required = true, value_name = "RECIPE")]
    names: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    tools: Tools,
    #[command(flatten)]
    _json: Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let Planned { recipes, policy, plan } = self.selection.plan(self.names)?;
        let cache = self.tools.prepare(&plan, &policy)?;
        let no_keys = Keys::default();
        let pipeline = Pipeline {
            recipes: &recipes,
            policy: &policy,
            sealer: consumers::sealer(&no_keys),
            cache: &cache,
            rocm_path: self.selection.rocm_path.as_deref(),
            device_code: None,
        };
        for (release, job) in plan.jobs() {
            pipeline.fetch(release, job)?;
            ui::out(format!("{} needs no more downloads", job.id));
        }
        ui::json(&json!({ "jobs": Vec::from_iter(plan.jobs().map(|(_, job)| &job.id)) }));
        Ok(())
    }
}
