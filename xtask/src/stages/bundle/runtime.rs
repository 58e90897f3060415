//! The part of a bundle that was not built here: the files of the SDK, the inputs and the sysroot.

use camino::Utf8Path;

use super::closure::{Closure, Foreign};
use crate::formats::archive::{Node, Tree};
use crate::formats::binary::elf::Elf;
use crate::formats::notice::Notice;
use crate::formats::plan::Target;
use crate::formats::recipe::Policy;
use crate::formats::types::Os;
use crate::sys::{Result, fault, files};

#[derive(Default)]
pub struct Runtime {
    pub files: Tree,
    pub notices: Vec<Notice>,
}

impl Runtime {
    /// The closure's libraries, with their data and their links, in `folder`.
    pub(super) fn of(
        closure: &Closure,
        foreign: &Foreign,
        folder: &Utf8Path,
        target: &Target,
        policy: &Policy,
    ) -> Result<Self> {
        let mut files = Tree::default();
        let mut notices = foreign.licenses(closure.foreign.values())?;
        for (name, path) in closure.foreign.iter().chain(&closure.vendor) {
            files.insert(folder.join(name), relocated(path, target.os)?.executable(false));
        }
        if let Some(sdk) = &foreign.toolchain.rocm
            && !closure.vendor.is_empty()
        {
            for path in closure.vendor.values() {
                for data in sdk.data_files(path, &target.isas, policy)? {
                    add_data(&mut files, folder, path, &data)?;
                }
            }
            let taken: Vec<_> = closure.vendor.values().cloned().collect();
            notices.extend(sdk.licenses(&taken, policy)?);
        }
        for (name, target) in &closure.links {
            if files.get(&folder.join(target)).is_some() {
                files.insert(folder.join(name), Node::Symlink { target: target.clone() });
            }
        }
        Ok(Self { files, notices })
    }
}

/// Adds a data file that `library` reads at the path `relative`. The bundle has the library in
/// `folder`.
fn add_data(
    tree: &mut Tree,
    folder: &Utf8Path,
    library: &Utf8Path,
    relative: &Utf8Path,
) -> Result<()> {
    let path = files::normalise_relative(&folder.join(relative)).ok_or_else(|| {
        fault!("{library} reads {relative}, which would be outside the bundle")
            .help("set `bundle.folder`, so that the libraries are one level down")
    })?;
    let source = files::parent(library).join(relative).canonicalize_utf8()?;
    tree.insert(path, Node::on_disk(&source)?.executable(false));
    Ok(())
}

/// The file with `$ORIGIN` as its RPATH. Unlike a RUNPATH, an RPATH is inherited by vendor
/// libraries that have no search path, and takes precedence over any LD_LIBRARY_PATH that a
/// launcher sets.
pub(super) fn relocated(path: &Utf8Path, os: Os) -> Result<Node> {
    if os != Os::Linux {
        return Node::on_disk(path);
    }
    let dynamic = Elf::open(path)?.dynamic;
    if dynamic.search_path().next().is_none() {
        return Node::on_disk(path);
    }
    let edits = dynamic.replace_search_path("$ORIGIN", true).ok_or_else(|| {
        fault!("the search path of {path} is too short to be replaced")
            .help("use a library that has no search path, or one that starts with $ORIGIN")
    })?;
    Ok(Node::on_disk(path)?.edited(edits))
}
