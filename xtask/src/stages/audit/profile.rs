//! What an artifact contains and needs, for comparisons and reports. Nothing here passes or fails.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;

use super::dlls::Provider;
use super::linkage::Fault;
use super::{Subject, checks};
use crate::formats::artifact::{
    Artifact, Claims, Entry, FileType, Inventory, View, file_name, folder_of, shown,
};
use crate::formats::manifest::Share;
use crate::formats::recipe::Policy;
use crate::formats::types::Version;
use crate::gpu;
use crate::sys::Result;

/// The report gives each share a colour, and more colours would be hard to tell apart.
const MAX_SHARES: usize = 7;

pub struct Profile {
    pub files: Inventory,
    pub programs: BTreeSet<String>,
    pub isas: BTreeSet<String>,
    pub outside_libraries: BTreeSet<String>,
    pub glibc_floor: Option<Version>,
}

impl Profile {
    pub fn of(path: &Utf8Path, policy: &Policy) -> Result<Self> {
        let view = &View::open(path, None)?;
        let files = Inventory::of(view, path)?;
        let claims = &Claims { arch: view.main_arch(), ..Claims::default() };
        let artifact = Artifact { view, claims, policy };
        let programs = view.entries.iter().filter(|(path, entry)| is_program(path, entry));
        super::examine(artifact, |subject| Self {
            files,
            programs: programs.map(|(path, _)| file_name(path).to_owned()).collect(),
            isas: gpu::rocm::served_isas(&artifact).map(ToString::to_string).collect(),
            outside_libraries: subject.host_libraries().chain(missing(subject)).collect(),
            glibc_floor: checks::glibc_floor(subject),
        })
    }
}

fn is_program(path: &str, entry: &Entry) -> bool {
    entry.file().is_some_and(|file| match &file.content {
        FileType::Elf(binary) => binary.elf.is_program(),
        FileType::Pe(Ok(image)) => image.pe.is_program,
        FileType::Script(_) => folder_of(path).ends_with("/bin"),
        _ => false,
    })
}

fn missing<'a>(subject: &'a Subject) -> impl Iterator<Item = String> + 'a {
    let sonames = subject.linkage.faults.iter().filter_map(|(_, fault)| match fault {
        Fault::MissingLibrary { name, .. } => Some(name.clone()),
        _ => None,
    });
    let dlls = subject.dlls.imports().filter(|(_, provider)| matches!(provider, Provider::Missing));
    sonames.chain(dlls.map(|(name, _)| name))
}

/// Splits the unpacked size among the largest files and folders, which do not overlap. A last share
/// with an empty path has the rest.
pub fn shares(view: &View) -> Vec<Share> {
    let mut sizes = BTreeMap::<&str, u64>::new();
    let mut counted = BTreeSet::new();
    // Hard links are stored once.
    for (path, file) in view.files().filter(|(_, file)| counted.insert(std::ptr::from_ref(*file))) {
        // The file counts towards itself and each folder above it.
        let mut ancestor = path;
        loop {
            *sizes.entry(ancestor).or_default() += file.size;
            if ancestor == view.root {
                break;
            }
            ancestor = folder_of(ancestor);
        }
    }
    let size = |path: &str| sizes.get(path).copied().unwrap_or(0);
    let total = size(view.root);
    let mut open = view.children(view.root);
    let mut parts = Vec::new();
    while let Some(path) = open.pop() {
        // A large folder is split into its children, unless all of them are small.
        let inside = if size(path) > total / 4 { view.children(path) } else { Vec::new() };
        if inside.iter().any(|child| size(child) > size(path) / 10) {
            open.extend(inside);
        } else if size(path) > 0 {
            parts.push(Share { path: shown(path).to_owned(), size: size(path) });
        }
    }
    parts.sort_by(|a, b| b.size.cmp(&a.size).then_with(|| a.path.cmp(&b.path)));
    let rest: u64 = parts.split_off(parts.len().min(MAX_SHARES)).iter().map(|part| part.size).sum();
    if rest > 0 {
        parts.push(Share { path: String::new(), size: rest });
    }
    parts
}
