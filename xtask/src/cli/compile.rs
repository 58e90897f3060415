use camino::Utf8PathBuf;

use super::options::{Planned, Selection, Tools};
use crate::delivery::consumers;
use crate::pipeline::Pipeline;
use crate::sys::cache::CacheDir;
use crate::sys::openpgp::Keys;
use crate::sys::{Result, Scratch, cannot_run};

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
    /// Compile the code that all families share, into ccache, in place of the device code
    #[arg(long, conflicts_with = "device_code")]
    host: bool,
    #[command(flatten)]
    tools: Tools,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let Planned { recipes, policy, plan } = self.selection.plan(vec![self.recipe.clone()])?;
        if plan.jobs().any(|(_, job)| job.build.device_targets.is_empty()) {
            return Err(cannot_run!("{} has no `rocm.device-targets`", self.recipe)
                .help("run `release`, or name the CMake targets that hold its HIP sources"));
        }
        let cache = self.tools.prepare(&plan, &policy)?;
        let device_code = self.device_code.unwrap_or_else(|| cache.dir(CacheDir::DeviceCode));
        // In a tree that is up to date, ninja would start no compiler, and the folder would stay empty.
        let work = Scratch::new_in(cache.root())?;
        let no_keys = Keys::default();
        let pipeline = Pipeline {
            recipes: &recipes,
            policy: &policy,
            sealer: consumers::sealer(&no_keys),
            cache: &cache.working_in(work.path().to_owned())?,
            rocm_path: self.selection.rocm_path.as_deref(),
            device_code: Some(&device_code),
        };
        plan.jobs().try_for_each(|(release, job)| pipeline.compile(release, job, self.host))
    }
}
