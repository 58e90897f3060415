use camino::Utf8PathBuf;
use serde_json::json;

use super::options::{Json, Machine};
use crate::delivery::client::{self, Receipt, State};
use crate::formats::types::Destination;
use crate::sys::{Result, fault, retry, ui};

/// Say whether an install is current, has an update available, or requires one
///
/// Exits with 1 if an update is required, or nothing is installed, and with 2 if the store cannot be read.
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock status ~/llama")]
pub struct Args {
    #[arg(value_name = "DIR")]
    folder: Utf8PathBuf,
    /// Where to look for updates [default: where it came from]
    #[arg(long, value_name = "SOURCE")]
    from: Option<Destination>,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    _json: Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        retry::make_interactive();
        let (policy, receipt) =
            (self.machine.recipes.folder()?.policy()?, Receipt::read(&self.folder)?);
        let mut wanted = self.machine.wanted(&policy)?;
        let (state, reason) = match &receipt {
            None => (State::NotInstalled, format!("{} has no {}", self.folder, Receipt::FILE)),
            Some(receipt) => {
                // An install may be made for another machine, and then this one shows nothing.
                if wanted.gpu.is_none() {
                    wanted.gpu.clone_from(&receipt.gpu);
                    wanted.is_for_other_machine |= receipt.other_machine;
                }
                if receipt.asset.needs_rocm && wanted.system_rocm().is_err() {
                    ui::warn("no installed ROCm was found, and this build needs one");
                    wanted.rocm.clone_from(&receipt.asset.rocm);
                }
                let from = self.from.as_ref().unwrap_or(&receipt.from);
                client::status(&self.folder, receipt, &wanted, from)?
            }
        };
        let [recipe, tag, target] = receipt
            .as_ref()
            .map_or([None; 3], |each| [&each.recipe, &each.tag, &each.asset.target].map(Some));
        ui::json(
            &json!({ "state": state, "reason": reason, "recipe": recipe, "tag": tag, "target": target }),
        );
        let what =
            [recipe, tag].into_iter().flatten().map(|name| format!("{name} ")).collect::<String>();
        ui::out(format!("{what}{state}: {reason}"));
        match state {
            State::Installed | State::UpdateAvailable => Ok(()),
            _ => Err(fault!("{} does not hold what this machine needs", self.folder)
                .help("run `install`")),
        }
    }
}
