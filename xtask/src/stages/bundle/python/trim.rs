//! Leaves out what the recipe lists, unless a file that stays needs it.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};

use super::Prefix;
use crate::formats::archive::Node;
use crate::formats::binary::elf::Elf;
use crate::formats::types::Glob;
use crate::sys::{Result, fault, files};

pub fn apply(prefix: &mut Prefix, patterns: &[Glob]) -> Result<()> {
    let mut trimmed: BTreeMap<Utf8PathBuf, &Glob> = BTreeMap::new();
    for (path, _) in prefix.tree.iter() {
        let own = || patterns.iter().find(|pattern| prefix.matches(pattern, path));
        if let Some(pattern) =
            path.parent().and_then(|folder| trimmed.get(folder).copied()).or_else(own)
        {
            trimmed.insert(path.to_owned(), pattern);
        }
    }
    // Kernel packs live in dot-folders, where nobody who writes a pattern sees them.
    let is_hidden = |path: &Utf8Path| {
        files::parent(path).iter().any(|part| part.starts_with('.') && part != ".")
    };
    let names_dot = |pattern: &Glob| pattern.as_str().split('/').any(|part| part.starts_with('.'));
    let spared = trimmed.iter().filter(|(path, pattern)| is_hidden(path) && !names_dot(pattern));
    let spared: BTreeSet<Utf8PathBuf> =
        spared.flat_map(|(path, _)| path.ancestors()).map(Utf8Path::to_owned).collect();
    trimmed.retain(|path, _| !spared.contains(path));
    prefix.tree.retain(|path| !trimmed.contains_key(path));
    require_unneeded(prefix, &trimmed)
}

/// What is needed only at run time is the audit's to find.
fn require_unneeded(prefix: &Prefix, trimmed: &BTreeMap<Utf8PathBuf, &Glob>) -> Result<()> {
    let kept: BTreeSet<&str> =
        prefix.tree.iter().filter_map(|(path, _)| path.file_name()).collect();
    let gone: BTreeMap<&str, &Utf8PathBuf> = trimmed
        .keys()
        .filter_map(|path| Some((path.file_name().filter(|name| !kept.contains(name))?, path)))
        .collect();
    let mut faults = Vec::new();
    for (path, node) in prefix.tree.iter() {
        let needs: Vec<Utf8PathBuf> = match node {
            Node::Symlink { target } => {
                files::inside(&files::parent(path).join(target)).into_iter().collect()
            }
            _ => {
                let linked = node
                    .path_on_disk()
                    .and_then(|file| Elf::open(file).ok())
                    .map(|elf| elf.dynamic.needed);
                let names = linked.into_iter().flatten();
                names.filter_map(|name| gone.get(&*name).copied()).cloned().collect()
            }
        };
        for (need, pattern) in needs.iter().filter_map(|need| trimmed.get_key_value(need)) {
            faults.push(format!("\n  `{pattern}` would remove {need}, which {path} needs"));
        }
    }
    if faults.is_empty() {
        return Ok(());
    }
    Err(fault!("`python.trim` removes too much:{}", faults.concat())
        .help("narrow the pattern, or trim what needs the file too"))
}
