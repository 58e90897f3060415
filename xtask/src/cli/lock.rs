use super::options::Pins;
use crate::formats::plan::Request;

use crate::lock;
use crate::lock::{Expected, Update};
use crate::stages::toolchain::host;
use crate::sys::files::LockedFolder;
use crate::sys::{Cache, Error, Result, ui};

/// Move pins to other tags, and record their digests
///
/// With no option, updates the git submodules to match the pins.
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock lock --update whisper=v1.8.4")]
pub struct Args {
    #[command(flatten)]
    pins: Pins,
    /// Change nothing, and fail if anything disagrees
    #[arg(long, conflicts_with_all = ["update", "follow", "resolve"])]
    check: bool,
    /// Move a git pin to a tag, `latest`, `branch:NAME` or `commit:SHA`; or an SDK to a version,
    /// `latest` or `nightly`. May be repeated
    #[arg(long, value_name = "PIN=TAG")]
    update: Vec<Update>,
    /// Move each pin that follows a branch or an index to where that now stands
    #[arg(long)]
    follow: bool,
    /// Download what has no digest yet, and record its digest
    #[arg(long)]
    resolve: bool,
    /// With --resolve: only what these recipes need
    #[arg(value_name = "RECIPE", requires = "resolve")]
    names: Vec<String>,
    /// With --resolve: what a release for this GPU needs; may be repeated
    #[arg(long = "gpu", value_name = "G", requires = "resolve")]
    gpus: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut recipes = self.pins.recipes.folder()?;
        // Two runs would each write back the pins as they had read them.
        let is_writing = !self.check && recipes.checkout().is_some();
        let _lock = is_writing.then(|| LockedFolder::open(&recipes.path(""))).transpose()?;
        let only_resolves = self.resolve && self.update.is_empty() && !self.follow;
        if !only_resolves {
            host::require(&["git".to_owned()].into(), &recipes.policy()?.packages, false)?;
            lock::checkout(&recipes)?;
        }
        let mut updates = self.update;
        if self.follow {
            updates.splice(..0, lock::followed(&recipes.pin_set(&self.pins.name)?)?);
        }
        if !updates.is_empty() {
            lock::update(&mut recipes, &self.pins.name, &updates, &Cache::from_env()?)?;
        }
        if self.resolve {
            let request = Request {
                recipes: self.names,
                pins: self.pins.name,
                gpus: self.gpus,
                ..Request::default()
            };
            // A moved pin and its gitlink are saved together at the end, or not at all.
            let save = |recipes: &_| if only_resolves { lock::save(recipes) } else { Ok(()) };
            lock::resolve(&mut recipes, &request, &Cache::from_env()?, save)?;
        }
        if only_resolves {
            return lock::save(&recipes);
        }
        let expected = Expected::from_pins(&recipes)?;
        if !self.check {
            expected.write(&recipes)?;
        }
        let disagreements = expected.disagreements()?;
        if disagreements.is_empty() {
            ui::out("the pins and the submodules agree");
            return Ok(());
        }
        disagreements.iter().for_each(ui::out);
        Err(Error::fault("some files are out of date with the pins").help("run `crossdock lock`"))
    }
}
