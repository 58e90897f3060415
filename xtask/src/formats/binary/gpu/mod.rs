//! AMD GPU code inside a host binary: fat binaries, references to kernel packs, and the rules for
//! which GPUs can run which target IDs.

mod fatbin;
mod mover;
mod repack;
mod trim;

use std::collections::BTreeMap;

pub use self::fatbin::CodeObject;
use self::fatbin::{Bundle, Unreadable};
pub use self::trim::{Trimmed, has_fat_binaries, trim};
use super::{Bytes, Malformed, Section, Sections};

#[derive(Debug, Default)]
pub struct GpuCode {
    /// The number of fat binaries with each set of code objects. Every source file gives one fat
    /// binary. Empty if the code is in kernel packs.
    pub fat_binaries: BTreeMap<Vec<CodeObject>, usize>,
    /// The search paths of each kernel pack reference, relative to the file's folder.
    pub kernel_packs: Vec<Vec<String>>,
    /// Why the rest of its fat binaries were not read, if one is in a format that is not known.
    pub unknown_format: Option<String>,
}

impl GpuCode {
    /// `registers` says that the file imports `__hipRegisterFatBinary`. Such a file is scanned for
    /// fat binaries even if it has no section headers.
    pub fn read(
        bytes: Bytes,
        sections: Option<&Sections>,
        registers: bool,
    ) -> Result<Self, Malformed> {
        let mut fat_binaries = BTreeMap::new();
        let mut kernel_packs = Vec::new();
        let mut count = |bundle: &mut Bundle| {
            *fat_binaries.entry(bundle.code_objects()?).or_default() += 1;
            Ok(())
        };
        let mut read = Ok(());
        match sections {
            Some(sections) => {
                // AMD's splitter cuts whole pages out of the fat binaries, and what it leaves is
                // neither readable nor used.
                if let Some(section) = sections.get(Section::KERNEL_PACKS)? {
                    kernel_packs = kpack_references(section)?;
                }
                if kernel_packs.is_empty()
                    && let Some(section) = sections.get(Section::FAT_BINARIES)?
                {
                    read = fatbin::in_section(section, &mut count);
                }
            }
            None if registers => read = fatbin::in_file(bytes, &mut count),
            None => {}
        }
        let unknown_format = match read {
            Ok(()) => None,
            Err(Unreadable::UnknownFormat(cause)) => Some(cause),
            Err(Unreadable::Damaged(cause)) => return Err(cause),
        };
        Ok(Self { fat_binaries, kernel_packs, unknown_format })
    }

    pub fn is_empty(&self) -> bool {
        self.fat_binaries.is_empty()
            && self.kernel_packs.is_empty()
            && self.unknown_format.is_none()
    }
}

/// In a path, the runtime replaces this with the GPU's ISA.
pub const ISA_PLACEHOLDER: &str = "@GFXARCH@";

/// The HIP runtime reads at most this much of a reference.
const MAX_REFERENCE_SIZE: u64 = 64 << 10;

/// Parses `.rocm_kpack_ref`, which says where a library looks for GPU code that was moved out of
/// it.
pub fn kpack_references(section: Bytes) -> Result<Vec<Vec<String>>, Malformed> {
    let data = section.read(0, section.len().min(MAX_REFERENCE_SIZE), "kernel pack reference")?;
    let mut rest = &data[..];
    let mut references = Vec::new();
    while let Some(start) = rest.iter().position(|byte| *byte != 0) {
        rest = &rest[start..];
        let value =
            rmpv::decode::read_value_with_max_depth(&mut rest, 16).unwrap_or(rmpv::Value::Nil);
        let paths = value["kpack_search_paths"].as_array().into_iter().flatten();
        let paths: Vec<String> =
            paths.filter_map(|path| path.as_str().map(str::to_owned)).collect();
        if paths.is_empty() {
            return Err("its kernel pack reference has no search path".into());
        }
        references.push(paths);
    }
    Ok(references)
}

/// The SPIR-V target, which is compiled at run time for any GPU.
const PORTABLE: &str = "amdgcnspirv";

/// An ISA with optional feature settings, such as `gfx90a:xnack-`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TargetId(pub String);

/// A GPU and its feature settings. A feature is `None` if the GPU does not have it.
#[derive(Debug, Clone, Copy)]
pub struct Device<'a> {
    pub isa: &'a str,
    /// The generic target that includes it.
    pub generic: Option<&'a str>,
    pub sramecc: Option<bool>,
    pub xnack: Option<bool>,
}

impl TargetId {
    pub fn processor(&self) -> &str {
        self.0.split(':').next().unwrap_or_default()
    }

    /// Whether `device` can run this code. A feature that the ID omits may be on or off, and one
    /// that it states must match.
    pub fn runs_on(&self, device: &Device) -> bool {
        let agrees = |feature: &str| {
            let on = Some(feature.ends_with('+'));
            match feature.trim_end_matches(['+', '-']) {
                "sramecc" => device.sramecc == on,
                "xnack" => device.xnack == on,
                _ => false,
            }
        };
        [Some(device.isa), device.generic, Some(PORTABLE)].contains(&Some(self.processor()))
            && self.0.split(':').skip(1).all(agrees)
    }
}

impl Device<'_> {
    /// Every target ID whose code it runs.
    pub fn target_ids(&self) -> Vec<String> {
        let mut ids: Vec<String> =
            [Some(self.isa), self.generic].into_iter().flatten().map(str::to_owned).collect();
        for (name, state) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if let Some(on) = state {
                let sign = if on { '+' } else { '-' };
                ids.extend(ids.clone().iter().map(|id| format!("{id}:{name}{sign}")));
            }
        }
        ids
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn features_and_generic_targets_follow_the_runtime() {
        let mi200 =
            Device { isa: "gfx90a", generic: None, sramecc: Some(true), xnack: Some(false) };
        let navi =
            Device { isa: "gfx1100", generic: Some("gfx11-generic"), sramecc: None, xnack: None };
        for (target, device, runs) in [
            ("gfx90a", mi200, true),
            ("gfx90a:sramecc+:xnack-", mi200, true),
            ("gfx90a:xnack+", mi200, false),
            ("gfx90a:sramecc-", mi200, false),
            ("gfx9-generic", mi200, false),
            ("gfx11-generic", navi, true),
            ("gfx1100:xnack-", navi, false),
            ("gfx1101", navi, false),
            ("amdgcnspirv", navi, true),
        ] {
            assert_eq!(
                TargetId(target.to_owned()).runs_on(&device),
                runs,
                "{target} on {device:?}"
            );
        }
    }
}
