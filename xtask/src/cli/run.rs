use camino::Utf8PathBuf;
use itertools::Itertools;

use super::options::{Recipes, Tools};
use crate::formats::manifest::{self, Qualification};
use crate::formats::plan::{Job, Release};
use crate::formats::recipe::Python;
use crate::stages::seal;
use crate::stages::smoke::{self, TestHost, Unpacked};
use crate::sys::{Cache, Error, Result, cannot_run};

/// Run a program of a release on a simulated GPU, with your own files and flags
#[derive(clap::Args)]
#[command(
    after_help = "Example: crossdock run dist/whisper-adreno/v1.8.5 -- whisper-cli -m base.bin -f speech.wav"
)]
pub struct Args {
    /// A release folder, which may have failed its checks
    #[arg(value_name = "DIR")]
    folder: Utf8PathBuf,
    /// The board or ISA to simulate [default: the first that the archive serves]
    #[arg(long, value_name = "GPU")]
    gpu: Option<String>,
    /// Run with no GPU, to see what the CPU gives
    #[arg(long)]
    no_gpu: bool,
    /// The ROCm for an archive that has none inside [default: the one that it was built with]
    #[arg(long, value_name = "DIR")]
    rocm_path: Option<Utf8PathBuf>,
    #[command(flatten)]
    recipes: Recipes,
    #[command(flatten)]
    tools: Tools,
    /// A program of the archive, and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    words: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (program, arguments) = (&self.words[0], &self.words[1..]);
        let (policy, cache) = (self.recipes.folder()?.policy()?, Cache::from_env()?);
        let mut job = self.job()?;
        let mut programs = [job.bundle.programs.clone(), job.smoke.test_programs()].concat();
        programs.extend(job.build.python.as_ref().and_then(|_| Python::INTERPRETER.parse().ok()));
        if programs.iter().all(|known| **known != **program) {
            return Err(Error::unknown("program", program, programs));
        }
        // The recipe's reason is about its own tests. Here the user has asked for the simulator.
        job.smoke.skip_simulator = self.no_gpu.then(|| "--no-gpu".parse().expect("one line"));

        let sdk = super::smoke::sdk_for(
            &job,
            false,
            self.rocm_path.as_deref(),
            &self.tools,
            &policy,
            &cache,
        )?;
        let mut host =
            TestHost::without_gpu(job.tests(), sdk.as_ref().map(|sdk| sdk.info()), &cache)?;
        if !self.no_gpu {
            host.simulate(job.tests(), self.gpu.as_deref(), &policy, &cache)?;
        }
        let archive = smoke::entry_point(&self.folder, &job.archive)?;
        Unpacked::new(job.tests(), &archive, &host, cache.root())?.try_program(program, arguments)
    }

    /// The job whose archive serves the GPU.
    fn job(&self) -> Result<Job> {
        let mut jobs = self.release()?.jobs;
        let known = Vec::from_iter(jobs.iter().flat_map(gpus_of).unique());
        if let Some(gpu) = &self.gpu {
            jobs.retain(|job| gpus_of(job).iter().any(|each| each.eq_ignore_ascii_case(gpu)));
            if jobs.is_empty() {
                return Err(Error::unknown("GPU of this release", gpu, known));
            }
        }
        // Under Wine there is no simulated GPU.
        if jobs.iter().any(|job| job.target.os == job.host()) {
            jobs.retain(|job| job.target.os == job.host());
        }
        if self.gpu.is_none() && jobs.len() > 1 {
            return Err(cannot_run!("{} has archives for several GPUs", self.folder)
                .help(format!("choose with --gpu: {}", known.join(", "))));
        }
        jobs.into_iter().next().ok_or_else(|| {
            cannot_run!("{} has no archive", self.folder).help("run `release` again")
        })
    }

    fn release(&self) -> Result<Release> {
        let folder = &self.folder;
        if folder.join(manifest::FILE).exists() {
            return Release::of(&seal::verified_manifest(folder)?);
        }
        if !folder.join(Qualification::FILE).exists() {
            return Err(cannot_run!("{folder} is not a release folder")
                .help("name one, such as dist/<recipe>/<tag>"));
        }
        let plan = Qualification::read(folder)?.plan.ok_or_else(|| {
            cannot_run!("{folder} does not say how its archives are run")
                .help("run `release` again")
        })?;
        serde_json::from_value(plan).map_err(|error| {
            cannot_run!("the plan in {folder}: {error}").help("run `release` again")
        })
    }
}

/// The names by which `--gpu` chooses it.
fn gpus_of(job: &Job) -> Vec<String> {
    let apis = job.audit.apis.keys().map(|api| &**api);
    job.target.gpus().chain(apis).chain([&*job.target.name]).map(str::to_owned).collect()
}
