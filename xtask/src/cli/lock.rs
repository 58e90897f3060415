use super::options::Pins;
use crate::formats::plan::Request;
use crate::formats::types::UpstreamTag;
use crate::lock;
use crate::lock::Expected;
use crate::stages::toolchain::host;
use crate::sys::cache::Cache;
use crate::sys::error::{Error, Result};
use crate::sys::files::LockedFolder;
use crate::sys::ui;

/// Keep pins, gitlinks and derived files in step
///
/// With no option, brings the gitlinks and derived files into line with the pins.
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock lock --update whisper=v1.8.4")]
pub struct Args {
    #[command(flatten)]
    pins: Pins,
    /// Change nothing, and fail if anything disagrees
    #[arg(long, conflicts_with_all = ["update", "resolve"])]
    check: bool,
    /// Move a git pin to a tag, or to `latest`; may be repeated
    #[arg(long, value_name = "PIN=TAG", value_parser = pin_and_tag)]
    update: Vec<(String, Option<UpstreamTag>)>,
    /// Download what has no digest yet, and record its digest
    #[arg(long, conflicts_with = "update")]
    resolve: bool,
    /// With --resolve: only what these recipes need
    #[arg(value_name = "RECIPE", requires = "resolve")]
    names: Vec<String>,
    /// With --resolve: what a release for this GPU needs; may be repeated
    #[arg(long = "gpu", value_name = "G", requires = "resolve")]
    gpus: Vec<String>,
}

fn pin_and_tag(text: &str) -> Result<(String, Option<UpstreamTag>), String> {
    let (pin, tag) = text.split_once('=').ok_or("write it as PIN=TAG, such as whisper=v1.8.4")?;
    Ok((pin.to_owned(), (tag != "latest").then(|| tag.parse()).transpose()?))
}

impl Args {
    pub fn run(self) -> Result<()> {
        let recipes = self.pins.recipes.folder()?;
        // Two runs would each write back the pins as they had read them.
        let is_writing = !self.check && recipes.checkout().is_some();
        let _lock = is_writing.then(|| LockedFolder::open(&recipes.path(""))).transpose()?;
        if self.resolve {
            let pins = recipes.pin_set(&self.pins.name)?;
            let request = Request {
                recipes: self.names,
                pins: self.pins.name,
                gpus: self.gpus,
                ..Request::default()
            };
            return lock::resolve(&recipes, &pins, &request, &Cache::from_env()?);
        }
        host::require(&["git".to_owned()].into(), &recipes.policy()?.packages, false)?;
        for (pin, tag) in &self.update {
            lock::update(&recipes, &recipes.pin_set(&self.pins.name)?, pin, tag.as_ref())?;
            // After each, so that a later failure leaves nothing out of step.
            Expected::from_pins(&recipes)?.write()?;
        }
        let expected = Expected::from_pins(&recipes)?;
        if !self.check {
            expected.write()?;
        }
        let disagreements = expected.disagreements()?;
        if disagreements.is_empty() {
            ui::out("pins, gitlinks and derived files agree");
            return Ok(());
        }
        disagreements.iter().for_each(ui::out);
        Err(Error::fault("the lock is out of step")
            .help("run `lock` to make the rest follow the pins"))
    }
}
