//! The tools, the sysroot and the SDK that a job is built with.

pub mod compilers;
pub mod host;
pub mod python;
pub mod rocm;
pub mod sysroot;

use std::collections::BTreeMap;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};

use self::compilers::gnu_name;
use self::rocm::Sdk;
use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::exec::{self, Command, Environment};
use crate::manifest::Tools;
use crate::plan::{Job, SdkSource};
use crate::recipe::{Compiler, Policy};
use crate::types::{Arch, Os};

pub struct Toolchain {
    pub os: Os,
    pub arch: Arch,
    compiler: Compiler,
    /// What its compilers need in their environment.
    pub variables: Environment,
    /// Where each program is, as the build sees it.
    pub programs: BTreeMap<String, Utf8PathBuf>,
    pub sysroot: Option<Utf8PathBuf>,
    pub sdk: Option<Sdk>,
    pub ccache: Option<Utf8PathBuf>,
    /// Of everything that shapes the host code.
    pub versions: Tools,
}

/// The programs of this machine that building this job takes.
pub fn tools(job: &Job) -> Vec<String> {
    let rocm = job.toolchain.rocm.as_ref();
    let has_own_tools = rocm.is_some_and(|rocm| matches!(rocm.from, SdkSource::Debian(_)));
    let for_python = job.python.iter().flat_map(|job| python::tools(&job.pin));
    let fetchers = rocm
        .map(rocm::tools)
        .unwrap_or_default()
        .iter()
        .copied()
        .chain(for_python)
        .map(str::to_owned);
    build_programs(job)
        .filter(|_| !has_own_tools)
        .chain(fetchers)
        .chain(sysroot_tool(job))
        .collect()
}

pub fn sysroot_tool(job: &Job) -> Option<String> {
    (job.toolchain.sysroot.is_some() || job.smoke.root.is_some()).then(|| sysroot::TOOL.to_owned())
}

fn build_programs(job: &Job) -> impl Iterator<Item = String> {
    let gnu = ["gcc", "g++", "strip"].map(|tool| gnu_name(job.os, job.toolchain.arch, tool));
    let gnu = gnu.into_iter().filter(|_| job.toolchain.compiler == Compiler::Gnu);
    // A wheel's build tools are in its lock.
    let others = ["cmake", "ninja"]
        .into_iter()
        .filter(|_| job.python.is_none())
        .chain(job.tools.iter().map(|tool| &**tool));
    gnu.chain(others.map(str::to_owned))
}

impl Toolchain {
    /// `rocm_path` is `--rocm-path`.
    pub fn prepare(
        job: &Job,
        rocm_path: Option<&Utf8Path>,
        policy: &Policy,
        cache: &Cache,
    ) -> Result<Self> {
        let (os, arch, compiler) = (job.os, job.toolchain.arch, job.toolchain.compiler);
        let sdk = job
            .toolchain
            .rocm
            .as_ref()
            .map(|rocm| Sdk::prepare(rocm, os, rocm_path, &policy.rocm, cache))
            .transpose()?;
        let jail = sdk.as_ref().and_then(|sdk| sdk.jail.clone());
        let find = |name: &str| match &jail {
            Some(jail) => jail
                .join("usr/bin")
                .join(name)
                .exists()
                .then(|| Utf8Path::new("/usr/bin").join(name)),
            None => exec::find(name),
        };
        let mut programs = BTreeMap::new();
        for name in build_programs(job) {
            let path = find(&name).ok_or_else(|| match jail {
                Some(_) => Error::cannot_run(format!("{name} is not in the SDK's Debian root"))
                    .help("add its package to the pin"),
                None => Error::cannot_run(format!("{name} is not on PATH")).help("run `doctor`"),
            })?;
            programs.insert(name, path);
        }
        let mut toolchain = Self {
            os,
            arch,
            compiler,
            variables: Environment::new(),
            programs,
            sysroot: sysroot(job, cache)?,
            sdk,
            ccache: find("ccache"),
            versions: Tools::new(),
        };

        for name in [
            gnu_name(os, arch, "g++"),
            gnu_name(os, arch, "strip"),
            "cmake".to_owned(),
            "ninja".to_owned(),
        ] {
            let Some(program) = toolchain.programs.get(&name) else { continue };
            let command = Command::new(program).arg("--version").env("LC_ALL", "C");
            let said = toolchain.enter(command, &[])?.run(Duration::from_secs(60))?;
            toolchain.versions.insert(name, said.lines().next().unwrap_or_default().to_owned());
        }
        if compiler == Compiler::Sdk {
            let (variables, version) = compilers::visual_studio(arch)?;
            toolchain.variables = variables;
            toolchain.versions.insert("msvc".to_owned(), version);
        }
        if let Some(root) = &toolchain.sysroot {
            toolchain.versions.extend(sysroot::packages(root, "sysroot")?);
        }
        if let Some(sdk) = &toolchain.sdk {
            toolchain.versions.extend([
                ("rocm".to_owned(), sdk.version.to_string()),
                ("rocm/llvm".to_owned(), sdk.llvm_major.to_string()),
            ]);
            // Such a root holds the host's compilers and headers too.
            toolchain.versions.extend(sdk.identity.clone().into_iter().filter(|_| jail.is_some()));
        }
        Ok(toolchain)
    }

    /// Of everything that shapes the result.
    pub fn all_versions(&self) -> Tools {
        self.versions
            .clone()
            .into_iter()
            .chain(self.sdk.iter().flat_map(|sdk| sdk.identity.clone()))
            .collect()
    }

    pub fn is_in_root(&self) -> bool {
        self.sdk.as_ref().is_some_and(|sdk| sdk.jail.is_some())
    }

    /// Runs `command` where the toolchain's programs are, with each `(outside, inside)` in reach.
    pub fn enter(&self, command: Command, shared: &[(&Utf8Path, &Utf8Path)]) -> Result<Command> {
        match &self.sdk {
            Some(sdk) => sdk.enter(command, shared),
            None => Ok(command),
        }
    }
}

/// The libraries that a job is linked against, and that its programs are emulated with.
pub fn sysroot(job: &Job, cache: &Cache) -> Result<Option<Utf8PathBuf>> {
    job.toolchain
        .sysroot
        .as_ref()
        .map(|root| sysroot::extract(root, job.toolchain.arch, cache))
        .transpose()
}
