//! A ROCm SDK, from a TheRock tarball, a Debian root or an installation. Its tools are called by
//! their path under its root, and its versions are read from its files.

mod build;
mod debian;
mod info;
mod installed;
mod kernel_files;
mod layout;
mod licenses;
mod probe;

use camino::{Utf8Path, Utf8PathBuf};

pub use self::info::*;
pub use self::installed::{installed_version, locate};
use crate::formats::manifest::Tools;
use crate::formats::notice::Notice;
use crate::formats::plan::{PlannedSdk, SdkSource};
use crate::formats::recipe::{Policy, RocmLocations};
use crate::formats::types::{Arch, Isa, Os};
use crate::formats::{archive, debian_root};
use crate::sys::cache::CacheDir;
use crate::sys::{Cache, Result, cannot_run, download, exec, files, net, platform, ui};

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
    /// `named` is `--rocm-path`.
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
                sdk = layout::read(planned, &locate(named, known)?, os, None)?;
                sdk.info.identity = [("rocm/compiler".to_owned(), sdk.compiler_banner()?)].into();
            }
            SdkSource::Debian(packages) => {
                let root = debian_root::extract(packages, Arch::Amd64, cache)?;
                let versions = debian_root::packages(&root, "rocm")?;
                debian::require_pinned_versions(planned, packages, &versions)?;
                exec::root::check(&root)?;
                sdk = layout::read(planned, &root.join("usr"), os, Some(root))?;
                sdk.info.identity = versions;
            }
            SdkSource::Therock { url, sha256, .. } => {
                let (sha256, entry) = sha256.zip(planned.cache_entry()).ok_or_else(|| {
                    cannot_run!("{url} has no digest").help("run `lock --resolve`")
                })?;
                let root = cache.lock(CacheDir::Roots, &entry)?.once("root", |folder| {
                    let remedy = "check the network; without AMD's servers, use `--pins mirror` or --rocm-path";
                    let file = download::verified(cache, sha256, || net::address(url));
                    let file = file.map_err(|error| error.or_help(remedy))?;
                    ui::step("Unpacking", format!("ROCm {}", planned.version));
                    archive::unpack(&file, folder, |name| Some(name))?;
                    // Unpacked, it is never needed again, and a runner's disk is small.
                    files::remove(&file)
                })?;
                sdk = layout::read(planned, &root, os, None)?;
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

    /// The versions of those parts that shape host code too.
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

    /// Spends seconds to learn whether a long build for these ISAs could give a working result.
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
