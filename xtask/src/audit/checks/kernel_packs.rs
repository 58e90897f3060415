//! A library whose GPU code was moved to .kpack files finds them, from its own folder.

use super::{Outcome, Subject};
use crate::audit::finding::Causes;
use crate::audit::view::{file_name, folder_of};
use crate::binary::gpu::ISA_PLACEHOLDER;
use crate::manifest::Severity;

const REMEDY: &str = "put .kpack/ where that path leads from the library's folder; uploads of loose files drop dot-folders";

pub fn check(Subject { view, claims, policy, .. }: &Subject) -> Outcome {
    let (mut causes, mut seen) = (Causes::default(), false);
    for (path, binary) in view.payloads() {
        for patterns in binary.gpu.iter().flat_map(|code| &code.kernel_packs) {
            seen = true;
            let exists = |target: &str| {
                let mut packs = patterns
                    .iter()
                    .filter(|pattern| !pattern.starts_with('/'))
                    .map(|pattern| pattern.replace(ISA_PLACEHOLDER, target));
                // A pack that is named outright serves the ISAs in its name, or any if it has none.
                packs.any(|pack| {
                    let named: Vec<_> = crate::types::Isa::all_in(file_name(&pack)).collect();
                    (named.is_empty()
                        || named.iter().any(|isa| target.split(':').next() == Some(isa)))
                        && view
                            .file_at(&format!("{}/{pack}", folder_of(path)))
                            .is_some_and(|file| file.size > 0)
                })
            };
            let serves = |isa| {
                policy
                    .gpus
                    .devices(isa)
                    .iter()
                    .all(|device| device.target_ids().iter().any(|target| exists(target)))
            };
            for isa in claims.isas.iter().filter(|isa| !serves(isa)) {
                let cause = format!(
                    "the kernels for {isa} are not at {} from",
                    patterns.join(" or ").replace(ISA_PLACEHOLDER, isa)
                );
                causes.add(Severity::Error, path, isa, cause, REMEDY);
            }
            if claims.isas.is_empty() && !policy.gpus.processors().any(|(isa, _)| serves(isa)) {
                causes.error(
                    path,
                    format!("no ISA has its kernels at {} from", patterns.join(" or ")),
                    REMEDY,
                );
            }
        }
    }
    if seen { Ok(causes.findings()) } else { Err("no library refers to a kernel pack") }
}
