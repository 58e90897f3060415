//! A ROCm SDK, from a TheRock tarball, a Debian root or an installation. Its tools are called by
//! their path under its root, and its versions are read from its files.

mod debian;
mod installed;
mod layout;
mod licenses;
mod probe;

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

pub use self::installed::locate;
pub use self::layout::version_at;
pub use self::licenses::VendorLicense;
pub use self::probe::kernel_folder;
use super::sysroot;
use crate::cache::{Cache, Shelf};
use crate::error::{Error, Result};
use crate::manifest::Tools;
use crate::plan::{Rocm, SdkSource};
use crate::recipe::RocmLocations;
use crate::types::{Arch, Os, Sha256, Size, Version};
use crate::{archive, download, exec, net, ui};

/// The first LLVM whose HIP compiles use link-time optimisation unless they are told not to.
const FIRST_WITH_OFFLOAD_LTO: u32 = 23;

pub struct Sdk {
    /// The Debian root that its programs run in. The paths below are this machine's all the same.
    pub jail: Option<Utf8PathBuf>,
    pub root: Utf8PathBuf,
    /// The system that its libraries are for.
    pub os: Os,
    pub version: Version,
    pub llvm_major: u32,
    llvm: Utf8PathBuf,
    /// Where its shared libraries are, in the order of search.
    pub library_folders: Vec<Utf8PathBuf>,
    /// What tells this SDK from any other of its version.
    pub identity: Tools,
    /// A Debian root with the licence texts that the SDK lacks.
    license_root: Option<Utf8PathBuf>,
}

/// The programs that getting and using this SDK takes.
pub fn tools(rocm: &Rocm) -> &'static [&'static str] {
    match (&rocm.from, &rocm.licenses_from) {
        (SdkSource::Debian(_), _) => &[sysroot::TOOL, exec::root::TOOL],
        (_, Some(_)) => &[sysroot::TOOL],
        (_, None) => &[],
    }
}

/// The cache's entry for an SDK that is downloaded.
fn cache_entry(rocm: &Rocm) -> Option<String> {
    match &rocm.from {
        // No entry has the name of an unresolved tarball.
        SdkSource::Therock { sha256, key, .. } => {
            Some(sha256.map_or_else(|| format!("{}-{key}", rocm.pin), tarball_entry))
        }
        SdkSource::Debian(root) => Some(sysroot::cache_entry(root, Arch::Amd64)),
        SdkSource::Installed => None,
    }
}

fn tarball_entry(digest: Sha256) -> String {
    format!("therock-{digest}")
}

/// The room that those of these SDKs will take which the cache does not have yet.
pub fn disk_needed<'a>(sdks: impl Iterator<Item = &'a Rocm>, cache_root: &Utf8Path) -> Size {
    let mut absent: BTreeMap<String, Size> =
        sdks.filter_map(|rocm| Some((cache_entry(rocm)?, rocm.disk?))).collect();
    absent
        .retain(|entry, _| !cache_root.join(Shelf::Roots.name()).join(entry).join("root").exists());
    absent.into_values().sum()
}

impl Sdk {
    /// `named` is `--rocm-path`.
    pub fn prepare(
        rocm: &Rocm,
        os: Os,
        named: Option<&Utf8Path>,
        known: &RocmLocations,
        cache: &Cache,
    ) -> Result<Self> {
        let sdk = match &rocm.from {
            SdkSource::Installed => {
                let sdk = layout::read(&locate(named, known)?, os, None)?;
                Self {
                    identity: Tools::from([("rocm/compiler".to_owned(), sdk.compiler_banner()?)]),
                    ..sdk
                }
            }
            SdkSource::Debian(packages) => {
                let jail = sysroot::extract(packages, Arch::Amd64, cache)?;
                let identity = sysroot::packages(&jail, "rocm")?;
                debian::require_pinned_versions(rocm, packages, &identity)?;
                exec::root::check(&jail)?;
                Self { identity, ..layout::read(&jail.join("usr"), os, Some(jail))? }
            }
            SdkSource::Therock { url, sha256, .. } => {
                let sha256 = sha256.ok_or_else(|| {
                    Error::cannot_run(format!("{url} has no digest")).help("run `lock --resolve`")
                })?;
                let root = cache.lock(Shelf::Roots, &tarball_entry(sha256))?.once("root", |folder| {
                    let file = download::verified(cache, sha256, || net::address(url))
                        .map_err(|error| error.or_help("check the network; without AMD's servers, use `--pins mirror` or --rocm-path"))?;
                    ui::step("Unpacking", format!("ROCm {}", rocm.version));
                    archive::unpack(&file, folder, |name| Some(name))?;
                    // Unpacked, it is never needed again, and a runner's disk is small.
                    crate::files::remove(&file)
                })?;
                Self {
                    identity: Tools::from([("rocm/sha256".to_owned(), sha256.to_string())]),
                    ..layout::read(&root, os, None)?
                }
            }
        };
        if !sdk.version.starts_with(&rocm.version) {
            return Err(Error::cannot_run(format!("{} is ROCm {}, but the pin `{}` says {}", sdk.root, sdk.version, rocm.pin, rocm.version))
                .help("use the pinned version, or change the pin; names and manifests must say what was really used"));
        }
        let license_root =
            rocm.licenses_from.as_ref().map(|suite| licenses::extract(suite, known, cache));
        Ok(Self { license_root: license_root.transpose()?, ..sdk })
    }

    /// A path as the SDK's own programs see it.
    pub fn seen(&self, path: &Utf8Path) -> Utf8PathBuf {
        let inside = self.jail.as_ref().and_then(|jail| path.strip_prefix(jail).ok());
        inside.map_or_else(|| path.to_owned(), |inside| Utf8Path::new("/").join(inside))
    }

    /// Its root, unless that is the /usr of a Debian root, and so the same on every machine.
    pub fn movable_root(&self) -> Option<&Utf8Path> {
        self.jail.is_none().then_some(&self.root)
    }

    /// A program of its LLVM, such as `clang++`.
    pub fn llvm_tool(&self, name: &str) -> Utf8PathBuf {
        self.seen(&self.llvm.join("bin").join(crate::platform::OS.program(name)))
    }

    pub fn compiler_flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        // Without these, clang may take HIP's headers and device libraries from another ROCm.
        if self.jail.is_none() {
            flags.push(format!("--rocm-path={}", self.root));
            flags.extend(
                self.device_libraries().map(|path| format!("--rocm-device-lib-path={path}")),
            );
        }
        // Else code is generated when all ISAs are linked, where the store cannot keep it. Kernels
        // also spill more registers with LTO, and run slower (ROCm/llvm-project#4434).
        if self.llvm_major >= FIRST_WITH_OFFLOAD_LTO {
            flags.push("-fno-offload-lto".to_owned());
        }
        flags
    }

    /// What leads hipcc, and a build that finds its own compiler, to this SDK.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let paths = [
            ("ROCM_PATH", Some(self.root.clone())),
            ("HIPCXX", Some(self.llvm_tool("clang++"))),
            ("HIP_CLANG_PATH", Some(self.llvm.join("bin"))),
            ("HIP_DEVICE_LIB_PATH", self.device_libraries()),
        ];
        paths
            .into_iter()
            .filter_map(|(name, path)| Some((name, self.seen(&path?).into_string())))
            .collect()
    }

    fn device_libraries(&self) -> Option<Utf8PathBuf> {
        let resources = self.llvm.join(format!("lib/clang/{}", self.llvm_major));
        let folders = [&self.llvm, &self.root, &resources].map(|top| top.join("amdgcn/bitcode"));
        folders.into_iter().find(|folder| folder.is_dir())
    }

    /// Runs `command` where the SDK's programs work. It may write to `folders`.
    pub fn enter(
        &self,
        command: exec::Command,
        folders: &[(&Utf8Path, &Utf8Path)],
    ) -> Result<exec::Command> {
        match &self.jail {
            Some(jail) => command.inside(jail, folders),
            None => Ok(command),
        }
    }

    /// The SDK's library with this file name.
    pub fn library(&self, name: &str) -> Option<Utf8PathBuf> {
        self.library_folders.iter().find_map(|folder| crate::files::find(folder, name, self.os))
    }

    /// The names of its libraries that match, in order.
    pub fn libraries(&self, pattern: &crate::types::Glob) -> Vec<String> {
        let names = self
            .library_folders
            .iter()
            .flat_map(|folder| crate::files::list(folder).unwrap_or_default());
        names.filter(|name| pattern.matches(name)).collect()
    }
}
