use serde_json::json;

use super::options::{Json, Planned, Selection, Tools};
use crate::formats::types::Size;
use crate::pipeline::needs::{self, Disk};
use crate::stages::toolchain::host;
use crate::sys::{Result, cache, exec, platform, ui};

/// Show which tools and how much disk are missing
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock doctor llama-adreno --pins mirror")]
pub struct Args {
    /// [default: all]
    #[arg(value_name = "RECIPE")]
    names: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    tools: Tools,
    #[command(flatten)]
    _json: Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let is_one_run = !self.names.is_empty();
        let Planned { policy, plan, .. } = self.selection.plan(self.names)?;
        let cache = cache::location()?;
        let required = needs::tools(&plan);
        let verdict = self.tools.require(&required, &policy);

        let tools = required.iter().map(|name| (name.as_str(), true)).chain([("ccache", false)]);
        let tools = tools.map(|(name, required)| {
            (name, required, exec::find(name), host::package_of(name, &policy.packages))
        });
        let jobs = plan.jobs().map(|(_, job)| job);
        // Nobody builds every recipe in one run, so for all of them the largest job is enough.
        let disk = if is_one_run {
            Disk::of(jobs, &cache)
        } else {
            jobs.filter_map(|job| Disk::of([job], &cache)).max_by_key(Disk::total)
        };
        let needed = disk.as_ref().map_or(Size(0), Disk::total);
        let free = Size(platform::free_space(&cache)?);
        let rows = tools.clone().map(|(name, required, path, package)| json!({ "name": name, "required": required, "path": path, "package": package }));
        ui::json(
            &json!({ "tools": rows.collect::<Vec<_>>(), "disk": { "path": cache, "needed": needed, "free": free } }),
        );
        for (name, required, path, package) in tools {
            ui::out(match (path, required) {
                (Some(path), _) => format!("ok        {name:<26}{path}"),
                (None, true) => format!("missing   {name:<26}package {package}"),
                (None, false) => format!("optional  {name:<26}package {package}"),
            });
        }
        let state = if free >= needed { "ok" } else { "missing" };
        ui::out(format!(
            "{state:<10}{:<26}{needed} for the largest job and ROCm, {free} free in {cache}",
            "disk"
        ));
        verdict?;
        disk.map_or(Ok(()), |disk| disk.require(&cache))
    }
}
