//! Stands between ninja and the HIP compiler, so that device code is compiled once for each ISA.
//!
//! clang's driver runs one job for each ISA, one to bundle their code, and one for the host. This
//! asks it for those jobs and runs them unchanged, but for a compiler's job whose result is in the
//! store. So the object file is the one that the driver would have made.

mod driver;
mod store;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use self::driver::Invocation;
use self::store::StoreEntry;
use crate::formats::types::Sha256;
use crate::gpu::rocm::{DEVICE_CODE_COMPILED, DEVICE_CODE_REUSED};
use crate::sys::{Result, Scratch, files, ui};

/// The hidden subcommand that runs this.
pub const COMMAND: &str = "run-hip-compiler";

#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub store: Utf8PathBuf,
    /// Tells this compiler from any other, wherever it is unpacked.
    pub compiler: String,
    /// The build tree and the SDK. They differ between machines, and prefix maps keep them out of
    /// the code.
    pub places: Vec<Utf8PathBuf>,
    /// Sources that have no device code are compiled through it.
    pub ccache: Option<Utf8PathBuf>,
}

pub fn run(settings: &Utf8Path, mut words: Vec<String>) -> Result<()> {
    let settings: Settings = files::read_json(settings)?;
    if !words.iter().any(|word| word.starts_with("--offload-arch=")) {
        words.splice(..0, settings.ccache.map(Utf8PathBuf::into_string));
        return Invocation(words).run();
    }
    let mut command = Invocation(words);
    // clang would derive this ID from the whole command line, which lists the other ISAs too.
    if !command.0.iter().any(|word| word.starts_with("-cuid=") || word.starts_with("-fuse-cuid")) {
        command.0.push(format!("-cuid={}", Sha256::key(&command.value_of("-o"))));
    }
    let scratch = Scratch::in_temp()?;
    for invocation in command.jobs(scratch.path())? {
        let Some(job) = invocation.compile_job() else {
            invocation.run()?;
            continue;
        };
        let store = StoreEntry::of(&settings, &job, scratch.path())?;
        let was_stored = store.fetch(job.output)?;
        if !was_stored {
            invocation.run()?;
            store.keep(job.output)?;
        }
        if let Some(isa) = job.isa {
            ui::out(format!(
                "{}{isa}",
                if was_stored { DEVICE_CODE_REUSED } else { DEVICE_CODE_COMPILED }
            ));
        }
    }
    Ok(())
}
