//! rocBLAS and hipBLASLt have their tables and code objects for each ISA, where they look for them.

use std::collections::BTreeMap;

use super::gpu_code::engine_isas;
use crate::formats::artifact::finding::{error, list};
use crate::formats::artifact::{
    Artifact, CheckOutcome, Defect, File, FileType, View, file_name, folder_of, shown,
};
use crate::formats::binary::tensile;
use crate::formats::manifest::Severity;
use crate::formats::recipe::Gpus;
use crate::formats::types::Isa;

pub fn check(artifact: &Artifact) -> CheckOutcome {
    let Artifact { view, claims, policy } = artifact;
    let is_claimed = !claims.isas.is_empty();
    let isas = if is_claimed { claims.isas.iter().collect() } else { engine_isas(artifact) };
    let mut findings = Vec::new();
    let mut seen = false;
    for data in &policy.runtime.kernel_data {
        let mut libraries: Vec<_> =
            view.gpu_views().filter(|(path, _)| data.library.matches(file_name(path))).collect();
        libraries.dedup_by_key(|(path, _)| folder_of(path));
        for (library, binary) in libraries {
            seen = true;
            let beside = |folder| format!("{}/{folder}", folder_of(library));
            let folders: Vec<_> = data.folders(binary.strings).into_iter().map(beside).collect();
            let folder =
                folders.iter().find(|folder| view.resolve(folder).is_some()).or(folders.first());
            let Some(folder) = folder else { continue };
            let name = &data.name;
            let place = format!("{name} reads its kernels from {}", shown(folder));
            let remedy =
                "ship all of that ISA's files from an SDK that has them, or claim fewer ISAs";
            let needed: Vec<&Isa> = isas
                .iter()
                .copied()
                .filter(|isa| policy.gpus.needs_kernel_data(isa, name))
                .collect();
            let faults: Vec<(&Isa, String)> = needed
                .iter()
                .filter_map(|isa| Some((*isa, problem(view, folder, isa, &policy.gpus)?)))
                .collect();
            if !faults.is_empty() {
                // Without a claim, an engine may have been compiled for more GPUs than it is offered for.
                let severity = if is_claimed {
                    Severity::Error
                } else if faults.len() == needed.len() {
                    artifact.severity(Defect::Missing)
                } else {
                    Severity::Warning
                };
                let details = list(faults.iter().map(|(isa, fault)| format!("{isa} {fault}")));
                let concerns = faults.iter().map(|(isa, _)| (library, isa));
                findings.push(
                    error(concerns, format!("{place}, where {details}"), remedy).with(severity),
                );
            } else if isas.is_empty() && view.children(folder).is_empty() {
                let message = format!("{place}, which is missing or empty");
                let remedy = "ship that folder, with the files of each ISA that is supported";
                findings.push(error([(library, name)], message, remedy).warning());
            }
        }
    }
    if seen { Ok(findings) } else { Err("neither rocBLAS nor hipBLASLt is in it") }
}

/// What is wrong with one ISA's kernel data in `folder`, worded to follow the ISA's name.
fn problem(view: &View, folder: &str, isa: &Isa, gpus: &Gpus) -> Option<String> {
    let paths = view.children(folder).into_iter().chain(view.children(&format!("{folder}/{isa}")));
    let files: BTreeMap<&str, &File> =
        paths.filter_map(|path| Some((file_name(path), view.file_at(path)?))).collect();
    let is_for_isa = |name: &str| Isa::all_in(name).any(|named| named == *isa);
    let Some((index_name, index)) = files.iter().find(|(name, _)| tensile::is_index_for(name, isa))
    else {
        return Some(format!("has no TensileLibrary_lazy_{isa}.dat"));
    };
    let own = || files.iter().filter(|(name, _)| is_for_isa(name));
    let unusable = own().filter(|(_, file)| match file.content {
        FileType::Foreign(_, machine) => gpus.with_machine(machine).is_some_and(|real| real != isa),
        _ => file.size == 0,
    });
    let unusable = list(unusable.map(|(name, _)| name));
    if !unusable.is_empty() {
        return Some(format!("has files that are empty or for another ISA ({unusable})"));
    }

    let has_code = |stem: &str| {
        let mut named =
            files.range(stem..).map(|(name, _)| name).take_while(|name| name.starts_with(stem));
        named.any(|name| tensile::is_code(name) && is_for_isa(name) && !name.contains("xnack+"))
    };
    let mut missing = Vec::new();
    match &index.content {
        FileType::KernelIndex(Err(cause)) => {
            return Some(format!("has a damaged {index_name} ({cause})"));
        }
        FileType::KernelIndex(Ok(tables)) => {
            for stem in
                tables.iter().filter(|stem| is_for_isa(stem) || Isa::all_in(stem).next().is_none())
            {
                if [".dat", ".dat.zlib"].iter().all(|ending| {
                    files.get(format!("{stem}{ending}").as_str()).is_none_or(|file| file.size == 0)
                }) {
                    missing.push(format!("{stem}.dat"));
                }
                if !has_code(stem) {
                    missing.push(format!("the code object of {stem}"));
                }
            }
        }
        _ => {}
    }
    if !has_code("Kernels.so") {
        missing.push(format!("Kernels.so-000-{isa}.hsaco"));
    }
    if missing.is_empty() {
        return None;
    }
    Some(format!("lacks {}", list(missing)))
}
