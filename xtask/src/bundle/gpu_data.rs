//! The kernels that vendor libraries read from files: only the target's, and where each looks.

use camino::Utf8Path;

use crate::archive::{Node, Tree};
use crate::binary::gpu::{ISA_PLACEHOLDER, kpack};
use crate::binary::{Bytes, Section, Sections};
use crate::error::{Error, Result};
use crate::files;
use crate::recipe::Policy;
use crate::toolchain::rocm::kernel_folder;
use crate::types::Isa;

/// Adds the data of `library`, which the bundle has in `folder`. What is absent is the audit's to report.
pub fn add(
    tree: &mut Tree,
    folder: &Utf8Path,
    library: &Utf8Path,
    isas: &[Isa],
    policy: &Policy,
) -> Result<()> {
    let mut take = |relative: &Utf8Path, from: &Utf8Path| -> Result<()> {
        let place = files::inside(&folder.join(relative)).ok_or_else(|| {
            Error::fault(format!("{library} reads {relative}, which would lie outside the bundle"))
                .help("set `bundle.folder`, so that the libraries are one level down")
        })?;
        tree.insert(place, Node::on_disk(&from.canonicalize_utf8()?)?.executable(false));
        Ok(())
    };

    let name = library.file_name().unwrap_or_default();
    for data in policy.runtime.kernel_data.iter().filter(|data| data.library.matches(name)) {
        let Some((relative, source)) = kernel_folder(library, data)? else { continue };
        for entry in walkdir::WalkDir::new(&source).follow_links(true) {
            let path = files::utf8(entry?.into_path())?;
            let inner = path.strip_prefix(&source).expect("found under the folder");
            // A file that names no ISA is shared by all.
            let named: Vec<Isa> = Isa::all_in(inner.as_str()).collect();
            if path.is_file() && (named.is_empty() || named.iter().any(|isa| isas.contains(isa))) {
                take(&Utf8Path::new(&relative).join(inner), &path)?;
            }
        }
    }

    let file = fs_err::File::open(library)?;
    let section = Sections::read(Bytes::of(file.file())?)
        .and_then(|sections| sections.get(Section::KERNEL_PACKS).ok().flatten());
    let references = section
        .map(kpack::references)
        .transpose()
        .map_err(|cause| Error::fault(cause).within(library))?;
    let targets: Vec<String> = isas
        .iter()
        .flat_map(|isa| policy.gpus.devices(isa))
        .flat_map(|device| device.target_ids())
        .collect();
    for pattern in
        references.unwrap_or_default().concat().iter().filter(|pattern| !pattern.starts_with('/'))
    {
        for relative in targets.iter().map(|target| pattern.replace(ISA_PLACEHOLDER, target)) {
            let source = files::parent(library).join(&relative);
            if source.is_file() && Isa::all_in(&relative).all(|isa| isas.contains(&isa)) {
                take(Utf8Path::new(&relative), &source)?;
            }
        }
    }
    Ok(())
}
