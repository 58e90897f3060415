//! A ROCm SDK, from a TheRock tarball, a Debian root or an installation on this machine. Its tools
//! are called by their path under its root, and its ROCm and LLVM versions are each read from its
//! files.

mod build;
mod kernel_files;
mod licenses;
mod probe;

use camino::{Utf8Path, Utf8PathBuf};
use itertools::{Itertools, chain};

use crate::formats::manifest::Tools;
use crate::formats::notice::Notice;
use crate::formats::plan::{PlannedSdk, SdkSource};
use crate::formats::recipe::{Compiler, DebianRoot, Policy, RocmLocations};
use crate::formats::types::{Arch, Glob, Isa, Os, Version};
use crate::formats::{archive, debian_root};
use crate::sys::cache::CacheDir;
use crate::sys::{
    Cache, Command, Error, Result, cannot_run, download, exec, files, net, platform, ui, variable,
};

#[derive(derive_more::Display)]
#[display("ROCm {} (LLVM {llvm_major})", info.version)]
pub struct RocmSdk {
    info: SdkInfo,
    planned: PlannedSdk,
    llvm: Utf8PathBuf,
    llvm_major: u32,
    /// A Debian root with the licence texts that the SDK lacks.
    license_root: Option<Utf8PathBuf>,
}

impl RocmSdk {
    /// Fetches or locates the SDK. `named` is the value of `--rocm-path`.
    pub fn prepare(
        planned: &PlannedSdk,
        os: Os,
        named: Option<&Utf8Path>,
        known: &RocmLocations,
        cache: &Cache,
    ) -> Result<Self> {
        let mut sdk;
        match &planned.from {
            SdkSource::Installed => {
                sdk = read_layout(planned, &locate(named, known)?, os, None)?;
                sdk.info.identity = [("rocm/compiler".to_owned(), sdk.compiler_banner()?)].into();
            }
            SdkSource::Debian(packages) => {
                let root = debian_root::extract(packages, Arch::Amd64, cache)?;
                let versions = debian_root::packages(&root, "rocm")?;
                require_pinned_versions(planned, packages, &versions)?;
                exec::root::check(&root)?;
                sdk = read_layout(planned, &root.join("usr"), os, Some(root))?;
                sdk.info.identity = versions;
            }
            SdkSource::Therock { url, sha256, .. } => {
                let (sha256, entry) = sha256.zip(planned.cache_entry()).ok_or_else(|| {
                    cannot_run!("{url} has no digest").help("run `lock --resolve`")
                })?;
                let root = cache.lock(CacheDir::Roots, &entry)?.once("root", |folder| {
                    let remedy = "check the network; without AMD's servers, use `--pins mirror` or --rocm-path";
                    let file = download::verified(cache, sha256, || net::parse_url(url));
                    let file = file.map_err(|error| error.or_help(remedy))?;
                    ui::step("Unpacking", format!("ROCm {}", planned.version));
                    archive::unpack(&file, folder, |name| Some(name))?;
                    // The tarball is not needed once it is unpacked, and a CI runner's disk is
                    // small.
                    files::remove(&file)
                })?;
                sdk = read_layout(planned, &root, os, None)?;
                sdk.info.identity = [("rocm/sha256".to_owned(), sha256.to_string())].into();
            }
        }
        let SdkInfo { root, version, .. } = &sdk.info;
        if !version.starts_with(&planned.version) {
            let PlannedSdk { pin, version: pinned, .. } = planned;
            return Err(cannot_run!("{root} is ROCm {version}, but the pin `{pin}` says {pinned}")
                .help("use the pinned version, or change the pin; names and manifests must say what was really used"));
        }
        let suite = planned.licenses_from.as_ref();
        sdk.license_root = suite.map(|suite| licenses::extract(suite, known, cache)).transpose()?;
        Ok(sdk)
    }

    /// A path as the SDK's own programs see it.
    fn path_in_sandbox(&self, path: &Utf8Path) -> Utf8PathBuf {
        let inside = self.info.debian_root.as_ref().and_then(|root| path.strip_prefix(root).ok());
        inside.map_or_else(|| path.to_owned(), |inside| Utf8Path::new("/").join(inside))
    }

    /// A program of its LLVM, such as `clang++`.
    fn llvm_tool(&self, name: &str) -> Utf8PathBuf {
        self.path_in_sandbox(&self.llvm.join("bin").join(platform::OS.program(name)))
    }

    pub fn info(&self) -> &SdkInfo {
        &self.info
    }

    /// The versions of the SDK's parts that also affect host code.
    pub fn host_versions(&self) -> Tools {
        let mut versions = Tools::from([
            ("rocm".to_owned(), self.info.version.to_string()),
            ("rocm/llvm".to_owned(), self.llvm_major.to_string()),
        ]);
        // A Debian root holds the host's compilers and headers too.
        if self.info.debian_root.is_some() {
            versions.extend(self.info.identity.clone());
        }
        versions
    }

    /// Its compilers for C and for C++.
    pub fn compilers(&self) -> [Utf8PathBuf; 2] {
        ["clang", "clang++"].map(|name| self.llvm_tool(name))
    }

    /// Checks in seconds whether a long build for these ISAs could give a working result.
    pub fn probe(&self, isas: &[Isa], policy: &Policy, scratch: &Utf8Path) -> Result<()> {
        self.require_kernel_data(isas, policy)?;
        self.require_named_files()?;
        self.require_compiler(isas, scratch)
    }

    /// The files that one of its libraries reads at run time on these ISAs, as paths from the
    /// library's folder.
    pub fn data_files(
        &self,
        library: &Utf8Path,
        isas: &[Isa],
        policy: &Policy,
    ) -> Result<Vec<Utf8PathBuf>> {
        Ok([
            kernel_files::blas_data(library, isas, policy)?,
            kernel_files::packs(library, isas, policy)?,
        ]
        .concat())
    }

    /// The licences for a bundle that takes these of its files.
    pub fn licenses(&self, taken: &[Utf8PathBuf], policy: &Policy) -> Result<Vec<Notice>> {
        match &self.info.debian_root {
            Some(root) => self.package_licenses(root, taken),
            None => {
                Ok([self.own_licenses()?, self.third_party_licenses(taken, &policy.rocm)?].concat())
            }
        }
    }
}

/// The prefix of the build log's line for device code that was compiled. The ISA follows it.
pub const DEVICE_CODE_COMPILED: &str = "crossdock: compiled device code for ";
/// The same, for device code that came from the store.
pub const DEVICE_CODE_REUSED: &str = "crossdock: reused device code for ";

/// Which SDK it is, and where its files are.
pub struct SdkInfo {
    pub name: &'static str,
    pub version: Version,
    /// What distinguishes it from other SDKs of the same version.
    pub identity: Tools,
    /// The system that its libraries are for.
    pub os: Os,
    pub root: Utf8PathBuf,
    /// The Debian root that its programs run in. The other paths here are as seen from outside it.
    pub debian_root: Option<Utf8PathBuf>,
    /// Where its shared libraries are, in the order of search.
    pub library_folders: Vec<Utf8PathBuf>,
}

/// What the SDK needs to know about a build.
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

/// What a build needs in order to use the SDK.
pub struct BuildSettings {
    pub cmake: Vec<(String, String)>,
    /// Environment variables for every build.
    pub variables: Vec<(&'static str, String)>,
    /// Extra variables for a wheel's build, which looks for its compiler by itself.
    pub wheel_variables: Vec<(&'static str, String)>,
    /// A folder of programs that a wheel's build must find before those of the bundle.
    pub programs: Utf8PathBuf,
}

impl SdkInfo {
    /// Wraps `command` to run in the SDK's Debian root, if there is one, with each `(outside,
    /// inside)` folder mounted writable.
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

/// Finds an installed ROCm: at `named`, then at ROCM_PATH, then in the usual folders. It is an
/// error if a path that was given does not exist.
pub fn locate(named: Option<&Utf8Path>, known: &RocmLocations) -> Result<Utf8PathBuf> {
    let stated = named.map(|path| ("--rocm-path", path.to_owned()));
    let stated = stated.or_else(|| Some(("ROCM_PATH", variable("ROCM_PATH")?.into())));
    match stated {
        Some((_, path)) if path.is_dir() => return files::canonical(path),
        Some((how, path)) => {
            return Err(cannot_run!("{how} names {path}, which is not a folder")
                .help("name the root of the SDK"));
        }
        None => {}
    }
    let newest = |pattern: &Glob| {
        let folder = files::parent(Utf8Path::new(&pattern.to_string())).to_owned();
        let paths = files::list(&folder).ok()?.into_iter().map(|name| folder.join(name));
        let versioned = paths
            .filter(|path| pattern.matches(path.as_str()))
            .filter_map(|path| Some((version_at(&path).ok()?, path)));
        versioned.max().map(|(_, path)| path)
    };
    known.installed.iter().find_map(newest).ok_or_else(|| {
        Error::cannot_run("no installed ROCm was found")
            .help("name it with --rocm-path or ROCM_PATH")
    })
}

pub fn installed_version(named: Option<&Utf8Path>, known: &RocmLocations) -> Result<Version> {
    version_at(&locate(named, known)?)
}

const VERSION_FILES: [&str; 3] = [".info/version", "share/rocm/version", "version"];
const LIBRARY_FOLDERS: [&str; 5] =
    ["lib/x86_64-linux-gnu", "lib", "lib64", "lib/rocm_sysdeps/lib", "lib/host-math/lib"];

/// Reads an SDK's versions and folders.
fn read_layout(
    planned: &PlannedSdk,
    root: &Utf8Path,
    os: Os,
    debian_root: Option<Utf8PathBuf>,
) -> Result<RocmSdk> {
    let llvm = llvm_folder(root)?;
    let versions = files::list(&llvm.join("lib/clang")).unwrap_or_default();
    let majors = versions.iter().filter_map(|name| Some(name.parse::<Version>().ok()?.major()));
    let Ok(llvm_major) = majors.dedup().exactly_one() else {
        return Err(cannot_run!(
            "{llvm}/lib/clang must name one LLVM version, and has {versions:?}"
        )
        .help("install the SDK again, into an empty folder"));
    };
    let mut library_folders: Vec<Utf8PathBuf> = match os {
        Os::Linux => chain(LIBRARY_FOLDERS.map(|at| root.join(at)), [llvm.join("lib")]).collect(),
        Os::Windows => vec![root.join("bin"), llvm.join("bin")],
    };
    library_folders.retain(|folder| folder.is_dir());
    let info = SdkInfo {
        name: "ROCm",
        version: version_at(root)?,
        identity: Tools::new(),
        os,
        root: root.to_owned(),
        debian_root,
        library_folders,
    };
    Ok(RocmSdk { info, planned: planned.clone(), llvm, llvm_major, license_root: None })
}

fn version_at(root: &Utf8Path) -> Result<Version> {
    let text = |name: &str| files::read_text(&root.join(name)).ok();
    // Only a distribution's ROCm has no version file. There, HIP's version is the same as ROCm's.
    let from_hip = || {
        if root.join("lib/llvm").exists() || root.join("llvm").exists() {
            return None;
        }
        let hip = text("share/hip/version")?;
        let part = |name: &str| hip.lines().find_map(|line| line.strip_prefix(name));
        format!("{}.{}", part("HIP_VERSION_MAJOR=")?, part("HIP_VERSION_MINOR=")?).parse().ok()
    };
    let version = match VERSION_FILES.into_iter().find_map(text) {
        Some(stated) => Version::at_start_of(&stated),
        None => from_hip(),
    };
    let remedy = format!("name the root of an SDK, which has {}", VERSION_FILES.join(" or "));
    version.ok_or_else(|| cannot_run!("{root} does not state a ROCm version").help(remedy))
}

fn llvm_folder(root: &Utf8Path) -> Result<Utf8PathBuf> {
    if let Some(own) = ["lib/llvm", "llvm"]
        .map(|folder| root.join(folder))
        .into_iter()
        .find(|folder| folder.is_dir())
    {
        return Ok(own);
    }
    // A distribution may have several LLVMs. ROCm's is the one with the device libraries.
    let has_device_libraries = |folder: &Utf8PathBuf| {
        let clang = folder.join("lib/clang");
        files::list(&clang)
            .unwrap_or_default()
            .iter()
            .any(|version| clang.join(version).join("amdgcn").is_dir())
    };
    let names = files::list(&root.join("lib")).unwrap_or_default();
    let folders = names
        .iter()
        .filter(|name| name.starts_with("llvm-"))
        .map(|name| root.join("lib").join(name));
    match folders.filter(has_device_libraries).collect::<Vec<_>>().as_slice() {
        [only] => Ok(only.clone()),
        [] => Err(cannot_run!("{root} has no LLVM for AMD GPUs")
            .help("name the root of a complete SDK, which has lib/llvm")),
        several => Err(cannot_run!("{root} has several LLVMs for AMD GPUs: {several:?}")
            .help("remove the device libraries of all but one")),
    }
}

/// This package has ROCm's own version in every suite.
const HIP: &str = "libamdhip64-dev";

/// Debian replaces a suite's packages without notice, so this compares what it served with the pin.
/// It checks HIP, and each listed package that comes from the extra suite.
fn require_pinned_versions(rocm: &PlannedSdk, root: &DebianRoot, served: &Tools) -> Result<()> {
    let patterns: Vec<_> = root.extra_suite.iter().flat_map(|suite| &suite.packages).collect();
    let is_extra = |name: &&str| *name != HIP && patterns.iter().any(|each| each.matches(name));
    let from_extra_suite = root.packages.iter().map(|name| name.as_str()).filter(is_extra);
    let mut replaced = Vec::new();
    for name in [HIP].into_iter().chain(from_extra_suite) {
        let Some(version) = served.get(&format!("rocm/{name}")) else { continue };
        let upstream = version.split_once(':').map_or(version.as_str(), |(_epoch, rest)| rest);
        if Version::at_start_of(upstream).is_some_and(|found| !found.starts_with(&rocm.version)) {
            replaced.push(format!("{name} {version}"));
        }
    }
    if replaced.is_empty() {
        return Ok(());
    }
    let pin = &rocm.pin;
    let version = &rocm.version;
    let served = replaced.join(", ");
    let remedy = format!(
        "Debian has replaced the pinned packages; set `sdks.{pin}.version` to what it has now, or \
         name a suite that still has them. `cache --prune` makes it ask Debian again"
    );
    Err(cannot_run!("the pin `{pin}` says ROCm {version}, but Debian served {served}").help(remedy))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::plan::{Request, SdkSource};
    use crate::formats::recipe::Folder;
    use crate::stages::plan::plan;

    fn check(hip: &str, blas: &str) -> Result<()> {
        let recipes = vec!["whisper-rocm".to_owned()];
        let request = Request { recipes, pins: "mirror-rocm7".to_owned(), ..Request::default() };
        let plan = plan(&Folder::BuiltIn, &Folder::BuiltIn.policy()?, &request)?;
        let rocm = plan.releases[0].jobs[0].sdk().unwrap();
        let SdkSource::Debian(root) = &rocm.from else { panic!("{rocm:?}") };
        let served = [(HIP, hip), ("librocblas-dev", blas), ("cmake", "4.3.4-1")];
        let served = served.map(|(name, version)| (format!("rocm/{name}"), version.to_owned()));
        require_pinned_versions(rocm, root, &served.into())
    }

    #[test]
    fn a_package_of_another_rocm_is_named() {
        check("7.2.4-1~exp2", "1:7.2.5+dfsg-1").unwrap();
        let cause = |hip, blas| check(hip, blas).unwrap_err().cause().to_owned();
        assert!(cause("7.2.4-1", "6.4.4-4").ends_with("served librocblas-dev 6.4.4-4"));
        assert!(cause("7.20-1", "7.2.4-1").ends_with("served libamdhip64-dev 7.20-1"));
    }
}
