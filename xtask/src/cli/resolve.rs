use super::options::{Json, Pins};
use crate::delivery::client::wanted;
use crate::formats::plan::Request;
use crate::formats::types::{Name, Os, Version};
use crate::stages::plan;
use crate::sys::{Result, ui};

/// Show which tag and asset serve a GPU
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock resolve llama-rocm --gpu gfx1201")]
pub struct Args {
    recipe: String,
    /// A family, an ISA, a board, or `auto` for this machine's
    #[arg(long, value_name = "G")]
    gpu: String,
    /// The release's tag [default: the pin's]
    #[arg(long)]
    tag: Option<Name>,
    #[arg(long, ignore_case = true, default_value_t = crate::sys::platform::OS)]
    os: Os,
    /// The ROCm version, where the name has one [default: the newest pinned]
    #[arg(long, value_name = "X.Y")]
    rocm: Option<Version>,
    /// For `--gpu auto`: the installed ROCm [default: ROCM_PATH, else the usual places]
    #[arg(long, value_name = "DIR")]
    rocm_path: Option<camino::Utf8PathBuf>,
    #[command(flatten)]
    pins: Pins,
    #[command(flatten)]
    _json: Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let recipes = self.pins.recipes.folder()?;
        let request = Request {
            pins: self.pins.name,
            os: Some(self.os),
            rocm: self.rocm,
            tag: self.tag,
            ..Request::default()
        };
        let policy = recipes.policy()?;
        let gpu = wanted::named_gpu(&self.gpu, self.rocm_path.as_deref(), &policy)?;
        let resolved = plan::resolve(&recipes, &policy, &request, &self.recipe, &gpu)?;
        ui::json(&resolved);
        ui::out(format!(
            "target  {}\ntag     {}\nasset   {}",
            resolved.target, resolved.tag, resolved.asset
        ));
        Ok(())
    }
}
