//! What the stages know of a ROCm SDK, and what they tell it of a build.

use camino::{Utf8Path, Utf8PathBuf};

use crate::formats::manifest::Tools;
use crate::formats::recipe::Compiler;
use crate::formats::types::{Glob, Isa, Os, Version};
use crate::sys::{Command, Result, files};

/// How a line of the build log starts when device code was compiled for the ISA that ends it.
pub const DEVICE_CODE_COMPILED: &str = "crossdock: compiled device code for ";
/// How it starts when that code came from the store.
pub const DEVICE_CODE_REUSED: &str = "crossdock: reused device code for ";

/// Which SDK it is, and where its files are.
pub struct SdkInfo {
    pub name: &'static str,
    pub version: Version,
    /// What tells it from any other SDK of its version.
    pub identity: Tools,
    /// The system that its libraries are for.
    pub os: Os,
    pub root: Utf8PathBuf,
    /// The Debian root that its programs run in. The other paths here are still this machine's.
    pub debian_root: Option<Utf8PathBuf>,
    /// Where its shared libraries are, in the order of search.
    pub library_folders: Vec<Utf8PathBuf>,
}

pub struct BuildContext<'a> {
    pub tree: &'a Utf8Path,
    pub isas: &'a [Isa],
    pub compiler: Compiler,
    /// Crossdock's own program, as the build sees it.
    pub tool: &'a Utf8Path,
    /// The store of compiled device code.
    pub device_code: &'a Utf8Path,
    pub ccache: Option<&'a Utf8Path>,
    pub debug_symbols: bool,
}

pub struct BuildSettings {
    pub cmake: Vec<(String, String)>,
    /// Environment variables for every build.
    pub variables: Vec<(&'static str, String)>,
    /// More of them, for a wheel's build, which looks for its compiler by itself.
    pub wheel_variables: Vec<(&'static str, String)>,
    /// A folder of programs that a wheel's build must find before those of the bundle.
    pub programs: Utf8PathBuf,
}

impl SdkInfo {
    /// Runs `command` where the SDK's programs work, with each `(outside, inside)` folder writable.
    pub fn enter(&self, command: Command, folders: &[(&Utf8Path, &Utf8Path)]) -> Result<Command> {
        match &self.debian_root {
            Some(root) => command.inside(root, folders),
            None => Ok(command),
        }
    }

    /// The SDK's library with this file name.
    pub fn library(&self, name: &str) -> Option<Utf8PathBuf> {
        self.library_folders.iter().find_map(|folder| files::find(folder, name, self.os))
    }

    /// The names of its libraries that match, in the order of search.
    pub fn libraries(&self, pattern: &Glob) -> Vec<String> {
        let folders = self.library_folders.iter();
        let names = folders.flat_map(|folder| files::list(folder).unwrap_or_default());
        names.filter(|name| pattern.matches(name)).collect()
    }
}
