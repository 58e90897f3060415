use camino::Utf8PathBuf;
use serde_json::json;

use super::options::{Json, Recipes};
use crate::delivery::client::{self, Receipt, Wanted, wanted};
use crate::formats::manifest::Severity;
use crate::sys::{Result, fault, platform, ui};

/// Say why an install will not use this machine's GPU, and what to do
///
/// Run it as the user, and in the environment, that the engine runs in. Exits with 1 if it finds an error.
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock diagnose ~/llama")]
pub struct Args {
    #[arg(value_name = "DIR")]
    folder: Utf8PathBuf,
    /// The installed ROCm [default: ROCM_PATH, else the usual places]
    #[arg(long, value_name = "DIR")]
    rocm_path: Option<Utf8PathBuf>,
    #[command(flatten)]
    recipes: Recipes,
    #[command(flatten)]
    _json: Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (policy, receipt) =
            (&self.recipes.folder()?.policy()?, Receipt::require(&self.folder)?);
        let rocm_path = self.rocm_path.as_deref();
        let wanted = Wanted {
            policy,
            gpu: wanted::detect_gpu(rocm_path, policy),
            os: platform::OS,
            rocm: None,
            rocm_path,
            tag: None,
            prerelease: false,
            is_for_other_machine: false,
        };
        let findings = client::diagnose(&self.folder, &receipt, &wanted);
        let Receipt { recipe, tag, .. } = &receipt;
        ui::json(&json!({ "recipe": recipe, "tag": tag, "gpu": wanted.gpu, "findings": findings }));
        findings.iter().for_each(ui::out);
        if findings.iter().any(|finding| finding.severity == Severity::Error) {
            return Err(fault!("{recipe} {tag} will not use a GPU on this machine"));
        }
        let gpu = wanted.gpu.unwrap_or_default();
        ui::out(format!("nothing was found that keeps {recipe} {tag} from this machine's {gpu}"));
        Ok(())
    }
}
