//! Changes a search path where it stands. Nothing in the file moves, which is what makes this safe
//! on vendor libraries that patchelf and strip would damage.

use object::elf::{DT_RPATH, DT_RUNPATH};

use super::Dynamic;

/// Bytes to write over the file, at an offset.
pub type Edit = (u64, Vec<u8>);

/// Where a search path's tag and text are in the file.
#[derive(Debug, Clone, Copy)]
pub(super) struct Place {
    pub tag: u64,
    pub text: u64,
}

impl Dynamic {
    /// The edits that make `new` the search path; as an RPATH if it must be `inherited`. `None` if
    /// it does not fit.
    pub fn replace_search_path(&self, new: &str, inherited: bool) -> Option<Vec<Edit>> {
        let old =
            self.runpath.as_ref().or(self.rpath.as_ref()).filter(|old| old.len() >= new.len())?;
        let place = self.search_path_place?;
        let tag = if inherited || self.runpath.is_none() { DT_RPATH } else { DT_RUNPATH };
        let mut edits = vec![(place.tag, tag.0.to_le_bytes().to_vec())];
        // The rest of the old text stays, since a symbol's name may share its end.
        edits.extend((old != new).then(|| (place.text, [new.as_bytes(), &[0]].concat())));
        Some(edits)
    }
}
