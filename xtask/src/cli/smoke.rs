use camino::Utf8PathBuf;
use serde::Deserialize;
use serde_json::json;

use super::options::Recipes;
use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::manifest::Status;
use crate::plan::Release;
use crate::smoke::{self, Surroundings};
use crate::toolchain::{self, host};
use crate::ui;

/// Run the archives of a release folder on real work
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock smoke dist/whisper-adreno/v1.8.5")]
pub struct Args {
    path: Utf8PathBuf,
    #[command(flatten)]
    recipes: Recipes,
    /// Install missing tools with apt, through sudo unless you are root
    #[arg(long)]
    install_tools: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let manifest = super::verify::sound_manifest(&self.path)?;
        let release = Release::deserialize(&manifest.plan).map_err(|error| {
            Error::cannot_run(format!("the manifest's plan: {error}")).help("upgrade crossdock")
        })?;
        let tools = release
            .jobs
            .iter()
            .flat_map(|job| smoke::tools(job).chain(toolchain::sysroot_tool(job)))
            .collect();
        host::require(&tools, &self.recipes.folder()?.policy()?.packages, self.install_tools)?;

        let cache = Cache::from_env()?;
        let mut results = Vec::new();
        for job in &release.jobs {
            let sysroot = toolchain::sysroot(job, &cache)?;
            let around =
                Surroundings { sysroot: sysroot.as_deref(), source: None, scratch: cache.root() };
            results.push((
                &job.archive.name,
                smoke::run(job, &self.path.join(&*job.archive.name), &around)?,
            ));
        }
        let checks = || {
            results.iter().flat_map(|(name, checks)| checks.iter().map(move |check| (name, check)))
        };
        if self.json {
            let assets: Vec<_> = results
                .iter()
                .map(|(name, checks)| json!({ "name": name, "smoke": checks }))
                .collect();
            ui::json(&json!({ "gpu_tested": false, "assets": assets }));
        } else {
            checks().for_each(|(name, check)| ui::out(format!("{name}: {check}")));
        }
        match checks().filter(|(_, check)| check.status == Status::Failed).count() {
            0 => Ok(()),
            failed => Err(Error::fault(format!("{failed} of {} checks failed", checks().count()))),
        }
    }
}
