use camino::{Utf8Path, Utf8PathBuf};
use serde_json::json;

use super::options::{Json, Recipes, Signing, Tools};
use crate::delivery::client::detect;
use crate::delivery::consumers;
use crate::formats::manifest::{Manifest, Status, signatures};
use crate::formats::plan::{Job, Release, SdkSource};
use crate::formats::recipe::Policy;
use crate::stages::seal;
use crate::stages::smoke::{self, Report, TestHost, Unpacked, mutation};
use crate::sys::{Cache, Error, Result, cannot_run, fault, platform, ui};
use crate::vendor;

/// Run the archives of a release folder on real work, on the CPU and on a simulated GPU
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock smoke dist/whisper-adreno/v1.8.5")]
#[command(mut_arg("keys", |key| key.requires("record")))]
pub struct Args {
    path: Utf8PathBuf,
    /// Run on this machine's GPU, and fail if the work falls back to the CPU
    #[arg(long)]
    on_device: bool,
    /// Add the run on this machine's GPU to the release, and seal it again
    #[arg(long, requires = "on_device")]
    record: bool,
    /// Plant a fault in each kernel that the simulated GPU runs, and count those that the tests catch
    #[arg(long, conflicts_with = "on_device")]
    mutate: bool,
    /// Only the archive of this job
    #[arg(long, value_name = "JOB")]
    only: Option<String>,
    /// The ROCm for an archive that has none inside [default: on a device, ROCM_PATH or the usual places]
    #[arg(long, value_name = "DIR")]
    rocm_path: Option<Utf8PathBuf>,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    recipes: Recipes,
    #[command(flatten)]
    tools: Tools,
    #[command(flatten)]
    _json: Json,
}

struct Archive {
    release: Utf8PathBuf,
    path: Utf8PathBuf,
    job: Job,
    /// The board or ISA that a run on this machine's GPU counts for.
    target: String,
}

impl Args {
    pub fn run(self) -> Result<()> {
        if let Some(name) = vendor::simulator::simulator_variable().filter(|_| self.on_device) {
            return Err(cannot_run!(
                "{name} is set, so the work may run on a simulator or as another GPU"
            )
            .help("unset it; --on-device is for this machine's GPU as it is"));
        }
        let (policy, cache, keys) =
            (self.recipes.folder()?.policy()?, Cache::from_env()?, self.signing.keys()?);
        let (mut releases, mut archives) = (Vec::new(), Vec::new());
        for folder in seal::find(std::slice::from_ref(&self.path))?.all_sealed()? {
            let manifest = seal::verified_manifest(&folder)?;
            archives.extend(archives_of(&folder, &manifest)?);
            releases.push((folder, manifest));
        }
        let archives = self.for_this_gpu(self.chosen(archives)?, &policy)?;
        let is_signed = |each: &&Archive| each.release.join(signatures::FIRST).exists();
        if let Some(signed) =
            archives.iter().find(is_signed).filter(|_| self.record && keys.is_empty())
        {
            return Err(cannot_run!(
                "{} is signed, and sealing it again would lose that",
                signed.release
            )
            .help("give the key with --key"));
        }
        if self.mutate {
            return self.mutate(&archives, &policy, &cache);
        }

        let mut reports = Vec::new();
        for archive in &archives {
            let host = self.test_host(&archive.job, &policy, &cache)?;
            let unpacked = Unpacked::new(archive.job.tests(), &archive.path, &host, cache.root())?;
            let report = if self.on_device {
                unpacked.test_on_device(&archive.target)
            } else {
                unpacked.test()
            };
            reports.push((archive, report?));
        }
        self.report(&reports)?;
        for (folder, manifest) in releases.into_iter().filter(|_| self.record) {
            let own = reports.iter().filter(|(archive, _)| archive.release == folder);
            let runs = Vec::from_iter(own.flat_map(|(_, report)| report.gpu_runs.clone()));
            if !runs.is_empty() {
                consumers::sealer(&keys).record(&folder, manifest, runs)?;
                ui::step("Sealed", folder);
            }
        }
        Ok(())
    }

    fn report(&self, reports: &[(&Archive, Report)]) -> Result<()> {
        let checks = || {
            reports.iter().flat_map(|(archive, report)| {
                report.checks.iter().map(|check| (&archive.job.archive.name, check))
            })
        };
        let gpu_runs = Vec::from_iter(reports.iter().flat_map(|(_, report)| &report.gpu_runs));
        let failed = checks().filter(|(_, check)| check.status == Status::Failed).count();
        let assets = reports.iter().map(
            |(archive, report)| json!({ "name": archive.job.archive.name, "smoke": report.checks }),
        );
        let gpu_tested = self.on_device && failed == 0;
        ui::json(
            &json!({ "gpu_tested": gpu_tested, "gpu_runs": gpu_runs, "assets": Vec::from_iter(assets) }),
        );
        checks().for_each(|(name, check)| ui::out(format!("{name}: {check}")));
        gpu_runs.iter().for_each(ui::out);
        if failed == 0 {
            Ok(())
        } else {
            Err(fault!("{failed} of {} checks failed", checks().count()))
        }
    }

    fn mutate(&self, archives: &[Archive], policy: &Policy, cache: &Cache) -> Result<()> {
        let (mut assets, mut is_enough) = (Vec::new(), true);
        for Archive { job, path, .. } in archives {
            let host = self.test_host(job, policy, cache)?;
            let scores =
                mutation::measure(&Unpacked::new(job.tests(), path, &host, cache.root())?)?;
            for score in &scores {
                let (caught, planted) = (score.caught.len(), score.planted());
                ui::out(format!(
                    "{}: {caught} of {planted} kernels were caught {}",
                    job.archive.name, score.fault
                ));
            }
            is_enough &= scores.iter().all(mutation::Score::is_enough);
            assets.push(json!({ "name": job.archive.name, "mutations": scores }));
        }
        ui::json(&json!({ "assets": assets }));
        is_enough.then_some(()).ok_or_else(|| {
            fault!("the tests catch less than {}% of the faults", mutation::REQUIRED_PERCENT)
                .help("make `smoke.simulated` compare numbers that the missed kernels shape")
        })
    }

    fn chosen(&self, mut archives: Vec<Archive>) -> Result<Vec<Archive>> {
        if let Some(id) = &self.only {
            let known: Vec<_> = archives.iter().map(|archive| archive.job.id.clone()).collect();
            archives.retain(|archive| *archive.job.id == **id);
            return if archives.is_empty() {
                Err(Error::unknown("job", id, known))
            } else {
                Ok(archives)
            };
        }
        // The others cannot run here, and are for a machine of their own system.
        archives.retain(|Archive { job, .. }| {
            let runs_here =
                job.target.os == platform::OS || (!self.on_device && job.host() == platform::OS);
            if !runs_here {
                ui::warn(format!("{} is not run: it needs {}", job.archive.name, job.target.os));
            }
            runs_here
        });
        if archives.is_empty() {
            return Err(cannot_run!("no archive of {} runs on {}", self.path, platform::OS)
                .help("run `smoke` on its own system"));
        }
        Ok(archives)
    }

    /// A run is for one board or ISA, so it takes only the archives that claim this machine's,
    /// and those that claim none.
    fn for_this_gpu(&self, mut archives: Vec<Archive>, policy: &Policy) -> Result<Vec<Archive>> {
        if !self.on_device {
            return Ok(archives);
        }
        let gpu = detect::this_machine(self.rocm_path.as_deref(), policy);
        archives.retain_mut(|Archive { job, target, .. }| {
            let claimed = || job.target.gpus();
            let found = claimed().find(|each| Some(*each) == gpu.as_deref());
            found.inspect(|found| *target = found.to_string()).is_some()
                || claimed().next().is_none()
        });
        match gpu {
            _ if !archives.is_empty() => Ok(archives),
            Some(gpu) => {
                Err(cannot_run!("no archive of {} is for this machine's {gpu}", self.path)
                    .help("run this on a machine with one of the release's GPUs"))
            }
            None => {
                Err(detect::none_found()
                    .help("run this on a machine with one of the release's GPUs"))
            }
        }
    }

    fn test_host(&self, job: &Job, policy: &Policy, cache: &Cache) -> Result<TestHost> {
        let sdk =
            sdk_for(job, self.on_device, self.rocm_path.as_deref(), &self.tools, policy, cache)?;
        let sdk = sdk.as_ref().map(|sdk| sdk.info());
        if self.on_device {
            Ok(TestHost::device(sdk))
        } else {
            TestHost::prepare(job.tests(), sdk, policy, cache)
        }
    }
}

/// Makes sure of the tools that running the job's archive takes, and of its SDK if it has none
/// inside. `installed` is a folder that the user has named for that.
pub(super) fn sdk_for(
    job: &Job,
    on_device: bool,
    installed: Option<&Utf8Path>,
    tools: &Tools,
    policy: &Policy,
    cache: &Cache,
) -> Result<Option<Box<dyn vendor::Sdk>>> {
    let mut pinned = job.sdk().filter(|sdk| !sdk.bundled).cloned();
    if let Some(sdk) = pinned.as_mut().filter(|_| on_device || installed.is_some()) {
        (sdk.from, sdk.version) = (SdkSource::Installed, sdk.version.major_minor());
    }
    if !on_device {
        let for_sdk = pinned.iter().flat_map(|sdk| sdk.tools()).map(ToString::to_string);
        tools.require(&smoke::tools(job.tests()).chain(for_sdk).collect(), policy)?;
    }
    let stack = vendor::stack_of(&job.target, &job.audit);
    pinned.map_or(Ok(None), |sdk| stack.prepare_sdk(&sdk, job.target.os, installed, policy, cache))
}

fn archives_of(folder: &Utf8Path, manifest: &Manifest) -> Result<Vec<Archive>> {
    let archive = |job: Job| {
        let asset = manifest.archives().find(|asset| asset.job == job.id);
        let path = folder.join(&**asset.map_or(&job.archive.name, |asset| asset.entry_point()));
        Archive { release: folder.to_owned(), path, target: job.target.name.to_string(), job }
    };
    Ok(Release::of(manifest)?.jobs.into_iter().map(archive).collect())
}
