//! What an archive is written from: a tree in memory, or a folder that is read as it is packed.

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;

use super::{Content, Node, Tree};
use crate::sys::{Result, files};

pub type Each<'a> = Box<dyn Iterator<Item = Result<(Utf8PathBuf, Node)>> + 'a>;

pub trait Members {
    /// The members in sorted order, with each folder before all that it holds.
    fn each(&self) -> Each<'_>;

    /// The bytes of all files together.
    fn content_size(&self) -> Result<u64> {
        self.each().map(|member| Ok(member?.1.content().map_or(0, Content::size))).sum()
    }
}

impl Members for Tree {
    fn each(&self) -> Each<'_> {
        Box::new(self.iter().map(|(name, node)| Ok((name.to_owned(), node.clone()))))
    }

    fn content_size(&self) -> Result<u64> {
        Ok(self.size())
    }
}

/// Everything under `folder`. Symlinks stay symlinks. Memory does not grow with the number of
/// files.
pub struct Walk<'a> {
    pub folder: &'a Utf8Path,
    /// What the folder itself is called. If empty, it is no member.
    pub top: &'a str,
}

impl Members for Walk<'_> {
    fn each(&self) -> Each<'_> {
        let top = (!self.top.is_empty()).then(|| Ok((self.top.into(), Node::Folder)));
        let below =
            walkdir::WalkDir::new(self.folder).min_depth(1).sort_by_file_name().into_iter().map(
                |entry| {
                    let path = files::utf8(entry?.into_path())?;
                    let name = path.strip_prefix(self.folder).expect("found under the folder");
                    Ok((Utf8Path::new(self.top).join(name), Node::on_disk(&path)?))
                },
            );
        Box::new(top.into_iter().chain(below))
    }
}

/// A member's name, with `/` between its parts on every system.
pub fn slashed(name: &Utf8Path) -> String {
    name.iter().join("/")
}
