use super::options::Selection;
use crate::formats::plan::{Release, Request};
use crate::sys::{Result, ui};

/// Show what would be built, without the network
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock plan llama-adreno --json")]
pub struct Args {
    /// [default: all]
    #[arg(value_name = "RECIPE")]
    names: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    /// Name everything after this tag, and not after the pin's
    #[arg(long)]
    tag: Option<crate::formats::types::Name>,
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

impl Args {
    pub fn run(self) -> Result<()> {
        let plan = self
            .selection
            .plan_as(Request { recipes: self.names, tag: self.tag, ..Request::default() })?
            .plan;
        if self.json {
            ui::json(&plan);
        } else if self.matrix {
            ui::out(plan.matrix());
        } else if self.host_matrix {
            ui::out(plan.host_matrix());
        } else if self.device_matrix {
            ui::out(plan.device_matrix());
        } else {
            plan.releases.iter().for_each(describe);
        }
        Ok(())
    }
}

fn describe(release: &Release) {
    let source = &release.source;
    let partial = if release.partial { ", partial" } else { "" };
    ui::out(format!(
        "{} {} ({} channel{partial}) -> {}",
        release.recipe, release.tag, release.channel, release.destination
    ));
    let row = |label: &str, text: &dyn std::fmt::Display| ui::out(format!("  {label:<13}{text}"));
    row("source", &format!("{} {} from {}", source.version(), source.commit.short(), source.from));
    source.patches.iter().for_each(|patch| row("patch", &patch.name));
    release.unresolved.iter().for_each(|pin| row("unresolved", pin));
    release.known_defects.iter().for_each(|defect| row("known defect", defect));
    for job in &release.jobs {
        row("job", &job.id);
        job.resources.runner.iter().for_each(|runner| row("  runner", runner));
        job.assets().for_each(|asset| row("  asset", &asset.name));
        let of_package = job.deb.iter().flat_map(|package| &package.symbols);
        job.archive.symbols.iter().chain(of_package).for_each(|name| row("  symbols", name));
        job.archive.tests.iter().for_each(|name| row("  tests", name));
    }
}
