use camino::Utf8PathBuf;

use super::options::{Planned, Selection};
use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::pipeline::{Pipeline, needs};
use crate::toolchain::host;

/// Compile only a ROCm recipe's device code, for `release --device-code` to use
///
/// Run it for each ISA on a machine of its own, and copy the folders into one.
#[derive(clap::Args)]
#[command(
    after_help = "Example: crossdock compile llama-rocm --gpu gfx1201 --device-code device-code"
)]
pub struct Args {
    recipe: String,
    #[command(flatten)]
    selection: Selection,
    /// Where the code goes [default: the cache]
    #[arg(long, value_name = "DIR")]
    device_code: Option<Utf8PathBuf>,
    /// Install missing tools with apt, through sudo unless you are root
    #[arg(long)]
    install_tools: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let Planned { recipes, policy, plan } = self.selection.plan(vec![self.recipe.clone()])?;
        if plan.jobs().any(|(_, job)| job.device_targets.is_empty()) {
            return Err(Error::cannot_run(format!("{} has no `rocm.device-targets`", self.recipe))
                .help("run `release`, or name the CMake targets that hold its HIP sources"));
        }
        needs::require_resolved(&plan)?;
        host::require(&needs::tools(&plan), &policy.packages, self.install_tools)?;
        let pipeline = Pipeline {
            recipes: &recipes,
            policy: &policy,
            key: None,
            cache: &Cache::from_env()?,
            rocm_path: self.selection.rocm_path.as_deref(),
            device_code: self.device_code.as_deref(),
        };
        plan.jobs().try_for_each(|(release, job)| pipeline.compile_device_code(release, job))
    }
}
