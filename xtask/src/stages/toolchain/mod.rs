//! The tools, the sysroot and the SDK that a job is built with.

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
    /// The versions of everything that shapes the host code.
    pub versions: Tools,
}

/// The programs of this machine that a build takes.
pub fn tools(os: Os, plan: &BuildPlan) -> Vec<String> {
    let sdk = plan.toolchain.rocm.as_ref();
    let has_own_tools = sdk.is_some_and(|sdk| matches!(sdk.from, SdkSource::Debian(_)));
    let for_sdk = sdk.into_iter().flat_map(|sdk| sdk.tools()).copied();
    let for_python = plan.python.iter().flat_map(|job| python::tools(&job.pin));
    let for_sysroot = plan.toolchain.sysroot.as_ref().map(|_| debian_root::TOOL);
    let fetchers = for_sdk.chain(for_python).chain(for_sysroot).map(str::to_owned);
    build_programs(os, plan).filter(|_| !has_own_tools).chain(fetchers).collect()
}

fn build_programs(os: Os, plan: &BuildPlan) -> impl Iterator<Item = String> {
    let gnu = ["gcc", "g++", "strip"].map(|tool| plan.toolchain.arch.gnu_tool(os, tool));
    let gnu = gnu.into_iter().filter(|_| plan.toolchain.compiler == Compiler::Gnu);
    // A wheel's build tools are in its lock.
    let cmake = ["cmake", "ninja"].into_iter().filter(|_| plan.python.is_none());
    gnu.chain(cmake.chain(plan.tools.iter().map(|tool| &**tool)).map(str::to_owned))
}

/// A recipe's tool may have no version, and a wrapper may stay the same while its version changes.
fn identify(program: &Utf8Path) -> Result<String> {
    let digest = format!("sha256:{}", Sha256::of_file(program)?);
    let empty = Scratch::in_temp()?;
    let command = Command::new(program).arg("--version").env("LC_ALL", "C").folder(empty.path());
    let said = command.run(Duration::from_secs(20)).unwrap_or_default();
    // Some name the folder that they are installed in.
    let words = said.lines().next().unwrap_or_default().split_whitespace();
    Ok(words.filter(|word| !word.contains(['/', '\\'])).chain([&*digest]).join(" "))
}

impl Toolchain {
    pub fn prepare(os: Os, plan: &BuildPlan, sdk: Option<RocmSdk>, cache: &Cache) -> Result<Self> {
        let (arch, compiler) = (plan.toolchain.arch, plan.toolchain.compiler);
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
        // The packages of a Debian root are pinned by their versions, below.
        for name in plan.tools.iter().filter(|_| sdk_root.is_none()) {
            let identity = identify(&toolchain.programs[&**name])?;
            toolchain.versions.insert(name.to_string(), identity);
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

    /// The versions of everything that shapes the result.
    pub fn all_versions(&self) -> Tools {
        let of_sdk = self.rocm.iter().flat_map(|sdk| sdk.info().identity.clone());
        chain(self.versions.clone(), of_sdk).collect()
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

    /// Runs `command` where the toolchain's programs are, with each `(outside, inside)` in reach.
    pub fn enter(&self, command: Command, shared: &[(&Utf8Path, &Utf8Path)]) -> Result<Command> {
        match self.sdk_info() {
            Some(sdk) => sdk.enter(command, shared),
            None => Ok(command),
        }
    }
}

// The C and C++ compilers of a job: GCC for its system, or the SDK's clang over Visual Studio.

const LIMIT: Duration = Duration::from_secs(60);

/// What vcvars64.bat would set, and the path of its compiler, which names its version.
fn visual_studio(arch: Arch) -> Result<(Environment, String)> {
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
