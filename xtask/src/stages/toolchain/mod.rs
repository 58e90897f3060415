//! The tools, the sysroot and the SDK that a job is built with.
//!
//! Debian's cross compiler reads its own C library headers before the sysroot's. So on a system
//! newer than Debian 12 a build may need a newer glibc, which the audit then refuses.

pub mod conda;
pub mod host;
pub mod python;

use std::collections::BTreeMap;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use itertools::{Itertools, chain};

use crate::formats::debian_root;
use crate::formats::manifest::Tools;
use crate::formats::notice::Notice;
use crate::formats::plan::{BuildPlan, SdkSource};
use crate::formats::recipe::Compiler;
use crate::formats::types::{Arch, Os, Sha256, Version};
use crate::gpu::rocm::{RocmSdk, SdkInfo};
use crate::sys::exec::{self, Environment};
use crate::sys::{Cache, Command, Error, Result, Scratch, cannot_run};

/// The prefix of the sysroot's packages in [`Toolchain::versions`].
const SYSROOT_LABEL: &str = "sysroot";

pub struct Toolchain {
    pub os: Os,
    pub arch: Arch,
    pub compiler: Compiler,
    /// What its compilers need in their environment.
    pub variables: Environment,
    /// Where each program is, as the build sees it.
    pub programs: BTreeMap<String, Utf8PathBuf>,
    pub sysroot: Option<Utf8PathBuf>,
    pub rocm: Option<RocmSdk>,
    pub ccache: Option<Utf8PathBuf>,
    /// The versions of everything that affects the host code.
    pub versions: Tools,
}

/// The programs that a build needs on this machine.
pub fn tools(os: Os, plan: &BuildPlan) -> Vec<String> {
    let sdk = plan.toolchain.rocm.as_ref();
    // An SDK in a Debian root brings its own compilers and build tools.
    let has_own_tools = sdk.is_some_and(|sdk| matches!(sdk.from, SdkSource::Debian(_)));
    let mut tools = if has_own_tools { Vec::new() } else { build_programs(os, plan) };
    if let Some(sdk) = sdk {
        tools.extend(sdk.tools().iter().map(ToString::to_string));
    }
    if let Some(job) = &plan.python {
        tools.extend(python::tools(&job.pin).map(str::to_owned));
    }
    if plan.toolchain.sysroot.is_some() {
        tools.push(debian_root::TOOL.to_owned());
    }
    tools
}

fn build_programs(os: Os, plan: &BuildPlan) -> Vec<String> {
    let mut programs = Vec::new();
    if plan.toolchain.compiler == Compiler::Gnu {
        programs.extend(["gcc", "g++", "strip"].map(|tool| plan.toolchain.arch.gnu_tool(os, tool)));
    }
    // A wheel's build tools come from its lock file.
    if plan.python.is_none() {
        programs.extend(["cmake", "ninja"].map(str::to_owned));
    }
    programs.extend(plan.tools.iter().map(ToString::to_string));
    programs
}

/// Identifies one of a recipe's tools by both its version and its digest. A tool may print no
/// version, and a wrapper script may stay the same while the version behind it changes.
fn identify(program: &Utf8Path) -> Result<String> {
    let digest = format!("sha256:{}", Sha256::of_file(program)?);
    let empty = Scratch::in_temp()?;
    let command = Command::new(program).arg("--version").env("LC_ALL", "C").folder(empty.path());
    let said = command.run(Duration::from_secs(20)).unwrap_or_default();
    // Some tools print the folder that they are installed in, which differs between machines.
    let words = said.lines().next().unwrap_or_default().split_whitespace();
    Ok(words.filter(|word| !word.contains(['/', '\\'])).chain([digest.as_str()]).join(" "))
}

impl Toolchain {
    pub fn prepare(os: Os, plan: &BuildPlan, sdk: Option<RocmSdk>, cache: &Cache) -> Result<Self> {
        let arch = plan.toolchain.arch;
        let compiler = plan.toolchain.compiler;
        let sdk_root = sdk.as_ref().and_then(|sdk| sdk.info().debian_root.clone());
        let find = |name: &str| match &sdk_root {
            Some(root) => {
                let path = format!("usr/bin/{name}");
                root.join(&path).exists().then(|| Utf8Path::new("/").join(path))
            }
            None => exec::find(name),
        };
        let mut programs = BTreeMap::new();
        for name in build_programs(os, plan) {
            let path = find(&name).ok_or_else(|| match sdk_root {
                Some(_) => cannot_run!("{name} is not in the SDK's Debian root")
                    .help("add its package to the pin"),
                None => cannot_run!("{name} is not on PATH").help("run `doctor`"),
            })?;
            programs.insert(name, path);
        }
        let mut toolchain = Self {
            os,
            arch,
            compiler,
            variables: Environment::new(),
            programs,
            sysroot: plan.toolchain.extract_sysroot(cache)?,
            rocm: sdk,
            ccache: find("ccache"),
            versions: Tools::new(),
        };

        let gnu = ["g++", "strip"].map(|tool| arch.gnu_tool(os, tool));
        for name in chain(gnu, ["cmake", "ninja"].map(str::to_owned)) {
            let Some(program) = toolchain.programs.get(&name) else { continue };
            let command = Command::new(program).arg("--version").env("LC_ALL", "C");
            let said = toolchain.enter(command, &[])?.run(Duration::from_secs(60))?;
            toolchain.versions.insert(name, said.lines().next().unwrap_or_default().to_owned());
        }
        // The tools of a Debian root are identified by their package versions instead.
        if sdk_root.is_none() {
            for name in &plan.tools {
                let identity = identify(&toolchain.programs[name.as_str()])?;
                toolchain.versions.insert(name.to_string(), identity);
            }
        }
        if compiler == Compiler::Sdk {
            let (variables, version) = visual_studio(arch)?;
            toolchain.variables = variables;
            toolchain.versions.insert("msvc".to_owned(), version);
        }
        if let Some(root) = &toolchain.sysroot {
            toolchain.versions.extend(debian_root::packages(root, SYSROOT_LABEL)?);
        }
        toolchain.versions.extend(toolchain.rocm.iter().flat_map(|sdk| sdk.host_versions()));
        Ok(toolchain)
    }

    /// The versions of everything that affects the result, including the device code.
    pub fn all_versions(&self) -> Tools {
        let sdk_identity = self.rocm.iter().flat_map(|sdk| sdk.info().identity.clone());
        chain(self.versions.clone(), sdk_identity).collect()
    }

    pub fn sysroot_package_version(&self, package: &str) -> Option<String> {
        self.versions.get(&format!("{SYSROOT_LABEL}/{package}")).cloned()
    }

    pub fn sdk_info(&self) -> Option<&SdkInfo> {
        self.rocm.as_ref().map(|sdk| sdk.info())
    }

    /// Whether its programs run in the Debian root of the SDK.
    pub fn is_in_root(&self) -> bool {
        self.sdk_info().is_some_and(|sdk| sdk.debian_root.is_some())
    }

    /// Wraps `command` to run in the SDK's Debian root, if there is one, with each `(outside,
    /// inside)` folder mounted.
    pub fn enter(&self, command: Command, shared: &[(&Utf8Path, &Utf8Path)]) -> Result<Command> {
        match self.sdk_info() {
            Some(sdk) => sdk.enter(command, shared),
            None => Ok(command),
        }
    }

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

    /// Fails if the build would be compiled against a glibc newer than `oldest`. Any sizeable C++
    /// build picks up symbol versions from the glibc that it is compiled against.
    pub fn require_glibc(&self, job: &str, oldest: &Version) -> Result<()> {
        let macros = Command::new(self.gnu("gcc"))
            .args(self.sysroot.iter().map(|root| format!("--sysroot={root}")))
            .args(["-E", "-dM", "-include", "features.h", "-xc", "/dev/null"]);
        let sysroot: Vec<_> =
            self.sysroot.iter().map(|root| (root.as_path(), root.as_path())).collect();
        let macros = self.enter(macros, &sysroot)?.run(LIMIT)?;
        let value = |name| macros.lines().find_map(|line| line.strip_prefix(name));
        let parts = value("#define __GLIBC__ ").zip(value("#define __GLIBC_MINOR__ "));
        match parts.and_then(|(major, minor)| format!("{major}.{minor}").parse::<Version>().ok()) {
            Some(found) if found > *oldest => {
                let remedy = if self.is_in_root() {
                    "Debian has upgraded the glibc of that suite"
                } else {
                    "build on an older system, such as one of the images in containers/"
                };
                Err(cannot_run!(
                    "{job} must run on glibc {oldest}, but would be compiled against glibc {found}"
                )
                .help(format!("{remedy}; to accept glibc {found}, raise `glibc` in the SDK's pin")))
            }
            _ => Ok(()),
        }
    }

    /// The `strip` program, or `None` if the linker leaves no symbols in a file.
    pub fn strip(&self) -> Option<&Utf8Path> {
        (self.compiler == Compiler::Gnu).then(|| self.gnu("strip"))
    }

    /// Finds one of mingw-w64's own DLLs, such as libstdc++-6.dll, which Windows does not provide.
    pub fn runtime_library(&self, name: &str) -> Result<Option<Utf8PathBuf>> {
        if (self.os, self.compiler) != (Os::Windows, Compiler::Gnu) {
            return Ok(None);
        }
        let said =
            Command::new(self.gnu("g++")).arg(format!("-print-file-name={name}")).run(LIMIT)?;
        let path = Utf8Path::new(said.trim_end());
        // For a file that it does not have, the compiler prints the bare name.
        if !path.is_absolute() {
            return Ok(None);
        }
        Ok(path.canonicalize_utf8().ok())
    }
}

const LIMIT: Duration = Duration::from_secs(60);

/// The variables that vcvars64.bat would set, and the path of its compiler, which contains the
/// version. The SDK's clang uses Visual Studio's headers and libraries.
fn visual_studio(arch: Arch) -> Result<(Environment, String)> {
    let target = format!("{}-pc-windows-msvc", arch.cpu());
    let tool = cc::windows_registry::find_tool(&target, "cl.exe").ok_or_else(|| {
        Error::cannot_run("Visual Studio's C++ tools were not found")
            .help("install the C++ tools of Visual Studio 2022; the SDK's clang uses their headers and libraries")
    })?;
    let text = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
    let variables = tool.get_envs().map(|(name, value)| (text(name).to_uppercase(), text(value)));
    Ok((variables.collect(), text(tool.path().as_os_str())))
}

/// The licences of the Debian packages that own these files on this machine.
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
