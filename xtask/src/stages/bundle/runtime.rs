//! The part of a bundle that was not built here: the files of the SDK, the inputs and the sysroot.

use camino::Utf8Path;

use super::closure::{Closure, Foreign};
use super::search_path::relocated;
use super::vendor::Vendor;
use crate::formats::archive::{Node, Tree};
use crate::formats::manifest::Component;
use crate::formats::notice::Notice;
use crate::sys::{Result, fault, files};

#[derive(Default)]
pub struct Runtime {
    pub files: Tree,
    pub notices: Vec<Notice>,
    /// The libraries of the SDK.
    pub libraries: Vec<Component>,
}

impl Runtime {
    /// The closure's libraries, with their data and their links, in `folder`.
    pub(super) fn of(
        closure: &Closure,
        foreign: &Foreign,
        folder: &Utf8Path,
        vendor: &Vendor,
    ) -> Result<Self> {
        let (target, policy) = (vendor.target, &vendor.context.policy);
        let mut files = Tree::default();
        let mut notices = foreign.licenses(closure.foreign.values())?;
        for (name, path) in &closure.foreign {
            files.insert(
                folder.join(name),
                relocated(path, "$ORIGIN", target.os)?.executable(false),
            );
        }
        let mut libraries = Vec::new();
        // A stub needs neither the data nor the licence of the library that it replaces.
        let mut taken = Vec::new();
        for (name, path) in &closure.vendor {
            let (node, component) = vendor.prepare(name, path)?;
            files.insert(folder.join(name), node);
            libraries.push(component);
            if !vendor.is_stub(name) {
                taken.push(path.clone());
            }
        }
        if let Some(sdk) = &foreign.toolchain.rocm
            && !taken.is_empty()
        {
            for path in &taken {
                for data in sdk.data_files(path, &target.isas, policy)? {
                    add_data(&mut files, folder, path, &data)?;
                }
            }
            notices.extend(sdk.licenses(&taken, policy)?);
        }
        for (name, target) in &closure.links {
            if files.get(&folder.join(target)).is_some() {
                files.insert(folder.join(name), Node::Symlink { target: target.clone() });
            }
        }
        Ok(Self { files, notices, libraries })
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
