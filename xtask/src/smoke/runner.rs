//! How a program of the bundle is started: natively or under qemu, and with no environment.

use std::fmt;

use camino::Utf8Path;

use crate::error::{Error, Result};
use crate::exec::{self, Command, Environment};
use crate::recipe::is_native;
use crate::types::Arch;

pub struct Runner<'a> {
    pub arch: Arch,
    pub cpu: &'a str,
    pub sysroot: Option<&'a Utf8Path>,
    pub programs: &'a Utf8Path,
    /// The working folder. It is not the bundle's, since ggml looks for plug-ins there too.
    pub work: &'a Utf8Path,
}

pub fn emulator(arch: Arch) -> String {
    format!("qemu-{}", arch.cpu())
}

impl Runner<'_> {
    /// Why nothing can run this way, if that is so.
    pub fn obstacle(&self) -> Option<&'static str> {
        (is_native(self.cpu) && !self.arch.is_host())
            .then_some("this machine has another architecture")
    }

    pub fn command(&self, program: &str) -> Result<Command> {
        let program = self.programs.join(program);
        let command = if is_native(self.cpu) {
            Command::new(program)
        } else {
            let name = emulator(self.arch);
            let qemu = exec::find(&name).ok_or_else(|| {
                Error::cannot_run(format!("{name} is not on PATH")).help("run `doctor`")
            })?;
            // Without a sysroot, the libraries are those of Debian's cross compiler.
            let libraries = self
                .sysroot
                .map_or_else(|| format!("/usr/{}", self.arch.gnu_triple()), Utf8Path::to_string);
            Command::new(qemu).args(["-cpu", self.cpu, "-L", &libraries]).arg(program)
        };
        // Binding every symbol at the start finds one that this work would never call.
        Ok(command
            .only_env(Environment::new())
            .env("HOME", self.work)
            .env("LD_BIND_NOW", 1)
            .folder(self.work))
    }
}

impl fmt::Display for Runner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if is_native(self.cpu) {
            f.write_str(self.cpu)
        } else {
            write!(f, "{} -cpu {}", emulator(self.arch), self.cpu)
        }
    }
}
