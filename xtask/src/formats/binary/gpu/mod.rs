//! AMD GPU code inside a host file: fat binaries, and references to kernel packs.

mod fatbin;
pub mod kpack;
mod target;

use std::collections::BTreeMap;

pub use self::fatbin::CodeObject;
pub use self::kpack::ISA_PLACEHOLDER;
pub use self::target::{Device, TargetId};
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
                    kernel_packs = kpack::references(section)?;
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
