use std::time::Instant;

use camino::Utf8PathBuf;
use itertools::Itertools;
use serde_json::json;

use super::options::{Comparison, Json, Planned, Selection, Signing, Tools};
use crate::delivery::consumers;

use crate::formats::manifest::Qualification;
use crate::formats::types::Size;
use crate::pipeline::{Pipeline, Timings, needs};
use crate::sys::{Cache, Result, offline, ui};

/// Build, check and seal releases
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock release whisper-adreno --pins mirror --install-tools")]
pub struct Args {
    #[arg(required = true, value_name = "RECIPE")]
    names: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    /// Releases go to DIR/<recipe>/<tag>/
    #[arg(long, value_name = "DIR", default_value = "dist")]
    out: Utf8PathBuf,
    #[command(flatten)]
    comparison: Comparison,
    /// Use only what `fetch` or an earlier run has downloaded
    #[arg(long, conflicts_with = "install_tools")]
    offline: bool,
    /// Take compiled device code from this folder, and add what is compiled [default: the cache]
    #[arg(long, value_name = "DIR")]
    device_code: Option<Utf8PathBuf>,
    /// For `repro`: build here, and reuse nothing that was built before
    #[arg(long, hide = true)]
    work: Option<Utf8PathBuf>,
    #[command(flatten)]
    tools: Tools,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    _json: Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        if self.offline {
            offline::begin();
        }
        let Planned { recipes, policy, plan } = self.selection.plan(self.names)?;
        needs::require_resolved(&plan)?;
        let mut earlier = Vec::new();
        for planned in &plan.releases {
            earlier.push(self.comparison.previous(planned)?);
            planned.warn_of_placeholders();
        }
        let tools = needs::tools(&plan).into_iter().chain(self.signing.tool()).collect();
        self.tools.require(&tools, &policy)?;
        let keys = self.signing.keys()?;
        for planned in &plan.releases {
            consumers::sealer(&keys).check_replaceable(planned, &planned.folder_in(&self.out))?;
        }
        // An output folder that cannot be written must not wait for the end of a long build.
        drop(crate::sys::files::Scratch::new_in(&self.out)?);

        let cache = self.work.into_iter().try_fold(Cache::from_env()?, Cache::working_in)?;
        let pipeline = Pipeline {
            recipes: &recipes,
            policy: &policy,
            sealer: consumers::sealer(&keys),
            cache: &cache,
            rocm_path: self.selection.rocm_path.as_deref(),
            device_code: self.device_code.as_deref(),
        };
        pipeline.preflight(&plan)?;
        let mut sealed = Vec::new();
        for (planned, previous) in plan.releases.iter().zip(&earlier) {
            let (started, folder) = (Instant::now(), planned.folder_in(&self.out));
            let mut timings = Timings::default();
            let manifest = pipeline.release(planned, &folder, previous.as_ref(), &mut timings)?;
            timings.add("total", started.elapsed());
            for asset in &manifest.assets {
                ui::step("Sealed", format!("{} ({})", asset.file.name, Size(asset.file.size)));
            }
            manifest.missing_summary().into_iter().for_each(ui::warn);
            for defect in &planned.known_defects {
                ui::warn(format!("known defect: {defect}"));
            }
            let qualification = Qualification::read(&folder)?;
            qualification.gpu_runs.iter().for_each(|run| ui::step("Ran", run));
            let untested =
                qualification.gpu_tested_targets.iter().filter(|(_, is_tested)| !**is_tested);
            let caveat = match untested.map(|(target, _)| target).join(", ") {
                _ if !qualification.gpu_tested => "; no GPU was tested".to_owned(),
                targets if targets.is_empty() => String::new(),
                targets => format!("; no GPU was tested for {targets}"),
            };
            let (recipe, tag, time) = (&planned.recipe, &planned.tag, started.elapsed());
            ui::step("Finished", format!("{recipe} {tag} in {:.1} s{caveat}", time.as_secs_f32()));
            ui::out(&folder);
            sealed.push(json!({ "recipe": manifest.recipe, "tag": manifest.tag, "path": folder, "assets": manifest.assets, "seconds": timings }));
        }
        ui::json(&json!({ "releases": sealed }));
        Ok(())
    }
}
