//! The commands that answer questions from the recipes alone: `plan`, `resolve` and `doctor`.

use std::fmt;

use camino::{Utf8Path, Utf8PathBuf};
use derive_more::Display;
use serde::Serialize;

use super::options::{Json, Pins, Planned, Selection, System, Tools};
use super::output;
use crate::delivery::client::wanted;
use crate::formats::plan::{Plan, Release, Request, Resolved};
use crate::formats::types::{Name, Size};
use crate::pipeline::needs::{self, Disk};
use crate::stages::plan;
use crate::stages::toolchain::host;
use crate::sys::{Result, cache, exec, platform, ui};

/// Show what would be built, without using the network
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock plan llama-adreno --json")]
pub struct PlanArgs {
    /// The recipes to plan [default: all]
    #[arg(value_name = "RECIPE")]
    names: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    /// Use this tag in all names, instead of the pinned tag
    #[arg(long)]
    tag: Option<Name>,
    /// Print the whole plan as JSON
    #[arg(long)]
    json: bool,
    /// Print the jobs as a GitHub Actions matrix, on one line
    #[arg(long, conflicts_with = "json")]
    matrix: bool,
    /// Print a matrix with a row for each ISA, for `compile`
    #[arg(long, conflicts_with_all = ["json", "matrix"])]
    device_matrix: bool,
    /// Print a matrix with a row for each SDK that several jobs share, for `compile --host`
    #[arg(long, conflicts_with_all = ["json", "matrix", "device_matrix"])]
    host_matrix: bool,
}

impl PlanArgs {
    pub fn run(self) -> Result<()> {
        let request = Request { recipes: self.names, tag: self.tag, ..Request::default() };
        let plan = self.selection.plan_as(request)?.plan;
        if self.matrix {
            ui::out(plan.matrix());
        } else if self.host_matrix {
            ui::out(plan.host_matrix());
        } else if self.device_matrix {
            ui::out(plan.device_matrix());
        } else {
            output::print_in_field_order(&PlanReport(plan));
        }
        Ok(())
    }
}

#[derive(Serialize)]
struct PlanReport(Plan);

impl fmt::Display for PlanReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.releases.iter().try_for_each(|release| describe(release, f))
    }
}

fn describe(release: &Release, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let Release { recipe, tag, channel, destination, source, .. } = release;
    let partial = if release.partial { ", partial" } else { "" };
    writeln!(f, "{recipe} {tag} ({channel} channel{partial}) -> {destination}")?;

    let mut row = |label: &str, text: &dyn fmt::Display| writeln!(f, "  {label:<13}{text}");
    row("source", &format!("{} {} from {}", source.version(), source.commit.short(), source.from))?;
    for patch in &source.patches {
        row("patch", &patch.name)?;
    }
    for pin in &release.unresolved {
        row("unresolved", pin)?;
    }
    for defect in &release.known_defects {
        row("known defect", defect)?;
    }
    for job in &release.jobs {
        row("job", &job.id)?;
        if let Some(runner) = &job.resources.runner {
            row("  runner", runner)?;
        }
        for asset in job.assets() {
            row("  asset", &asset.name)?;
        }
        let package_symbols = job.deb.iter().flat_map(|package| &package.symbols);
        for name in job.archive.symbols.iter().chain(package_symbols) {
            row("  symbols", name)?;
        }
        if let Some(name) = &job.archive.tests {
            row("  tests", name)?;
        }
    }
    Ok(())
}

/// Show which tag and asset to download for a GPU
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock resolve llama-rocm --gpu gfx1201")]
pub struct ResolveArgs {
    /// The recipe to look up
    recipe: String,
    /// The GPU family, ISA or board, or `auto` to detect this machine's
    #[arg(long, value_name = "G")]
    gpu: String,
    /// The release's tag [default: the pinned tag]
    #[arg(long)]
    tag: Option<Name>,
    #[command(flatten)]
    system: System,
    #[command(flatten)]
    pins: Pins,
    #[command(flatten)]
    _json: Json,
}

#[derive(Serialize, Display)]
#[display("target  {}\ntag     {}\nasset   {}", _0.target, _0.tag, _0.asset)]
struct ResolveReport(Resolved);

impl ResolveArgs {
    pub fn run(self) -> Result<()> {
        let (recipes, pins) = self.pins.open()?;
        let policy = recipes.policy()?;
        let request = Request {
            pins,
            os: Some(self.system.os),
            rocm: self.system.rocm,
            tag: self.tag,
            ..Request::default()
        };
        let gpu = wanted::named_gpu(&self.gpu, self.system.rocm_path.as_deref(), &policy)?;
        let resolved = plan::resolve(&recipes, &policy, &request, &self.recipe, &gpu)?;
        output::print_in_field_order(&ResolveReport(resolved));
        Ok(())
    }
}

/// Check that this machine has the tools and disk space to build
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock doctor llama-adreno --pins mirror")]
pub struct DoctorArgs {
    /// The recipes that you want to build [default: all]
    #[arg(value_name = "RECIPE")]
    names: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    tools: Tools,
    #[command(flatten)]
    _json: Json,
}

#[derive(Serialize)]
struct DoctorReport<'a> {
    tools: Vec<Tool<'a>>,
    disk: DiskSpace<'a>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    required: bool,
    /// `None` if it is not installed.
    path: Option<Utf8PathBuf>,
    package: &'a str,
}

#[derive(Serialize)]
struct DiskSpace<'a> {
    path: &'a Utf8Path,
    needed: Size,
    free: Size,
}

impl fmt::Display for DoctorReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Tool { name, required, path, package } in &self.tools {
            match path {
                Some(path) => writeln!(f, "ok        {name:<26}{path}")?,
                None if *required => writeln!(f, "missing   {name:<26}package {package}")?,
                None => writeln!(f, "optional  {name:<26}package {package}")?,
            }
        }
        let DiskSpace { path, needed, free } = self.disk;
        let state = if free >= needed { "ok" } else { "missing" };
        write!(f, "{state:<10}{:<26}", "disk")?;
        write!(f, "{needed} for the largest job and ROCm, {free} free in {path}")
    }
}

impl DoctorArgs {
    pub fn run(self) -> Result<()> {
        let has_named_recipes = !self.names.is_empty();
        let Planned { policy, plan, .. } = self.selection.plan(self.names)?;
        let cache = cache::location()?;
        let required = needs::tools(&plan);
        // This may install tools, so it comes before the report. Its error comes after.
        let has_tools = self.tools.require(&required, &policy);

        let tool = |name, required| Tool {
            name,
            required,
            path: exec::find(name),
            package: host::package_of(name, &policy.packages),
        };
        let mut tools: Vec<Tool> = required.iter().map(|name| tool(name, true)).collect();
        tools.push(tool("ccache", false));

        let jobs = plan.jobs().map(|(_, job)| job);
        let disk = if has_named_recipes {
            Disk::of(jobs, &cache)
        } else {
            // Nobody builds every recipe in one run, so space for the largest job is enough.
            jobs.filter_map(|job| Disk::of([job], &cache)).max_by_key(Disk::total)
        };
        let needed = disk.as_ref().map_or(Size(0), Disk::total);
        let free = Size(platform::free_space(&cache)?);
        output::print(&DoctorReport { tools, disk: DiskSpace { path: &cache, needed, free } });

        has_tools?;
        match disk {
            Some(disk) => disk.require(&cache),
            None => Ok(()),
        }
    }
}
