//! How a program of the bundle is started: natively, in a bare root, under qemu or Wine, or on the
//! GPU.

use std::fmt;

use camino::{Utf8Path, Utf8PathBuf};

use super::TestHost;
use crate::formats::recipe::{Stub, is_native};
use crate::formats::types::{Arch, Os};
use crate::sys::exec::{self, Environment};
use crate::sys::{Command, Result, platform};
use crate::vendor;
use crate::vendor::simulator::DeviceEnvironment;

/// The folder of the scratch that holds stub libraries.
pub const STUBS: &str = "stubs";

pub struct Runner<'a> {
    pub os: Os,
    pub arch: Arch,
    /// `None` is this machine as it is, with its GPU.
    pub cpu: Option<&'a str>,
    pub host: &'a TestHost,
    pub stubs: &'a [Stub],
    /// The simulated GPU, or what hides the real one.
    pub gpu: Option<&'a DeviceEnvironment>,
    /// Holds the two folders below, and is all that a program in a root can see.
    pub scratch: &'a Utf8Path,
    /// What else it may see there.
    pub shared: &'a [Utf8PathBuf],
    pub programs: &'a Utf8Path,
    /// The working folder. It is not the bundle's, since an engine may look for plug-ins there too.
    pub work: &'a Utf8Path,
}

pub fn emulator(arch: Arch) -> String {
    format!("qemu-{}", arch.cpu())
}

impl Runner<'_> {
    /// Why nothing can run this way, if that is so.
    pub fn skip_reason(&self) -> Option<&'static str> {
        if self.os != platform::OS && self.host.wine.is_none() {
            return Some("this machine has another system");
        }
        (self.cpu.is_none_or(is_native) && !self.arch.is_host())
            .then_some("this machine has another architecture")
    }

    pub fn command(&self, program: &str) -> Result<Command> {
        let program = self.programs.join(self.os.program(program));
        let mut environment = Environment::from([("HOME".to_owned(), self.work.to_string())]);
        if self.cpu.is_none() {
            environment.extend(device_variables());
        }
        let for_gpu = self.gpu.iter().flat_map(|gpu| &gpu.variables);
        environment.extend(for_gpu.map(|(name, value)| (name.to_string(), value.clone())));
        // qemu and bubblewrap must pass the loader's variables on, and not obey them.
        let for_loader = self.loader_variables();
        let command = match (self.cpu, &self.host.root, &self.host.wine) {
            (Some(cpu), ..) if !is_native(cpu) => self.under_qemu(cpu, &for_loader)?.arg(program),
            (Some(_), Some(root), _) => self.in_root(root, &for_loader)?.arg(program),
            (Some(_), None, Some(wine)) => {
                environment.extend(wine.environment(self.work).into_iter().chain(for_loader));
                Command::new(&wine.program).arg(program)
            }
            _ => {
                environment.extend(for_loader);
                Command::new(program)
            }
        };
        Ok(command.only_env(environment).folder(self.work))
    }

    fn loader_variables(&self) -> Environment {
        // Binding every symbol at the start finds one that this work would never call.
        let mut variables = vec![("LD_BIND_NOW", "1".to_owned())];
        variables.extend(
            self.gpu.and_then(|gpu| gpu.preload).map(|name| ("LD_PRELOAD", name.to_owned())),
        );
        let stubs = self.stubs.first().map(|_| self.scratch.join(STUBS));
        let for_gpu = self.gpu.iter().flat_map(|gpu| &gpu.library_path);
        let folders = self.host.library_path.iter().chain(&stubs).chain(for_gpu);
        let (name, drive, separator) = match (self.os, &self.host.wine) {
            (Os::Linux, _) => ("LD_LIBRARY_PATH", "", ":"),
            (Os::Windows, None) => ("PATH", "", ";"),
            (Os::Windows, Some(_)) => ("WINEPATH", "Z:", ";"),
        };
        let folders = Vec::from_iter(folders.map(|folder| format!("{drive}{folder}")));
        variables.extend((!folders.is_empty()).then(|| (name, folders.join(separator))));
        variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }

    fn under_qemu(&self, cpu: &str, variables: &Environment) -> Result<Command> {
        let qemu = exec::require(&emulator(self.arch))?;
        // Without a root, the libraries are those of Debian's cross compiler.
        let root = self.host.root.as_ref().or(self.host.sysroot.as_ref());
        let libraries =
            root.map_or_else(|| format!("/usr/{}", self.arch.gnu_triple()), ToString::to_string);
        let variables =
            variables.iter().flat_map(|(name, value)| ["-E".to_owned(), format!("{name}={value}")]);
        Ok(Command::new(qemu).args(["-cpu", cpu, "-L", &libraries]).args(variables))
    }

    fn in_root(&self, root: &Utf8Path, variables: &Environment) -> Result<Command> {
        let folders = self
            .shared
            .iter()
            .chain(&self.host.library_path)
            .map(|folder| &**folder)
            .chain([self.scratch]);
        let shared = Vec::from_iter(folders.map(|folder| (folder, folder)));
        let variables = variables.iter().map(|(name, value)| format!("{name}={value}"));
        Command::new("/usr/bin/env").args(variables).inside(root, &shared)
    }
}

/// The only variables of the caller's that a test sees, and only on a real GPU.
fn device_variables() -> Vec<(String, String)> {
    let of_stacks = vendor::STACKS.iter().flat_map(|stack| stack.variable_prefixes()).copied();
    variables_starting(&Vec::from_iter(of_stacks.chain(["GGML_", "LD_LIBRARY_PATH"])))
}

/// Those with which a user sets an engine's options.
pub fn engine_variables() -> Vec<(String, String)> {
    variables_starting(&vendor::ggml::VARIABLE_PREFIXES)
}

fn variables_starting(prefixes: &[&str]) -> Vec<(String, String)> {
    let all = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    all.filter(|(name, _)| prefixes.iter().any(|start| name.starts_with(start))).collect()
}

impl fmt::Display for Runner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cpu {
            None => f.write_str("on the device"),
            Some(cpu) if !is_native(cpu) => write!(f, "{} -cpu {cpu}", emulator(self.arch)),
            Some(_) if self.host.root.is_some() => f.write_str("native, in a bare Debian root"),
            Some(_) if self.host.wine.is_some() => f.write_str("Wine"),
            Some(cpu) => f.write_str(cpu),
        }?;
        self.stubs.iter().try_for_each(|stub| write!(f, ", with a stub {}", stub.library))
    }
}
