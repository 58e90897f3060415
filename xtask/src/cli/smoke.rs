use camino::Utf8PathBuf;
use serde_json::json;

use super::options::{Recipes, Tools};
use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::manifest::Status;
use crate::plan::{Job, Release, Rocm, SdkSource};
use crate::recipe::Policy;
use crate::release;
use crate::smoke::{self, Surroundings};
use crate::toolchain::rocm::{self, Sdk};
use crate::{platform, ui};

/// Run the archives of a release folder on real work
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock smoke dist/whisper-adreno/v1.8.5")]
pub struct Args {
    path: Utf8PathBuf,
    /// Run on this machine's GPU, and fail if the work falls back to the CPU
    #[arg(long)]
    on_device: bool,
    /// Only the archive of this job
    #[arg(long, value_name = "JOB")]
    only: Option<String>,
    /// The ROCm for an archive that has none inside [default: on a device, ROCM_PATH or the usual places]
    #[arg(long, value_name = "DIR")]
    rocm_path: Option<Utf8PathBuf>,
    #[command(flatten)]
    recipes: Recipes,
    #[command(flatten)]
    tools: Tools,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut jobs = Vec::new();
        for folder in release::find(std::slice::from_ref(&self.path))?.all_sealed()? {
            let manifest = release::sound_manifest(&folder)?;
            for job in Release::of(&manifest)?.jobs {
                let asset = manifest.archives().find(|asset| asset.job == job.id);
                jobs.push((
                    folder.join(&**asset.map_or(&job.archive.name, |asset| asset.entry_point())),
                    job,
                ));
            }
        }
        if self.only.is_none() {
            // The others cannot run here, and are for a machine of their own system.
            jobs.retain(|(_, job)| {
                let runs_here =
                    job.os == platform::OS || (!self.on_device && job.host() == platform::OS);
                if !runs_here {
                    ui::warn(format!("{} is not run: it needs {}", job.archive.name, job.os));
                }
                runs_here
            });
            if jobs.is_empty() {
                return Err(Error::cannot_run(format!(
                    "no archive of {} runs on {}",
                    self.path,
                    platform::OS
                ))
                .help("run `smoke` on its own system"));
            }
        }
        let (policy, cache) = (self.recipes.folder()?.policy()?, Cache::from_env()?);
        let mut results = Vec::new();
        for (archive, job) in self.chosen(jobs)? {
            let around = self.surroundings(&job, &policy, &cache)?;
            results.push((
                job.archive.name.clone(),
                smoke::run(&job, &archive, &around, cache.root())?,
            ));
        }

        let checks = || {
            results.iter().flat_map(|(name, checks)| checks.iter().map(move |check| (name, check)))
        };
        let failed = checks().filter(|(_, check)| check.status == Status::Failed).count();
        if self.json {
            let assets: Vec<_> = results
                .iter()
                .map(|(name, checks)| json!({ "name": name, "smoke": checks }))
                .collect();
            ui::json(&json!({ "gpu_tested": self.on_device && failed == 0, "assets": assets }));
        } else {
            checks().for_each(|(name, check)| ui::out(format!("{name}: {check}")));
        }
        if failed == 0 {
            Ok(())
        } else {
            Err(Error::fault(format!("{failed} of {} checks failed", checks().count())))
        }
    }

    fn chosen(&self, mut jobs: Vec<(Utf8PathBuf, Job)>) -> Result<Vec<(Utf8PathBuf, Job)>> {
        if let Some(id) = &self.only {
            let known: Vec<_> = jobs.iter().map(|(_, job)| job.id.clone()).collect();
            jobs.retain(|(_, job)| *job.id == **id);
            if jobs.is_empty() {
                return Err(Error::unknown("job", id, known));
            }
        }
        Ok(jobs)
    }

    fn surroundings(&self, job: &Job, policy: &Policy, cache: &Cache) -> Result<Surroundings> {
        let mut pinned = job.toolchain.rocm.clone().filter(|rocm| !rocm.bundled);
        if self.on_device || self.rocm_path.is_some() {
            pinned = pinned.map(|rocm| Rocm {
                from: SdkSource::Installed,
                version: rocm.version.major_minor(),
                ..rocm
            });
        }
        if !self.on_device {
            let for_sdk = pinned.iter().flat_map(rocm::tools).map(|tool| tool.to_string());
            self.tools.require(&smoke::tools(job).chain(for_sdk).collect(), policy)?;
        }
        let sdk = pinned
            .map(|rocm| Sdk::prepare(&rocm, job.os, self.rocm_path.as_deref(), &policy.rocm, cache))
            .transpose()?;
        if self.on_device {
            Ok(Surroundings::device(sdk.as_ref()))
        } else {
            Surroundings::prepare(job, sdk.as_ref(), cache)
        }
    }
}
