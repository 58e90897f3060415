//! Lists the files that ROCm's libraries read their kernels from, for the target's ISAs only. The
//! audit reports any that are missing.

use camino::{Utf8Path, Utf8PathBuf};

use crate::formats::binary::gpu::{self, ISA_PLACEHOLDER};
use crate::formats::binary::{Bytes, Section, Sections, paths_in};
use crate::formats::recipe::{KernelData, Policy};
use crate::formats::types::Isa;
use crate::sys::{Error, Result, files};

/// The folder that a library reads its kernels from: relative to the library, and as a full path.
pub fn kernel_folder(
    library: &Utf8Path,
    data: &KernelData,
) -> Result<Option<(String, Utf8PathBuf)>> {
    let strings = paths_in(library)?;
    let mut folders =
        data.folders(&strings).into_iter().map(|name| (files::parent(library).join(&name), name));
    Ok(folders.find(|(path, _)| path.is_dir()).map(|(path, name)| (name, path)))
}

/// The tables and code objects of a BLAS library, as paths from its folder.
pub fn blas_data(library: &Utf8Path, isas: &[Isa], policy: &Policy) -> Result<Vec<Utf8PathBuf>> {
    let name = library.file_name().unwrap_or_default();
    let mut found = Vec::new();
    for data in policy.runtime.kernel_data.iter().filter(|data| data.library.matches(name)) {
        let Some((relative, folder)) = kernel_folder(library, data)? else { continue };
        for entry in walkdir::WalkDir::new(&folder).follow_links(true) {
            let path = files::utf8(entry?.into_path())?;
            let inner = path.strip_prefix(&folder).expect("found under the folder");
            // A file that names no ISA is shared by all.
            let named: Vec<Isa> = Isa::all_in(inner.as_str()).collect();
            if path.is_file() && (named.is_empty() || named.iter().any(|isa| isas.contains(isa))) {
                found.push(Utf8Path::new(&relative).join(inner));
            }
        }
    }
    Ok(found)
}

/// The .kpack files that a library refers to, as paths from its folder.
pub fn packs(library: &Utf8Path, isas: &[Isa], policy: &Policy) -> Result<Vec<Utf8PathBuf>> {
    let file = fs_err::File::open(library)?;
    let section = Sections::read(Bytes::of(file.file())?)
        .and_then(|sections| sections.get(Section::KERNEL_PACKS).ok().flatten());
    let Some(section) = section else { return Ok(Vec::new()) };
    let patterns =
        gpu::kpack_references(section).map_err(|cause| Error::fault(cause).within(library))?;
    let devices = isas.iter().flat_map(|isa| policy.gpus.devices(isa));
    let targets: Vec<_> = devices.flat_map(|device| device.target_ids()).collect();
    let mut found = Vec::new();
    for pattern in patterns.concat().iter().filter(|pattern| !pattern.starts_with('/')) {
        for relative in targets.iter().map(|target| pattern.replace(ISA_PLACEHOLDER, target)) {
            let is_ours = Isa::all_in(&relative).all(|isa| isas.contains(&isa));
            if is_ours && files::parent(library).join(&relative).is_file() {
                found.push(relative.into());
            }
        }
    }
    Ok(found)
}
