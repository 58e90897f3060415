//! The commands that write to the folder of recipes: `init` and `lock`.

use camino::{Utf8Path, Utf8PathBuf};

use super::options::Pins;
use crate::context::Context;
use crate::formats::plan::Request;
use crate::formats::recipe::Folder;
use crate::formats::types::Destination;
use crate::lock::{self, Expected, Update};
use crate::stages::toolchain::host;
use crate::sys::files::{self, LockedFolder};
use crate::sys::{Error, Result, cannot_run, ui};

const WORKFLOW: &str = ".github/workflows/release.yml";
/// The repository that released this binary. `scripts/build-tool` sets the variable.
const OWN_REPOSITORY: Option<&str> = option_env!("CROSSDOCK_REPOSITORY");
const PLACEHOLDER: &str = "OWNER/crossdock";

/// Start a folder of recipes: a copy of the built-in ones, or only your changes to them
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock init --overlay --workflow")]
pub struct InitArgs {
    /// The folder to write. Other commands read ./recipes, unless they are given --recipes
    #[arg(value_name = "DIR", default_value = "recipes")]
    folder: Utf8PathBuf,
    /// Write only two small files for your own settings. All other files then come from the tool,
    /// so a new version brings its fixes with no merge
    #[arg(long)]
    overlay: bool,
    /// Also write a GitHub workflow beside DIR. Existing recipes are left unchanged
    #[arg(long)]
    workflow: bool,
    /// The repository that the workflow downloads Crossdock from [default: the one that released
    /// this binary]
    #[arg(long, value_name = "OWNER/REPO", requires = "workflow", value_parser = parse_repository)]
    tool_repository: Option<String>,
}

fn parse_repository(text: &str) -> Result<String, &'static str> {
    match format!("github:{text}").parse() {
        Ok(Destination::GitHub { owner: Some(_), .. }) => Ok(text.to_owned()),
        _ => Err("write it as OWNER/REPO"),
    }
}

impl InitArgs {
    pub fn run(self) -> Result<()> {
        // The workflow is checked first, so that a refusal leaves nothing behind.
        let workflow = if self.workflow { Some(self.workflow_file()?) } else { None };
        let keeps_recipes = self.workflow && self.folder.join("pins").is_dir();
        if !keeps_recipes {
            let write = if self.overlay { Folder::write_overlay } else { Folder::write_copy };
            write(&self.folder)?;
        }
        ui::out(&self.folder);
        if let Some((path, text)) = workflow {
            files::write(&path, text)?;
            ui::out(path);
        }
        Ok(())
    }

    /// The path and text of the workflow.
    fn workflow_file(&self) -> Result<(Utf8PathBuf, String)> {
        if self.folder.file_name() != Some("recipes") {
            return Err(cannot_run!(
                "the workflow reads the folder `recipes`, not {}",
                self.folder
            )
            .help("run `init --workflow` at the top of the repository, with no DIR"));
        }
        let own_repository = OWN_REPOSITORY.filter(|name| !name.is_empty());
        let repository = self.tool_repository.as_deref().or(own_repository).unwrap_or(PLACEHOLDER);
        let text = include_str!("workflow.yml")
            .replace(PLACEHOLDER, repository)
            .replace("VERSION", env!("CARGO_PKG_VERSION"));
        let path = self.folder.parent().unwrap_or(Utf8Path::new("")).join(WORKFLOW);
        if path.exists() && files::read_text(&path)? != text {
            return Err(cannot_run!("{path} already exists, and is another workflow")
                .help("rename or remove it"));
        }
        if repository == PLACEHOLDER {
            ui::warn(format!(
                "in {path}, replace {PLACEHOLDER} with the repository that releases crossdock"
            ));
        }
        Ok((path, text))
    }
}

/// Update pins and record their digests
///
/// With no option, this checks that every pin set can be planned, and updates any git submodules
/// that `--submodules` has added.
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock lock --update whisper=v1.8.4")]
pub struct LockArgs {
    #[command(flatten)]
    pins: Pins,
    /// Change nothing, and fail if a submodule or a wheel lock does not match the pins
    #[arg(long, conflicts_with_all = ["update", "follow", "resolve"])]
    check: bool,
    /// From now on, record the commit of each git pin as a git submodule in submodules/
    #[arg(long, conflicts_with = "check")]
    submodules: bool,
    /// Move a git pin to a tag, `latest`, `branch:NAME` or `commit:SHA`, or move an SDK pin to a
    /// version, `latest` or `nightly`; may be repeated. `latest` stays in the pin's series of tags;
    /// `latest:stable` takes the newest `vX.Y.Z`, and `latest:build` the newest `b` tag
    #[arg(long, value_name = "PIN=TAG")]
    update: Vec<Update>,
    /// Move each pin that follows a branch or an SDK index to the newest commit or version
    #[arg(long)]
    follow: bool,
    /// Download each pinned file that has no digest yet, and record its digest
    #[arg(long)]
    resolve: bool,
    /// With --resolve: resolve only what these recipes need
    #[arg(value_name = "RECIPE", requires = "resolve")]
    names: Vec<String>,
    /// With --resolve: resolve what a release for this GPU needs; may be repeated
    #[arg(long = "gpu", value_name = "G", requires = "resolve")]
    gpus: Vec<String>,
}

impl LockArgs {
    pub fn run(self) -> Result<()> {
        let (mut recipes, pins) = self.pins.open()?;
        // Without this lock, two runs would overwrite each other's changes to the pins.
        let _lock = if !self.check && recipes.checkout().is_some() {
            Some(LockedFolder::open(&recipes.path(""))?)
        } else {
            None
        };
        let policy = recipes.policy()?;
        // Digests do not affect the submodules, so resolving them needs no git.
        let only_resolves =
            self.resolve && self.update.is_empty() && !self.follow && !self.submodules;
        let mut checkout = None;
        if !only_resolves {
            host::require(&["git".to_owned()].into(), &policy.packages, false)?;
            checkout = lock::checkout_with_submodules(&recipes, self.submodules)?;
        }
        let mut updates = Vec::new();
        if self.follow {
            updates = lock::followed(&recipes.pin_set(&pins)?)?;
        }
        updates.extend(self.update);

        if self.resolve || !updates.is_empty() {
            let mut context = Context::new(recipes, policy, None)?;
            let request =
                Request { recipes: self.names, pins, gpus: self.gpus, ..Request::default() };
            if !updates.is_empty() {
                lock::update(&mut context, &request, &updates)?;
            }
            if self.resolve {
                // A moved pin must be saved together with its gitlink, at the end.
                let save = |recipes: &_| if only_resolves { lock::save(recipes) } else { Ok(()) };
                lock::resolve(&mut context, &request, save)?;
            }
            recipes = context.recipes;
        }
        if only_resolves {
            return lock::save(&recipes);
        }

        let stale_locks = lock::stale_wheel_locks(&recipes)?;
        let submodules =
            checkout.map(|checkout| Expected::from_pins(&recipes, checkout)).transpose()?;
        let mut disagreements = Vec::new();
        if let Some(expected) = &submodules {
            if !self.check {
                expected.write(&recipes)?;
            }
            disagreements = expected.disagreements()?;
        } else {
            lock::save(&recipes)?;
        }
        disagreements.extend(
            stale_locks.iter().map(|lock| format!("{lock} is stale; `lock --resolve` renews it")),
        );
        if disagreements.is_empty() {
            ui::out(if submodules.is_some() {
                "the pins and the submodules agree"
            } else {
                "the pins are valid"
            });
            return Ok(());
        }
        disagreements.iter().for_each(ui::out);
        Err(Error::fault("some files are out of date with the pins").help("run `crossdock lock`"))
    }
}
