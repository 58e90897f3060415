//! Runs the archives of finished releases: their smoke tests, or a program that the user names.

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;

use crate::context::Context;
use crate::delivery::client::wanted;
use crate::formats::manifest::{self, Manifest, Qualification, signatures};
use crate::formats::plan::{Job, Release, SdkSource};
use crate::formats::recipe::Python;
use crate::formats::types::Name;
use crate::gpu;
use crate::gpu::rocm::RocmSdk;
use crate::stages::seal::{self, Sealer};
use crate::stages::smoke::mutation::{self, Score};
use crate::stages::smoke::{self, Report, TestHost, Unpacked};
use crate::stages::toolchain::host;
use crate::sys::{Error, Result, Scratch, cannot_run, files, platform, ui};

pub struct Tester<'a> {
    pub context: &'a Context,
    /// Use this machine's GPU instead of a simulator.
    pub on_device: bool,
    pub install_tools: bool,
}

/// A release folder whose files match its manifest.
pub struct VerifiedRelease {
    folder: Utf8PathBuf,
    manifest: Manifest,
}

/// The archive of one job of a release.
pub struct Archive {
    release_folder: Utf8PathBuf,
    path: Utf8PathBuf,
    job: Job,
    /// The board or ISA that a run on this machine's GPU is recorded for.
    target: String,
}

impl Archive {
    pub fn name(&self) -> &Name {
        &self.job.archive.name
    }
}

impl Tester<'_> {
    /// Finds the releases under `path`, and those of their archives that can be tested here.
    /// `only` is the ID of a job. A release that has failed is tested only if `path` names it.
    pub fn select(
        &self,
        path: &Utf8Path,
        only: Option<&str>,
    ) -> Result<(Vec<VerifiedRelease>, Vec<Archive>)> {
        let mut releases = Vec::new();
        let mut archives = Vec::new();
        if has_failed(path) {
            ui::warn(format!("{path} has failed its checks, and is not sealed"));
            archives = archives_of_failed(path)?;
        } else {
            for folder in seal::find(&[path.to_owned()])?.all_sealed()? {
                let manifest = seal::verified_manifest(&folder)?;
                archives.extend(archives_of(&folder, &manifest)?);
                releases.push(VerifiedRelease { folder, manifest });
            }
        }
        match only {
            Some(id) => keep_job(&mut archives, id)?,
            None => self.keep_for_this_system(&mut archives, path)?,
        }
        if self.on_device {
            self.keep_for_this_gpu(&mut archives, path)?;
        }
        Ok((releases, archives))
    }

    fn keep_for_this_system(&self, archives: &mut Vec<Archive>, path: &Utf8Path) -> Result<()> {
        archives.retain(|Archive { job, .. }| {
            // The system that builds a job can run its tests too, though not on a real GPU.
            let runs_here =
                job.target.os == platform::OS || (!self.on_device && job.host() == platform::OS);
            if !runs_here {
                ui::warn(format!("{} is not run: it needs {}", job.archive.name, job.target.os));
            }
            runs_here
        });
        if archives.is_empty() {
            return Err(cannot_run!("no archive of {path} runs on {}", platform::OS)
                .help("run `smoke` on the operating system that the release is for"));
        }
        Ok(())
    }

    /// Keeps the archives that list this machine's board or ISA, and those that list none.
    fn keep_for_this_gpu(&self, archives: &mut Vec<Archive>, path: &Utf8Path) -> Result<()> {
        let gpu = wanted::detect_gpu(self.context.rocm_path.as_deref(), &self.context.policy);
        archives.retain_mut(|Archive { job, target, .. }| {
            if let Some(gpu) = &gpu
                && job.target.gpus().any(|listed| listed == gpu)
            {
                target.clone_from(gpu);
                return true;
            }
            job.target.gpus().next().is_none()
        });
        if !archives.is_empty() {
            return Ok(());
        }
        let error = match gpu {
            Some(gpu) => cannot_run!("no archive of {path} is for this machine's {gpu}"),
            None => wanted::no_gpu_found(),
        };
        Err(error.help("run this on a machine with one of the release's GPUs"))
    }

    /// Runs the archive's smoke tests.
    pub fn test(&self, archive: &Archive) -> Result<Report> {
        let host = self.test_host(&archive.job)?;
        let unpacked = self.unpack(&archive.job, &archive.path, &host)?;
        if self.on_device { unpacked.test_on_device(&archive.target) } else { unpacked.test() }
    }

    /// Runs the tests of `job` on this machine's GPU, with the files that are installed in `folder`.
    pub fn test_install(&self, job: &Job, folder: &Utf8Path) -> Result<Report> {
        let host = self.test_host(job)?;
        let scratch = Scratch::new_in(self.context.cache.root())?;
        let installed =
            Unpacked::installed(job.tests(), &files::canonical(folder)?, &host, scratch)?;
        installed.test_on_device(&job.target.name)
    }

    /// Measures how many injected faults the archive's tests catch.
    pub fn mutate(&self, archive: &Archive) -> Result<Vec<Score>> {
        let host = self.test_host(&archive.job)?;
        mutation::measure(&self.unpack(&archive.job, &archive.path, &host)?)
    }

    /// Runs a program from the archive for `gpu`, on a simulator unless `no_gpu` is set.
    pub fn run_program(
        &self,
        folder: &Utf8Path,
        gpu: Option<&str>,
        no_gpu: bool,
        program: &str,
        arguments: &[String],
    ) -> Result<()> {
        let cache = &self.context.cache;
        let mut job = job_for_gpu(folder, gpu)?;
        let mut programs = job.bundle.programs.clone();
        programs.extend(job.smoke.test_programs());
        if job.build.python.is_some() {
            programs.push(Python::INTERPRETER.parse().expect("a valid name"));
        }
        if !programs.iter().any(|known| known == program) {
            return Err(Error::unknown("program", program, programs));
        }
        // A recipe's `skip-simulator` applies only to its own tests, so the user's choice wins.
        job.smoke.skip_simulator =
            if no_gpu { Some("--no-gpu".parse().expect("one line")) } else { None };

        let sdk = self.prepare_tools_and_sdk(&job)?;
        let mut host = TestHost::without_gpu(job.tests(), sdk.as_ref().map(RocmSdk::info), cache)?;
        if !no_gpu {
            host.simulate(job.tests(), gpu, self.context)?;
        }
        let archive = smoke::entry_point(folder, &job.archive)?;
        self.unpack(&job, &archive, &host)?.try_program(program, arguments)
    }

    fn unpack<'j>(
        &self,
        job: &'j Job,
        path: &Utf8Path,
        host: &'j TestHost,
    ) -> Result<Unpacked<'j>> {
        Unpacked::new(job.tests(), path, host, self.context.cache.root())
    }

    fn test_host(&self, job: &Job) -> Result<TestHost> {
        let sdk = self.prepare_tools_and_sdk(job)?;
        let sdk = sdk.as_ref().map(RocmSdk::info);
        if self.on_device {
            return Ok(TestHost::device(sdk));
        }
        TestHost::prepare(job.tests(), sdk, self.context)
    }

    /// Checks for the tools that running the job's archive needs. Returns the job's SDK, unless the
    /// archive bundles it.
    fn prepare_tools_and_sdk(&self, job: &Job) -> Result<Option<RocmSdk>> {
        let Context { policy, cache, rocm_path, .. } = self.context;
        let mut sdk = job.sdk().filter(|sdk| !sdk.bundled).cloned();
        if let Some(sdk) = &mut sdk
            && (self.on_device || rocm_path.is_some())
        {
            // Any patch release of the installed ROCm can run the archive.
            sdk.from = SdkSource::Installed;
            sdk.version = sdk.version.major_minor();
        }
        if !self.on_device {
            let for_sdk = sdk.iter().flat_map(|sdk| sdk.tools()).map(ToString::to_string);
            let tools = smoke::tools(job.tests()).chain(for_sdk).collect();
            host::require(&tools, &policy.packages, self.install_tools)?;
        }
        let Some(sdk) = sdk else { return Ok(None) };
        RocmSdk::prepare(&sdk, job.target.os, rocm_path.as_deref(), &policy.rocm, cache).map(Some)
    }
}

/// A run on a simulator, or on a GPU that poses as another, must not count as a hardware test.
pub fn require_no_simulator() -> Result<()> {
    let Some(name) = gpu::simulator_variable() else { return Ok(()) };
    Err(cannot_run!("{name} is set, so the work may run on a simulator or as another GPU")
        .help(format!("unset {name}; --on-device tests this machine's real GPU")))
}

/// For `--record` without a key, which would drop the signature of a signed release.
pub fn require_unsigned(archives: &[Archive]) -> Result<()> {
    for Archive { release_folder, .. } in archives {
        if release_folder.join(signatures::FIRST).exists() {
            return Err(cannot_run!(
                "{release_folder} is signed, and sealing it again would remove the signature"
            )
            .help("give the key with --key"));
        }
    }
    Ok(())
}

/// Adds the GPU runs in `reports` to their releases, and seals those releases again.
pub fn record(
    sealer: &Sealer,
    releases: Vec<VerifiedRelease>,
    reports: &[(&Archive, Report)],
) -> Result<()> {
    for VerifiedRelease { folder, manifest } in releases {
        let own = reports.iter().filter(|(archive, _)| archive.release_folder == folder);
        let runs: Vec<_> = own.flat_map(|(_, report)| report.gpu_runs.clone()).collect();
        if !runs.is_empty() {
            sealer.record(&folder, manifest, runs)?;
            ui::step("Sealed", folder);
        }
    }
    Ok(())
}

fn archives_of(folder: &Utf8Path, manifest: &Manifest) -> Result<Vec<Archive>> {
    let mut archives = Vec::new();
    for job in Release::of(manifest)?.jobs {
        let asset = manifest.archives().find(|asset| asset.job == job.id);
        let file = asset.map_or(&job.archive.name, |asset| asset.entry_point());
        archives.push(Archive {
            release_folder: folder.to_owned(),
            path: folder.join(file.as_str()),
            target: job.target.name.to_string(),
            job,
        });
    }
    Ok(archives)
}

pub fn has_failed(folder: &Utf8Path) -> bool {
    folder.join(Qualification::FILE).is_file() && !folder.join(manifest::FILE).exists()
}

/// A job whose build failed has no archive. It is an error only if no job has one.
fn archives_of_failed(folder: &Utf8Path) -> Result<Vec<Archive>> {
    let archive = |job: Job| {
        let path = smoke::entry_point(folder, &job.archive)?;
        let target = job.target.name.to_string();
        Ok(Archive { release_folder: folder.to_owned(), path, target, job })
    };
    let jobs = seal::failed_plan(folder)?.jobs.into_iter();
    let (archives, missing): (Vec<Archive>, Vec<Error>) = jobs.map(archive).partition_result();
    match missing.into_iter().next() {
        Some(error) if archives.is_empty() => Err(error),
        _ => Ok(archives),
    }
}

fn keep_job(archives: &mut Vec<Archive>, id: &str) -> Result<()> {
    let known: Vec<Name> = archives.iter().map(|archive| archive.job.id.clone()).collect();
    archives.retain(|archive| archive.job.id == id);
    if archives.is_empty() {
        return Err(Error::unknown("job", id, known));
    }
    Ok(())
}

/// The job whose archive supports `gpu`. Without `gpu`, the release must have only one candidate.
fn job_for_gpu(folder: &Utf8Path, gpu: Option<&str>) -> Result<Job> {
    let mut jobs = stored_plan(folder)?.jobs;
    let known: Vec<String> = jobs.iter().flat_map(gpu_names).unique().collect();
    if let Some(gpu) = gpu {
        jobs.retain(|job| gpu_names(job).iter().any(|name| name.eq_ignore_ascii_case(gpu)));
        if jobs.is_empty() {
            return Err(Error::unknown("GPU of this release", gpu, known));
        }
    }
    // Prefer native archives, because Wine has no simulated GPU.
    let is_native = |job: &Job| job.target.os == job.host();
    if jobs.iter().any(is_native) {
        jobs.retain(is_native);
    }
    if gpu.is_none() && jobs.len() > 1 {
        return Err(cannot_run!("{folder} has archives for several GPUs")
            .help(format!("choose with --gpu: {}", known.join(", "))));
    }
    let job = jobs.into_iter().next();
    job.ok_or_else(|| cannot_run!("{folder} has no archive").help("run `release` again"))
}

/// A release that has failed its checks has no manifest, but its qualification has the plan.
fn stored_plan(folder: &Utf8Path) -> Result<Release> {
    if folder.join(manifest::FILE).exists() {
        return Release::of(&seal::verified_manifest(folder)?);
    }
    if !folder.join(Qualification::FILE).exists() {
        return Err(cannot_run!("{folder} is not a release folder")
            .help("name a folder such as dist/<recipe>/<tag>"));
    }
    seal::failed_plan(folder)
}

/// The values of `--gpu` that select this job.
fn gpu_names(job: &Job) -> Vec<String> {
    let apis = job.audit.apis.keys().map(Name::as_str);
    job.target.gpus().chain(apis).chain([job.target.name.as_str()]).map(str::to_owned).collect()
}
