use serde_json::json;

use super::options::{Comparison, Json, Selection, Signing};
use crate::delivery::{apt, gate, publish};
use crate::formats::plan::{Plan, Request};
use crate::formats::types::{Destination, Place};
use crate::pipeline::needs;
use crate::sys::{Result, ui};

/// Check the pins, the keys and the stores before any build, and say what is still to be built
///
/// To prove its credentials, it creates a draft in each store, and deletes it.
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock preflight llama-rocm --key key.asc --json")]
pub struct Args {
    #[arg(required = true, value_name = "RECIPE")]
    names: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    /// The store that `publish` will be given [default: the recipe's]
    #[arg(long, value_name = "STORE")]
    to: Option<Destination>,
    /// The store that `apt --out` will be given
    #[arg(long, value_name = "STORE", requires = "keys")]
    apt: Option<Destination>,
    #[command(flatten)]
    comparison: Comparison,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    _json: Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let request = Request { recipes: self.names, destination: self.to, ..Request::default() };
        let plan = self.selection.plan_as(request)?.plan;
        needs::require_resolved(&plan)?;
        let keys = self.signing.keys()?;
        let (mut rows, mut to_build) = (Vec::new(), Vec::new());
        for release in plan.releases {
            let (recipe, tag) = (&release.recipe, &release.tag);
            let to = release.destination.with_known_owner();
            let state = publish::preflight::check(&release, !keys.is_empty())?;
            let mut row =
                state.as_ref().map_or_else(|| json!({ "state": "new" }), |state| json!(state));
            (row["recipe"], row["tag"], row["to"]) = (json!(recipe), json!(tag), json!(to));
            rows.push(row);
            if let Some(state) = state {
                ui::out(format!("{recipe} {tag} is in its store already ({state})"));
                continue;
            }
            self.comparison.previous(&release)?;
            if let Some(destination) =
                self.apt.as_ref().filter(|_| release.packages().next().is_some())
            {
                let repository = apt::Repository::open(&Place::Store(destination.clone()), false)?;
                gate::require_fit_plan(&release, destination)
                    .and_then(|()| repository.check(recipe, &release.channel, &keys))
                    .map_err(|error| error.within(destination))?;
            }
            ui::out(format!("{recipe} {tag} is to be built"));
            to_build.push(release);
        }
        let plan = Plan { releases: to_build, ..plan };
        ui::json(
            &json!({ "releases": rows, "matrix": plan.matrix(), "device_matrix": plan.device_matrix(), "host_matrix": plan.host_matrix() }),
        );
        Ok(())
    }
}
