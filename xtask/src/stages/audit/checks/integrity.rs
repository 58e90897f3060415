//! The artifact can be read to its end, is not empty, and has no damaged compiled file.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{Causes, error};
use crate::formats::artifact::{FileType, file_name};
use crate::formats::manifest::Severity;
use crate::formats::types::{Glob, Os};

pub fn check(Subject { view, claims, policy, .. }: &Subject) -> Outcome {
    if !view.damage.is_empty() {
        let causes: Vec<&str> = view.damage.iter().map(|(_, cause)| cause.as_str()).collect();
        let concerns = view.damage.iter().map(|(name, _)| (name, name));
        let remedy = "download or pack it again, with all its parts and no others";
        return Ok(vec![error(concerns, causes.join("; "), remedy)]);
    }
    let mut causes = Causes::default();
    if view.files().next().is_none() {
        causes.error(view.root, "there is no file in it", "check what was packed");
    }
    let remedy = "build or copy it again; strip and patchelf are known to damage some files";
    for (path, file) in view.files() {
        match &file.content {
            FileType::Malformed(cause) => {
                causes.error(path, format!("a damaged ELF file ({cause})"), remedy)
            }
            FileType::Pe(Err(cause)) if view.os == Os::Windows => {
                causes.error(path, format!("a damaged PE file ({cause})"), remedy)
            }
            FileType::Pe(_) => {}
            _ if view.os == Os::Windows && Os::is_pe_name(path) => {
                causes.error(path, "not a PE file", remedy)
            }
            _ if file.size == 0 && path.ends_with(".so") => {
                causes.error(path, "an empty library", remedy)
            }
            _ => {}
        }
    }
    for (path, binary) in view.gpu_views() {
        if let Err(cause) = binary.gpu {
            causes.error(path, format!("damaged GPU code ({cause})"), remedy);
        }
        for cause in binary.gpu.iter().flat_map(|code| &code.unknown_format) {
            // A release copies these from the SDK, whose own runtime knows their format.
            if claims.is_own && Glob::any(&policy.runtime.vendor_libraries, file_name(path)) {
                let cause = format!("GPU code that could not be checked ({cause})");
                causes.add(Severity::Warning, path, file_name(path), cause, "upgrade crossdock");
            } else {
                causes.error(path, format!("damaged GPU code ({cause})"), remedy);
            }
        }
    }
    Ok(causes.findings())
}
