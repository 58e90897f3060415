//! The commands that run the programs of a finished release: `smoke` and `run`.

use std::fmt;

use camino::Utf8PathBuf;
use serde::Serialize;

use super::options::{Json, Recipes, Signing, Tools};
use super::output::{self, Rows};
use crate::delivery::consumers;
use crate::formats::manifest::{Check, GpuRun, Status};
use crate::formats::types::Name;
use crate::pipeline::smoke::{self, Archive, Tester};
use crate::stages::smoke::Report;
use crate::stages::smoke::mutation::{self, Score};
use crate::sys::{Result, cannot_run, fault};

/// Test a release on the CPU and on a simulated or real GPU
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock smoke dist/whisper-adreno/v1.8.5")]
#[command(mut_arg("keys", |key| key.requires("record")))]
pub struct SmokeArgs {
    /// A release folder, even one that has failed its checks, or a folder that contains sealed ones
    path: Utf8PathBuf,
    /// Run on this machine's GPU, and fail if the work falls back to the CPU
    #[arg(long)]
    on_device: bool,
    /// With --on-device: add the result to the release, and seal it again
    #[arg(long, requires = "on_device")]
    record: bool,
    /// Inject a fault into each kernel that the simulated GPU runs, and count how many the tests
    /// catch
    #[arg(long, conflicts_with = "on_device")]
    mutate: bool,
    /// Test only the archive of this job
    #[arg(long, value_name = "JOB")]
    only: Option<String>,
    /// The ROCm to use for an archive that does not bundle one [default with --on-device:
    /// $ROCM_PATH, otherwise the standard locations]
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

#[derive(Serialize)]
struct SmokeReport<'a> {
    gpu_tested: bool,
    gpu_runs: Vec<&'a GpuRun>,
    assets: Vec<TestedAsset<'a>>,
}

#[derive(Serialize)]
struct TestedAsset<'a> {
    name: &'a Name,
    smoke: &'a [Check],
}

impl fmt::Display for SmokeReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for asset in &self.assets {
            for check in asset.smoke {
                writeln!(f, "{}: {check}", asset.name)?;
            }
        }
        self.gpu_runs.iter().try_for_each(|run| writeln!(f, "{run}"))
    }
}

#[derive(Serialize)]
struct MutationReport<'a> {
    assets: Rows<MutatedAsset<'a>>,
}

#[derive(Serialize)]
struct MutatedAsset<'a> {
    name: &'a Name,
    mutations: Vec<Score>,
}

impl fmt::Display for MutatedAsset<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for score in &self.mutations {
            write!(f, "{}: {} of {}", self.name, score.caught.len(), score.planted())?;
            writeln!(f, " kernels were caught {}", score.fault)?;
        }
        Ok(())
    }
}

impl SmokeArgs {
    pub fn run(self) -> Result<()> {
        if self.on_device {
            smoke::require_no_simulator()?;
        }
        if self.record && smoke::has_failed(&self.path) {
            return Err(cannot_run!(
                "{} has failed its checks, so it has no seal to add a run to",
                self.path
            )
            .help("leave out --record"));
        }
        let context = self.recipes.context(self.rocm_path)?;
        let keys = self.signing.keys()?;
        let tester = Tester {
            context: &context,
            on_device: self.on_device,
            install_tools: self.tools.install_tools,
        };
        let (releases, archives) = tester.select(&self.path, self.only.as_deref())?;
        if self.record && keys.is_empty() {
            smoke::require_unsigned(&archives)?;
        }
        if self.mutate {
            return mutate(&tester, &archives);
        }

        let mut reports = Vec::new();
        for archive in &archives {
            reports.push((archive, tester.test(archive)?));
        }
        print_and_require_passed(&reports, self.on_device)?;
        if self.record {
            smoke::record(&consumers::sealer(&keys), releases, &reports)?;
        }
        Ok(())
    }
}

fn print_and_require_passed(reports: &[(&Archive, Report)], on_device: bool) -> Result<()> {
    let checks: Vec<&Check> = reports.iter().flat_map(|(_, report)| &report.checks).collect();
    let failed = checks.iter().filter(|check| check.status == Status::Failed).count();
    let assets = reports
        .iter()
        .map(|(archive, report)| TestedAsset { name: archive.name(), smoke: &report.checks });
    output::print(&SmokeReport {
        gpu_tested: on_device && failed == 0,
        gpu_runs: reports.iter().flat_map(|(_, report)| &report.gpu_runs).collect(),
        assets: assets.collect(),
    });
    if failed > 0 {
        return Err(fault!("{failed} of {} checks failed", checks.len()));
    }
    Ok(())
}

fn mutate(tester: &Tester, archives: &[Archive]) -> Result<()> {
    let mut assets = Rows::new();
    let mut catches_enough = true;
    for archive in archives {
        let mutations = tester.mutate(archive)?;
        catches_enough &= mutations.iter().all(Score::is_enough);
        assets.push(MutatedAsset { name: archive.name(), mutations });
    }
    output::set_json(&MutationReport { assets });
    if catches_enough {
        return Ok(());
    }
    Err(fault!("the tests catch less than {}% of the faults", mutation::REQUIRED_PERCENT)
        .help("make `smoke.simulated` compare numbers that depend on the missed kernels"))
}

/// Run a program from a release on a simulated GPU
#[derive(clap::Args)]
#[command(
    after_help = "Example: crossdock run dist/whisper-adreno/v1.8.5 -- whisper-cli -m base.bin -f speech.wav"
)]
pub struct RunArgs {
    /// A release folder, even one that has failed its checks
    #[arg(value_name = "DIR")]
    folder: Utf8PathBuf,
    /// The board or ISA to simulate [default: the first that the archive supports]
    #[arg(long, value_name = "GPU")]
    gpu: Option<String>,
    /// Run without a GPU, to get the CPU's result for comparison
    #[arg(long)]
    no_gpu: bool,
    /// The ROCm to use for an archive that does not bundle one [default: the one that it was built
    /// with]
    #[arg(long, value_name = "DIR")]
    rocm_path: Option<Utf8PathBuf>,
    #[command(flatten)]
    recipes: Recipes,
    #[command(flatten)]
    tools: Tools,
    /// A program in the archive, followed by its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    words: Vec<String>,
}

impl RunArgs {
    pub fn run(self) -> Result<()> {
        let context = self.recipes.context(self.rocm_path)?;
        let tester =
            Tester { context: &context, on_device: false, install_tools: self.tools.install_tools };
        let (program, arguments) = self.words.split_first().expect("clap requires a program");
        tester.run_program(&self.folder, self.gpu.as_deref(), self.no_gpu, program, arguments)
    }
}
