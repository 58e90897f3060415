//! A library whose GPU code was moved to .kpack files finds them, from its own folder.

use crate::formats::artifact::finding::Causes;
use crate::formats::artifact::{Artifact, CheckOutcome, View, file_name, folder_of};
use crate::formats::binary::gpu::ISA_PLACEHOLDER;
use crate::formats::manifest::Severity;
use crate::formats::types::Isa;

const REMEDY: &str = "ship the SDK's .kpack folder, at that path from the library's own folder; \
    CI artifact uploads leave out folders that start with a dot, so pack the bundle first";

pub fn check(Artifact { view, claims, policy }: &Artifact) -> CheckOutcome {
    let mut causes = Causes::default();
    let mut seen = false;
    for (path, binary) in view.gpu_views() {
        for patterns in binary.gpu.iter().flat_map(|code| &code.kernel_packs) {
            seen = true;
            let serves = |isa| {
                let has_pack = |target: &String| has_pack(view, folder_of(path), patterns, target);
                let devices = policy.gpus.devices(isa);
                devices.iter().all(|device| device.target_ids().iter().any(has_pack))
            };
            let paths = patterns.join(" or ");
            for isa in claims.isas.iter().filter(|isa| !serves(isa)) {
                let paths = paths.replace(ISA_PLACEHOLDER, isa);
                let cause = format!(
                    "the kernel pack {paths} is missing, so on {isa} these libraries have no GPU code"
                );
                causes.add(Severity::Error, path, isa, cause, REMEDY);
            }
            if claims.isas.is_empty() && !policy.gpus.processors().any(|(isa, _)| serves(isa)) {
                let cause = format!(
                    "the kernel pack {paths} is missing for every ISA, so these libraries have no GPU code"
                );
                causes.error(path, cause, REMEDY);
            }
        }
    }
    if seen { Ok(causes.findings()) } else { Err("no library refers to a kernel pack") }
}

/// Whether one of the paths that a library in `folder` tries leads to a pack for this target ID.
fn has_pack(view: &View, folder: &str, patterns: &[String], target: &str) -> bool {
    let relative = patterns.iter().filter(|pattern| !pattern.starts_with('/'));
    relative.map(|pattern| pattern.replace(ISA_PLACEHOLDER, target)).any(|pack| {
        // A pack serves the ISAs in its name, or every ISA if its name has none.
        let named: Vec<_> = Isa::all_in(file_name(&pack)).collect();
        let is_for_target =
            named.is_empty() || named.iter().any(|isa| target.split(':').next() == Some(isa));
        is_for_target && view.file_at(&format!("{folder}/{pack}")).is_some_and(|file| file.size > 0)
    })
}
