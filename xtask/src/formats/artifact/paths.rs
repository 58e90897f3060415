//! Paths inside a view, resolved as the kernel would resolve them after unpacking.

use super::{Entry, EntryKind, File, View};
use crate::formats::types::Os;

/// The root of a relocatable bundle in a view. It contains a zero byte, so that no absolute path
/// stored in a file can point into it.
pub const MOUNT: &str = "/\0";
/// Linux follows at most this many symlinks in one path.
const MAX_LINKS: usize = 40;

/// Converts a path in the view to the form for messages: relative to the bundle's top folder.
pub fn shown(path: &str) -> &str {
    let inside = path.strip_prefix(MOUNT).unwrap_or(path).trim_start_matches('/');
    if inside.is_empty() { "." } else { inside }
}

/// Like `shown`, but leaves text that is not a path in the bundle unchanged.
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
    /// Follows symlinks, and returns the real path and its entry. `None` if any step is missing or
    /// leaves the view.
    pub fn resolve(&self, path: &str) -> Option<(&str, &Entry)> {
        let mut pending: Vec<&str> = path.strip_prefix(self.root)?.rsplit('/').collect();
        let (mut current, mut entry) = self.entries.get_key_value(self.root)?;
        let mut links = 0;
        while let Some(part) = pending.pop() {
            if !matches!(entry.kind, EntryKind::Folder) {
                return None;
            }
            let (next, next_entry) = match part {
                "" | "." => continue,
                ".." => self.entries.get_key_value(folder_of(current))?,
                name => self.entry(&format!("{current}/{name}"))?,
            };
            let EntryKind::Symlink(target) = &next_entry.kind else {
                current = next;
                entry = next_entry;
                continue;
            };
            links += 1;
            if links > MAX_LINKS || target.is_empty() {
                return None;
            }
            if target.starts_with('/') {
                (current, entry) = self.entries.get_key_value("")?;
            }
            pending.extend(target.rsplit('/'));
        }
        Some((current, entry))
    }

    fn entry(&self, path: &str) -> Option<(&String, &Entry)> {
        match self.entries.get_key_value(path) {
            None if self.os == Os::Windows => {
                self.entries.get_key_value(self.by_lower_case.get(&path.to_lowercase())?)
            }
            exact => exact,
        }
    }

    pub fn file_at(&self, path: &str) -> Option<&File> {
        self.resolve(path)?.1.file()
    }

    /// Whether a path is outside the bundle or escapes it with `..`. Symlinks are not followed.
    pub fn is_outside(&self, path: &str) -> bool {
        let Some(inside) = path.strip_prefix(self.root) else { return true };
        let step = |depth: usize, part| match part {
            "" | "." => Some(depth),
            ".." => depth.checked_sub(1),
            _ => Some(depth + 1),
        };
        inside.split('/').try_fold(0, step).is_none()
    }

    /// All entries below `folder`, which must be a real path.
    pub fn below(&self, folder: &str) -> impl Iterator<Item = (&str, &Entry)> + use<'_> {
        // `0` is the character after `/`, so this range has every path that starts with `folder/`.
        self.entries
            .range(format!("{folder}/")..format!("{folder}0"))
            .map(|(path, entry)| (path.as_str(), entry))
    }

    /// The paths of a folder's direct children.
    pub fn children(&self, folder: &str) -> Vec<&str> {
        let Some((real, _)) = self.resolve(folder) else { return Vec::new() };
        self.below(real).map(|(path, _)| path).filter(|path| folder_of(path) == real).collect()
    }
}
