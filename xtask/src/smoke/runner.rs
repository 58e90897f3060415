//! How a program of the bundle is started: natively, in a bare root, under qemu or Wine, or on the GPU.

use std::fmt;

use camino::Utf8Path;

use super::Surroundings;
use crate::error::{Error, Result};
use crate::exec::{self, Command, Environment};
use crate::platform;
use crate::recipe::{Stub, is_native};
use crate::types::{Arch, Os};
use crate::vendor::Attachment;

/// The only variables of the caller's that a program sees, and only on a device.
const DEVICE_VARIABLES: [&str; 6] = ["HSA_", "HIP_", "ROCR_", "GGML_", "OCL_", "LD_LIBRARY_PATH"];

/// The folder of the scratch that holds stub libraries.
pub const STUBS: &str = "stubs";

pub struct Runner<'a> {
    pub os: Os,
    pub arch: Arch,
    /// `None` is this machine as it is, with its GPU.
    pub cpu: Option<&'a str>,
    pub around: &'a Surroundings,
    pub stubs: &'a [Stub],
    /// The simulated GPU, if there is one.
    pub gpu: Option<&'a Attachment>,
    /// Holds the two folders below, and is all that a program in a root can see.
    pub scratch: &'a Utf8Path,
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
        if self.os != platform::OS && self.around.wine.is_none() {
            return Some("this machine has another system");
        }
        (self.cpu.is_none_or(is_native) && !self.arch.is_host())
            .then_some("this machine has another architecture")
    }

    pub fn command(&self, program: &str) -> Result<Command> {
        let (program, around) = (self.programs.join(self.os.program(program)), self.around);
        let mut environment = Environment::from([("HOME".to_owned(), self.work.to_string())]);
        // Binding every symbol at the start finds one that this work would never call.
        let mut for_loader = vec![("LD_BIND_NOW", "1".to_owned())];
        let stubs = self.stubs.first().map(|_| self.scratch.join(STUBS));
        let mut folders: Vec<&str> =
            around.library_path.iter().chain(&stubs).map(|folder| folder.as_str()).collect();
        if let Some(Attachment { variables, library_path, preload }) = self.gpu {
            environment
                .extend(variables.iter().map(|(name, value)| (name.to_string(), value.clone())));
            folders.extend(library_path.iter().map(|folder| folder.as_str()));
            for_loader.extend(preload.map(|name| ("LD_PRELOAD", name.to_owned())));
        }
        if !folders.is_empty() {
            for_loader.push(match (self.os, &around.wine) {
                (Os::Linux, _) => ("LD_LIBRARY_PATH", folders.join(":")),
                (Os::Windows, None) => ("PATH", folders.join(";")),
                (Os::Windows, Some(_)) => (
                    "WINEPATH",
                    Vec::from_iter(folders.iter().map(|folder| format!("Z:{folder}"))).join(";"),
                ),
            });
        }
        let command = match self.cpu {
            Some(cpu) if !is_native(cpu) => {
                let name = emulator(self.arch);
                let qemu = exec::find(&name).ok_or_else(|| {
                    Error::cannot_run(format!("{name} is not on PATH")).help("run `doctor`")
                })?;
                // Without a root, the libraries are those of Debian's cross compiler.
                let root = around.root.as_ref().or(around.sysroot.as_ref());
                let libraries = root.map_or_else(
                    || format!("/usr/{}", self.arch.gnu_triple()),
                    ToString::to_string,
                );
                let variables = for_loader
                    .drain(..)
                    .flat_map(|(name, value)| ["-E".to_owned(), format!("{name}={value}")]);
                Command::new(qemu)
                    .args(["-cpu", cpu, "-L", &libraries])
                    .args(variables)
                    .arg(program)
            }
            Some(_) if around.root.is_some() => {
                let folders =
                    around.library_path.iter().map(|folder| &**folder).chain([self.scratch]);
                let shared: Vec<_> = folders.map(|folder| (folder, folder)).collect();
                let variables = for_loader.drain(..).map(|(name, value)| format!("{name}={value}"));
                let command = Command::new("/usr/bin/env").args(variables).arg(program);
                around
                    .root
                    .iter()
                    .try_fold(command, |command, root| command.inside(root, &shared))?
            }
            Some(_) => match &around.wine {
                Some(wine) => {
                    environment.extend(wine.environment(self.work));
                    Command::new(&wine.program).arg(program)
                }
                None => Command::new(program),
            },
            None => {
                let own = std::env::vars_os().filter_map(|(name, value)| {
                    Some((name.into_string().ok()?, value.into_string().ok()?))
                });
                environment.extend(own.filter(|(name, _)| {
                    DEVICE_VARIABLES.iter().any(|start| name.starts_with(start))
                }));
                Command::new(program)
            }
        };
        environment.extend(for_loader.into_iter().map(|(name, value)| (name.to_owned(), value)));
        Ok(command.only_env(environment).folder(self.work))
    }
}

impl fmt::Display for Runner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cpu {
            None => f.write_str("on the device"),
            Some(cpu) if !is_native(cpu) => write!(f, "{} -cpu {cpu}", emulator(self.arch)),
            Some(_) if self.around.root.is_some() => f.write_str("native, in a bare Debian root"),
            Some(_) if self.around.wine.is_some() => f.write_str("Wine"),
            Some(cpu) => f.write_str(cpu),
        }?;
        self.stubs.iter().try_for_each(|stub| write!(f, ", with a stub {}", stub.library))
    }
}
