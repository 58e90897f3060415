//! The C and C++ compilers of a job: GCC for its system, or the SDK's clang over Visual Studio.

use std::collections::BTreeMap;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};

use super::Toolchain;
use crate::formats::notice::Notice;
use crate::formats::recipe::Compiler;
use crate::formats::types::{Arch, Os, Version};
use crate::sys::exec::Environment;
use crate::sys::{Command, Error, Result, cannot_run};

const LIMIT: Duration = Duration::from_secs(60);

/// What vcvars64.bat would set, and the path of its compiler, which names its version.
pub fn visual_studio(arch: Arch) -> Result<(Environment, String)> {
    let target = format!("{}-pc-windows-msvc", arch.cpu());
    let tool = cc::windows_registry::find_tool(&target, "cl.exe").ok_or_else(|| {
        Error::cannot_run("Visual Studio's C++ tools were not found")
            .help("install those of Visual Studio 2022; the SDK's clang takes their headers and libraries")
    })?;
    let text = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
    let variables = tool.get_envs().map(|(name, value)| (text(name).to_uppercase(), text(value)));
    Ok((variables.collect(), text(tool.path().as_os_str())))
}

impl Toolchain {
    /// A program of the GNU toolchain, such as `gcc`.
    pub fn gnu(&self, tool: &str) -> &Utf8Path {
        &self.programs[&self.arch.gnu_tool(self.os, tool)]
    }

    /// The compilers for C and for C++.
    pub fn compilers(&self) -> [Utf8PathBuf; 2] {
        match (&self.rocm, self.compiler) {
            (Some(sdk), Compiler::Sdk) => sdk.compilers(),
            _ => ["gcc", "g++"].map(|name| self.gnu(name).to_owned()),
        }
    }

    /// A C++ build of any size takes symbol versions from the glibc that it is compiled against.
    pub fn require_glibc(&self, job: &str, oldest: &Version) -> Result<()> {
        let macros = Command::new(self.gnu("gcc"))
            .args(self.sysroot.iter().map(|root| format!("--sysroot={root}")))
            .args(["-E", "-dM", "-include", "features.h", "-xc", "/dev/null"]);
        let sysroot = Vec::from_iter(self.sysroot.as_deref().map(|root| (root, root)));
        let macros = self.enter(macros, &sysroot)?.run(LIMIT)?;
        let value = |name| macros.lines().find_map(|line| line.strip_prefix(name));
        let parts = value("#define __GLIBC__ ").zip(value("#define __GLIBC_MINOR__ "));
        match parts.and_then(|(major, minor)| format!("{major}.{minor}").parse::<Version>().ok()) {
            Some(found) if found > *oldest => {
                let remedy = if self.is_in_root() {
                    "Debian has upgraded the glibc of that suite"
                } else {
                    "build on an older system, such as an image of containers/"
                };
                Err(cannot_run!(
                    "{job} must run on glibc {oldest}, but would be compiled against glibc {found}"
                )
                .help(format!("{remedy}; to accept glibc {found}, raise `glibc` in the SDK's pin")))
            }
            _ => Ok(()),
        }
    }

    /// `None` where the linker leaves no symbols in a file.
    pub fn strip(&self) -> Option<&Utf8Path> {
        (self.compiler == Compiler::Gnu).then(|| self.gnu("strip"))
    }

    /// A DLL of mingw-w64's own, such as libstdc++-6.dll, which no Windows has.
    pub fn runtime_library(&self, name: &str) -> Result<Option<Utf8PathBuf>> {
        if (self.os, self.compiler) != (Os::Windows, Compiler::Gnu) {
            return Ok(None);
        }
        let said =
            Command::new(self.gnu("g++")).arg(format!("-print-file-name={name}")).run(LIMIT)?;
        let path = Utf8Path::new(said.trim_end());
        Ok(path.canonicalize_utf8().ok().filter(|_| path.is_absolute()))
    }
}

/// The terms of the Debian packages that these files of this machine are from.
pub fn runtime_licenses<'a>(
    libraries: impl Iterator<Item = &'a Utf8PathBuf>,
) -> Result<Vec<Notice>> {
    let query = |arguments: &[&str]| {
        let said = Command::new("dpkg-query").args(arguments).run(LIMIT);
        said.map_err(|error| {
            error.help("use Debian's mingw-w64, whose packages state its licences")
        })
    };
    let mut licenses = BTreeMap::new();
    for library in libraries {
        let owner = query(&["--search", library.as_str()])?;
        let package = owner.split(':').next().unwrap_or_default().to_owned();
        let version = query(&["--show", "--showformat=${Version}", &package])?.trim().to_owned();
        let license = Notice::of_package("/".into(), package.clone(), Some(version))?;
        licenses.insert(package, license);
    }
    Ok(licenses.into_values().collect())
}
