//! Reads an SDK's versions and folders. Neither version is ever worked out from the other.

use camino::{Utf8Path, Utf8PathBuf};
use itertools::{Itertools, chain};

use super::RocmSdk;
use super::SdkInfo;
use crate::formats::plan::PlannedSdk;
use crate::formats::types::{Os, Version};
use crate::sys::{Result, cannot_run, files};

const VERSION_FILES: [&str; 3] = [".info/version", "share/rocm/version", "version"];
const LIBRARY_FOLDERS: [&str; 5] =
    ["lib/x86_64-linux-gnu", "lib", "lib64", "lib/rocm_sysdeps/lib", "lib/host-math/lib"];

pub fn read(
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
    let (root, version, identity) = (root.to_owned(), version_at(root)?, Default::default());
    let info = SdkInfo { name: "ROCm", version, identity, os, root, debian_root, library_folders };
    Ok(RocmSdk { info, planned: planned.clone(), llvm, llvm_major, license_root: None })
}

pub fn version_at(root: &Utf8Path) -> Result<Version> {
    let text = |name: &str| files::read_text(&root.join(name)).ok();
    let leading = |text: String| Version::at_start_of(&text);
    // Only a distribution's ROCm has no version file, and there HIP's version is ROCm's.
    let of_distribution = || {
        let hip = text("share/hip/version")
            .filter(|_| !root.join("lib/llvm").exists() && !root.join("llvm").exists())?;
        let part = |name: &str| hip.lines().find_map(|line| line.strip_prefix(name));
        format!("{}.{}", part("HIP_VERSION_MAJOR=")?, part("HIP_VERSION_MINOR=")?).parse().ok()
    };
    let version = VERSION_FILES.into_iter().find_map(text).map_or_else(of_distribution, leading);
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
    // A distribution may have several, of which ROCm's is the one with the device libraries.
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
    match Vec::from_iter(folders.filter(has_device_libraries)).as_slice() {
        [only] => Ok(only.clone()),
        [] => Err(cannot_run!("{root} has no LLVM for AMD GPUs")
            .help("name the root of a whole SDK, which has lib/llvm")),
        several => Err(cannot_run!("{root} has several LLVMs for AMD GPUs: {several:?}")
            .help("keep the device libraries of one")),
    }
}
