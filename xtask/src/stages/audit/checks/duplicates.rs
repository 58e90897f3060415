//! The same contents are not stored twice, as happens when symlinks are replaced by copies.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Outcome, Subject};
use crate::formats::archive::MIN_DUPLICATE_SIZE;
use crate::formats::artifact::finding::{error, list};
use crate::formats::artifact::{File, file_name, shown};
use crate::formats::types::Size;

pub fn check(Subject { view, .. }: &Subject) -> Outcome {
    let mut alike: BTreeMap<(u64, u32), Vec<(&str, &File)>> = BTreeMap::new();
    for (path, file) in view.files() {
        let is_compiled = file.binary().is_some() || file.image().is_some();
        if !is_compiled && file.size < MIN_DUPLICATE_SIZE {
            continue;
        }
        if let Some(crc) = file.crc {
            let copies = alike.entry((file.size, crc)).or_default();
            // Hard links are stored once.
            if !copies.iter().take(64).any(|(_, other)| std::ptr::eq(*other, file)) {
                copies.push((path, file));
            }
        }
    }
    alike.retain(|_, copies| copies.len() > 1);
    if alike.is_empty() {
        return Ok(Vec::new());
    }
    let wasted =
        Size(alike.iter().map(|((size, _), copies)| size * (copies.len() as u64 - 1)).sum());
    let groups = alike
        .values()
        .rev()
        .map(|copies| copies.iter().take(4).map(|(path, _)| shown(path)).join(" = "));
    let concerns = alike.values().rev().flatten().map(|(path, _)| (path, file_name(path)));
    let message = format!("{wasted} are copies: {}", list(groups));
    let remedy = "store them as links, and pack before any artifact upload";
    Ok(vec![error(concerns, message, remedy).warning()])
}
