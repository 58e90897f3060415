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
        let (mut files, mut notices) =
            (Tree::default(), foreign.licenses(closure.foreign.values())?);
        for (name, path) in closure.foreign.iter().chain(&closure.vendor) {
            files.insert(folder.join(name), relocated(path, target.os)?.executable(false));
        }
        if let Some(sdk) = foreign.toolchain.rocm.as_ref().filter(|_| !closure.vendor.is_empty()) {
            for path in closure.vendor.values() {
                for data in sdk.data_files(path, &target.isas, policy)? {
                    add_data(&mut files, folder, path, &data)?;
                }
            }
            notices
                .extend(sdk.licenses(&Vec::from_iter(closure.vendor.values().cloned()), policy)?);
        }
        for (name, target) in &closure.links {
            if files.get(&folder.join(target)).is_some() {
                files.insert(folder.join(name), Node::Symlink { target: target.clone() });
            }
        }
        Ok(Self { files, notices })
    }
}

/// Adds the file that `library`, which the bundle has in `folder`, reads at the path `relative`.
fn add_data(
    tree: &mut Tree,
    folder: &Utf8Path,
    library: &Utf8Path,
    relative: &Utf8Path,
) -> Result<()> {
    let place = files::inside(&folder.join(relative)).ok_or_else(|| {
        fault!("{library} reads {relative}, which would lie outside the bundle")
            .help("set `bundle.folder`, so that the libraries are one level down")
    })?;
    let source = files::parent(library).join(relative).canonicalize_utf8()?;
    tree.insert(place, Node::on_disk(&source)?.executable(false));
    Ok(())
}

/// The file with `$ORIGIN` as its RPATH. Unlike a RUNPATH, that also serves vendor libraries which
/// have no search path, and wins over the LD_LIBRARY_PATH that a launcher may set.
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
            .help("use libraries that have none, or one from $ORIGIN")
    })?;
    Ok(Node::on_disk(path)?.edited(edits))
}
