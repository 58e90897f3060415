//! Stands between ninja and the HIP compiler, so that device code is compiled once for each ISA.
//!
//! clang's driver runs one job for each ISA, one to bundle their code, and one for the host. This
//! asks it for those jobs and runs them unchanged, but for a device job whose result is in the
//! store. So the object file is the one that the driver would have made.

mod driver;
mod store;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use self::driver::Step;
use self::store::Store;
use crate::error::Result;
use crate::files::{self, Scratch};
use crate::types::Sha256;
use crate::ui;

/// The hidden subcommand that runs this.
pub const COMMAND: &str = "run-hip-compiler";
/// How its lines in the build log start.
pub const COMPILED: &str = "crossdock: compiled device code for ";
pub const REUSED: &str = "crossdock: reused device code for ";

#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub store: Utf8PathBuf,
    /// Tells this compiler from any other, wherever it is unpacked.
    pub compiler: String,
    /// The build tree and the SDK. They differ between machines, and prefix maps keep them out of
    /// the code.
    pub places: Vec<Utf8PathBuf>,
    /// For sources that have no device code.
    pub ccache: Option<Utf8PathBuf>,
}

pub fn run(settings: &Utf8Path, mut words: Vec<String>) -> Result<()> {
    let settings: Settings = files::read_json(settings)?;
    if !words.iter().any(|word| word.starts_with("--offload-arch=")) {
        words.splice(..0, settings.ccache.map(Utf8PathBuf::into_string));
        return Step(words).run();
    }
    let mut command = Step(words);
    // clang would derive this ID from the whole command line, which lists the other ISAs too.
    if !command.0.iter().any(|word| word.starts_with("-cuid=") || word.starts_with("-fuse-cuid")) {
        command.0.push(format!("-cuid={}", Sha256::key(&command.value_of("-o"))));
    }
    let scratch = Scratch::in_temp()?;
    for step in command.jobs(scratch.path())? {
        let Some(device) = step.device_job() else {
            step.run()?;
            continue;
        };
        let store = Store::of(&settings, &device, scratch.path())?;
        if store.fetch(device.output)? {
            ui::out(format!("{REUSED}{}", device.isa));
        } else {
            step.run()?;
            store.keep(device.output)?;
            ui::out(format!("{COMPILED}{}", device.isa));
        }
    }
    Ok(())
}
