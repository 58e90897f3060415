//! A comparison, for people.

use std::fmt::{self, Formatter};

use super::{AssetDiff, Changes, Diff, OldAndNew};
use crate::formats::types::{Size, Version};
use crate::sys::ui::escape;

/// The text lists at most this many files. The JSON has them all.
const MAX_FILES: usize = 40;

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Changes { added, removed } = &self.assets;
        for (mark, names) in [('-', removed), ('+', added), ('=', &self.unchanged)] {
            names.iter().try_for_each(|name| writeln!(f, "{mark} {}", escape(name)))?;
        }
        self.changed.iter().try_for_each(|asset| asset.fmt(f))?;
        let counts = [added.len(), removed.len(), self.changed.len(), self.unchanged.len()];
        let [added, removed, changed, same] = counts;
        write!(f, "{added} added, {removed} removed, {changed} changed, {same} the same")
    }
}

impl fmt::Display for AssetDiff {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "~ {} -> {}", escape(&self.name.old), escape(&self.name.new))?;
        writeln!(f, "    size: {} -> {}", Size(self.size.old), Size(self.size.new))?;
        let OldAndNew { old, new } = &self.glibc_floor;
        if old != new {
            let floor = |floor: &Option<Version>| {
                floor.as_ref().map_or("none".to_owned(), Version::to_string)
            };
            writeln!(f, "    glibc floor: {} -> {}", floor(old), floor(new))?;
        }
        for (what, Changes { added, removed }) in [
            ("ISAs", &self.isas),
            ("programs", &self.programs),
            ("outside libraries", &self.outside_libraries),
        ] {
            let marked = |mark, names: &[String]| {
                String::from_iter(names.iter().map(|name| format!(" {mark}{}", escape(name))))
            };
            if added.len() + removed.len() > 0 {
                writeln!(f, "    {what}:{}{}", marked('-', removed), marked('+', added))?;
            }
        }
        let mut files = Vec::from_iter(&self.files);
        files.sort_by_key(|(_, size)| {
            std::cmp::Reverse(size.old.unwrap_or(0).abs_diff(size.new.unwrap_or(0)))
        });
        for (path, size) in files.iter().take(MAX_FILES) {
            let path = escape(path);
            match (size.old.map(Size), size.new.map(Size)) {
                (Some(old), Some(new)) => writeln!(f, "    ~ {path} ({old} -> {new})"),
                (Some(old), None) => writeln!(f, "    - {path} ({old})"),
                (None, new) => writeln!(f, "    + {path} ({})", new.unwrap_or(Size(0))),
            }?;
        }
        match files.len().saturating_sub(MAX_FILES) {
            0 => Ok(()),
            more => writeln!(f, "    and {more} more files, which --json lists"),
        }
    }
}
