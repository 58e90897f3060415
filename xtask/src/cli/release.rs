//! The commands that build: `release`, its preparatory steps `fetch` and `compile`, and `repro`.

use std::fmt;
use std::time::Instant;

use camino::{Utf8Path, Utf8PathBuf};
use derive_more::Display;
use itertools::Itertools;
use serde::Serialize;

use super::options::{Comparison, Json, Selection, Signing, Tools};
use super::output::{self, Releases, Rows};
use crate::delivery::{consumers, last_good};
use crate::formats::manifest::{Asset, Qualification};
use crate::formats::plan::{LastGood, Release};
use crate::formats::types::{Name, Sha256, Size};
use crate::pipeline::{self, Failure, Timings, needs, repro};
use crate::sys::cache::{CacheDir, Entry};
use crate::sys::{Cache, Result, Scratch, cannot_run, fault, files, offline, ui};

/// Build, check and seal releases
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock release whisper-adreno --pins mirror --install-tools")]
pub struct ReleaseArgs {
    /// The recipes to release
    #[arg(required = true, value_name = "RECIPE")]
    names: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    /// Write each release to DIR/<recipe>/<tag>/
    #[arg(long, value_name = "DIR", default_value = "dist")]
    out: Utf8PathBuf,
    #[command(flatten)]
    comparison: Comparison,
    /// The last good release and its upstream commit, for the notes and for the report of a failure.
    /// `preflight` puts it in its matrix [default: the one that --previous finds]
    #[arg(long, value_name = "TAG@COMMIT")]
    last_good: Option<LastGood>,
    /// Exit as `git bisect run` expects: with 1 if a check fails, and with 125 if the checkout
    /// cannot be built or tested. If --out is inside the checkout, the cache is used instead
    #[arg(long, requires = "source")]
    bisect: bool,
    /// Use only what `fetch` or an earlier run has downloaded
    #[arg(long, conflicts_with = "install_tools")]
    offline: bool,
    /// Reuse compiled device code from this folder, and add newly compiled code to it [default: the
    /// cache]
    #[arg(long, value_name = "DIR")]
    device_code: Option<Utf8PathBuf>,
    /// For `repro`: build in this folder, and reuse no earlier build
    #[arg(long, hide = true)]
    work: Option<Utf8PathBuf>,
    #[command(flatten)]
    tools: Tools,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    _json: Json,
}

#[derive(Serialize, Display)]
#[display("{path}")]
struct Released {
    recipe: Name,
    tag: Name,
    path: Utf8PathBuf,
    assets: Vec<Asset>,
    seconds: Timings,
}

impl ReleaseArgs {
    pub fn run(self) -> Result<()> {
        let is_bisecting = self.bisect;
        self.release().map_err(|failure| match failure {
            Failure::Unchecked(error) if is_bisecting => error.into_untestable(),
            Failure::Unchecked(error) | Failure::Checks(error) => error,
        })
    }

    /// Moves the output of a bisection out of the checkout, where it would count as source. Returns
    /// the lock on its new place.
    fn avoid_checkout(&mut self) -> Result<Option<Entry>> {
        let Some(source) = self.selection.source.as_ref().filter(|_| self.bisect) else {
            return Ok(None);
        };
        let source = files::canonical(source)?;
        if !files::canonical(&self.out)?.starts_with(&source) {
            return Ok(None);
        }
        let name = format!("bisect-{}", Sha256::key(&source));
        let entry = Cache::from_env()?.lock(CacheDir::Jobs, &name)?;
        self.out = entry.path().join("dist");
        Ok(Some(entry))
    }

    fn release(mut self) -> Result<(), Failure> {
        if self.offline {
            offline::begin();
        }
        let _bisection = self.avoid_checkout()?;
        let mut planned = self.selection.plan(self.names)?;
        needs::require_resolved(&planned.plan)?;
        let mut previous_releases = Vec::new();
        for release in &mut planned.plan.releases {
            previous_releases.push(self.comparison.previous(release)?);
            release.last_good = match &self.last_good {
                Some(given) => Some(given.clone()),
                None => self.comparison.last_good(release)?,
            };
            release.warn_about_placeholders();
        }
        let mut tools = needs::tools(&planned.plan);
        tools.extend(self.signing.tool());
        self.tools.require(&tools, &planned.policy)?;
        let keys = self.signing.keys()?;
        let sealer = consumers::sealer(&keys);
        for release in &planned.plan.releases {
            sealer.check_replaceable(release, &release.folder_in(&self.out))?;
        }
        // Find out before a long build whether the output folder is writable.
        drop(Scratch::new_in(&self.out)?);

        let (plan, mut context) = planned.with_context()?;
        context.device_code = self.device_code;
        if let Some(work) = self.work {
            context.cache = context.cache.working_in(work)?;
        }
        pipeline::check_before_building(&context, &plan)?;
        let mut releases = Rows::new();
        for (release, previous) in plan.releases.iter().zip(&previous_releases) {
            let started = Instant::now();
            let path = release.folder_in(&self.out);
            let mut timings = Timings::default();
            let previous = previous.as_ref();
            let manifest =
                pipeline::release(&context, &sealer, release, &path, previous, &mut timings)
                    .inspect_err(|_| name_last_good(release, &self.out))?;
            timings.add("total", started.elapsed());

            for asset in &manifest.assets {
                ui::step("Sealed", format!("{} ({})", asset.file.name, Size(asset.file.size)));
            }
            if let Some(summary) = manifest.missing_summary() {
                ui::warn(summary);
            }
            for defect in &release.known_defects {
                ui::warn(format!("known defect: {defect}"));
            }
            let qualification = Qualification::read(&path)?;
            for run in &qualification.gpu_runs {
                ui::step("Ran", run);
            }
            let seconds = started.elapsed().as_secs_f32();
            let caveat = untested_gpus(&qualification);
            ui::step(
                "Finished",
                format!("{} {} in {seconds:.1} s{caveat}", release.recipe, release.tag),
            );
            releases.push(Released {
                recipe: manifest.recipe,
                tag: manifest.tag,
                path,
                assets: manifest.assets,
                seconds: timings,
            });
        }
        output::set_json(&Releases { releases });
        Ok(())
    }
}

/// Says where to look for the cause of a failure. If no last good release is known, an earlier one
/// in the output folder serves.
fn name_last_good(release: &Release, out: &Utf8Path) {
    let last_good = release.last_good.clone().or_else(|| last_good::in_folder(out, release));
    if let Some(text) = (Release { last_good, ..release.clone() }).since_last_good() {
        ui::log(text);
    }
}

/// The end of the "Finished" line. It is empty if every target has run on real hardware.
fn untested_gpus(qualification: &Qualification) -> String {
    if !qualification.gpu_tested {
        return "; no GPU was tested".to_owned();
    }
    let untested = qualification.gpu_tested_targets.iter().filter(|(_, is_tested)| !**is_tested);
    let targets = untested.map(|(target, _)| target).join(", ");
    if targets.is_empty() { String::new() } else { format!("; no GPU was tested for {targets}") }
}

/// Download everything that `release --offline` needs
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock fetch whisper-adreno --pins mirror --install-tools")]
pub struct FetchArgs {
    /// The recipes to download for
    #[arg(required = true, value_name = "RECIPE")]
    names: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    tools: Tools,
    #[command(flatten)]
    _json: Json,
}

#[derive(Serialize)]
struct Fetched<'a> {
    jobs: Rows<FetchedJob<'a>>,
}

#[derive(Serialize, Display)]
#[display("{_0} needs no more downloads")]
struct FetchedJob<'a>(&'a Name);

impl FetchArgs {
    pub fn run(self) -> Result<()> {
        let (plan, context) = self.selection.plan(self.names)?.prepare(&self.tools)?;
        let mut jobs = Rows::new();
        for (release, job) in plan.jobs() {
            pipeline::fetch(&context, release, job)?;
            jobs.push(FetchedJob(&job.id));
        }
        output::set_json(&Fetched { jobs });
        Ok(())
    }
}

/// Compile only the device code of a ROCm recipe
///
/// To spread a build over several machines, run this for one ISA on each. Then copy the folders
/// into one, and pass that to `release --device-code`.
#[derive(clap::Args)]
#[command(
    after_help = "Example: crossdock compile llama-rocm --gpu gfx1201 --device-code device-code"
)]
pub struct CompileArgs {
    /// The recipe to compile
    recipe: String,
    #[command(flatten)]
    selection: Selection,
    /// Write the device code to this folder [default: the cache]
    #[arg(long, value_name = "DIR")]
    device_code: Option<Utf8PathBuf>,
    /// Instead of the device code, compile the host code that all GPU families share, into ccache
    #[arg(long, conflicts_with = "device_code")]
    host: bool,
    #[command(flatten)]
    tools: Tools,
}

impl CompileArgs {
    pub fn run(self) -> Result<()> {
        let mut planned = self.selection.plan(vec![self.recipe.clone()])?;
        for job in planned.plan.releases.iter_mut().flat_map(|release| &mut release.jobs) {
            job.build.inputs.retain(|input| !input.is_web_content());
        }
        if planned.plan.jobs().any(|(_, job)| job.build.device_targets.is_empty()) {
            return Err(cannot_run!("{} has no `rocm.device-targets`", self.recipe)
                .help("use `release`, or set that key to the CMake targets with HIP sources"));
        }
        let (plan, mut context) = planned.prepare(&self.tools)?;
        let in_cache = context.cache.dir(CacheDir::DeviceCode);
        context.device_code = Some(self.device_code.unwrap_or(in_cache));
        // Use a new build tree. In one that is up to date, ninja would run no compiler, and so
        // nothing would be written to the folder of device code.
        let work = Scratch::new_in(context.cache.root())?;
        context.cache = context.cache.working_in(work.path().to_owned())?;
        for (release, job) in plan.jobs() {
            pipeline::compile(&context, release, job, self.host)?;
        }
        Ok(())
    }
}

/// Build a release twice and check that the bytes are the same
///
/// The two builds differ in folder, umask, time zone and number of parallel jobs. Neither uses the
/// compiler cache.
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock repro whisper-adreno --pins mirror")]
pub struct ReproArgs {
    /// The recipe to build
    recipe: String,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    tools: Tools,
    #[command(flatten)]
    _json: Json,
}

#[derive(Serialize)]
struct Reproduced<'a> {
    reproducible: bool,
    files: &'a [repro::Compared],
}

impl fmt::Display for Reproduced<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for file in self.files {
            let verdict = if file.difference.is_none() { "same" } else { "DIFFERS" };
            writeln!(f, "{verdict:<8}{}  {}", file.sha256, file.name)?;
        }
        Ok(())
    }
}

impl ReproArgs {
    pub fn run(self) -> Result<()> {
        let planned = self.selection.plan(vec![self.recipe.clone()])?;
        needs::require_resolved(&planned.plan)?;
        self.tools.require(&needs::tools(&planned.plan), &planned.policy)?;
        let (plan, context) = planned.with_context()?;
        let outcome = repro::run(&self.recipe, &self.selection.arguments(), &plan, &context.cache)?;
        let difference = outcome.files.iter().find_map(|file| file.difference.as_ref());
        output::print(&Reproduced { reproducible: difference.is_none(), files: &outcome.files });
        if let Some(difference) = difference {
            return Err(fault!("the builds differ, first in {difference}").help(format!(
                "both builds are in {}; compare them with diffoscope",
                outcome.folder
            )));
        }
        Ok(())
    }
}
