//! Paths inside a view, resolved as the kernel would resolve them after unpacking.

use super::{Entry, File, Kind, View};
use crate::formats::types::Os;

/// Where a relocatable bundle lies. No text in a file can hold the zero byte.
pub const MOUNT: &str = "/\0";
/// Linux follows at most this many symlinks in one path.
const MAX_LINKS: usize = 40;

/// A path of the view as people know it: from the bundle's top folder.
pub fn shown(path: &str) -> &str {
    let inside = path.strip_prefix(MOUNT).unwrap_or(path).trim_start_matches('/');
    if inside.is_empty() { "." } else { inside }
}

/// The same for text that may be no path of the view at all.
pub fn unmounted(text: &str) -> &str {
    if text.starts_with(MOUNT) { shown(text) } else { text }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

impl View {
    /// The real path, and the entry there, if every step stays inside and exists.
    pub fn resolve(&self, path: &str) -> Option<(&str, &Entry)> {
        let mut pending: Vec<&str> = path.strip_prefix(self.root)?.rsplit('/').collect();
        let mut at = self.entries.get_key_value(self.root)?;
        let mut links = 0;
        while let Some(part) = pending.pop() {
            if !matches!(at.1.kind, Kind::Folder) {
                return None;
            }
            let next = match part {
                "" | "." => continue,
                ".." => self.entries.get_key_value(folder_of(at.0))?,
                name => self.entry(&format!("{}/{name}", at.0))?,
            };
            let Kind::Symlink(target) = &next.1.kind else {
                at = next;
                continue;
            };
            links += 1;
            if links > MAX_LINKS || target.is_empty() {
                return None;
            }
            if target.starts_with('/') {
                at = self.entries.get_key_value("")?;
            }
            pending.extend(target.rsplit('/'));
        }
        Some((at.0, at.1))
    }

    fn entry(&self, path: &str) -> Option<(&String, &Entry)> {
        match self.entries.get_key_value(path) {
            None if self.os == Os::Windows => {
                self.entries.get_key_value(self.folded.get(&path.to_lowercase())?)
            }
            exact => exact,
        }
    }

    pub fn file_at(&self, path: &str) -> Option<&File> {
        self.resolve(path)?.1.file()
    }

    /// Whether a path, read as text, is outside the bundle or climbs out of it.
    pub fn is_outside(&self, path: &str) -> bool {
        let Some(inside) = path.strip_prefix(self.root) else { return true };
        let step = |depth: usize, part| match part {
            "" | "." => Some(depth),
            ".." => depth.checked_sub(1),
            _ => Some(depth + 1),
        };
        inside.split('/').try_fold(0, step).is_none()
    }

    /// The paths of everything below a folder that is given by its real path.
    pub fn below(&self, folder: &str) -> impl Iterator<Item = (&str, &Entry)> + use<'_> {
        // `0` follows `/`.
        self.entries
            .range(format!("{folder}/")..format!("{folder}0"))
            .map(|(path, entry)| (path.as_str(), entry))
    }

    /// The paths of what is directly in a folder.
    pub fn children(&self, folder: &str) -> Vec<&str> {
        let Some((real, _)) = self.resolve(folder) else { return Vec::new() };
        self.below(real).map(|(path, _)| path).filter(|path| folder_of(path) == real).collect()
    }
}
