//! AMD GPU code inside a host file: fat binaries, and references to kernel packs.

mod fatbin;

use std::collections::BTreeMap;

pub use self::fatbin::CodeObject;
use super::{Bytes, Malformed, Section, Sections};

#[derive(Debug, Default)]
pub struct GpuCode {
    /// Each source file has a fat binary of its own. This counts those with the same code objects.
    /// There are none if kernel packs hold the code.
    pub fat_binaries: BTreeMap<Vec<CodeObject>, usize>,
    /// For each reference to a kernel pack, the paths that it tries, from the file's folder.
    pub kernel_packs: Vec<Vec<String>>,
}

impl GpuCode {
    /// A file that `registers` fat binaries is searched for them if it has no sections.
    pub fn read(
        bytes: Bytes,
        sections: Option<&Sections>,
        registers: bool,
    ) -> Result<Self, Malformed> {
        let (mut fat_binaries, mut kernel_packs) = (BTreeMap::new(), Vec::new());
        let mut count = |objects| *fat_binaries.entry(objects).or_default() += 1;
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
                    fatbin::in_section(section, &mut count)?;
                }
            }
            None if registers => fatbin::in_file(bytes, &mut count)?,
            None => {}
        }
        Ok(Self { fat_binaries, kernel_packs })
    }

    pub fn is_empty(&self) -> bool {
        self.fat_binaries.is_empty() && self.kernel_packs.is_empty()
    }
}

// `.rocm_kpack_ref`: where a library whose GPU code was moved out looks for it.

/// In a path, the runtime replaces this with the GPU's ISA.
pub const ISA_PLACEHOLDER: &str = "@GFXARCH@";

/// The runtime reads no more of one reference.
const LONGEST: u64 = 64 << 10;

pub fn kpack_references(section: Bytes) -> Result<Vec<Vec<String>>, Malformed> {
    let data = section.read(0, section.len().min(LONGEST), "kernel pack reference")?;
    let (mut rest, mut references) = (&data[..], Vec::new());
    while let Some(start) = rest.iter().position(|byte| *byte != 0) {
        rest = &rest[start..];
        let value =
            rmpv::decode::read_value_with_max_depth(&mut rest, 16).unwrap_or(rmpv::Value::Nil);
        let paths = value["kpack_search_paths"].as_array().into_iter().flatten();
        let paths: Vec<String> =
            paths.filter_map(|path| path.as_str().map(str::to_owned)).collect();
        if paths.is_empty() {
            return Err("its kernel pack reference names no path".into());
        }
        references.push(paths);
    }
    Ok(references)
}

// Target IDs, such as `gfx90a:xnack-`, and which GPUs run their code.

/// Compiled at run time, for whichever GPU is there.
const PORTABLE: &str = "amdgcnspirv";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TargetId(pub String);

/// A GPU in the state in which it runs. `None` is a feature that it does not have.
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

    /// A feature that the ID leaves out may be on or off; one that it states must agree.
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
