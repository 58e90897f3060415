//! Stores identical large files once.

use std::collections::BTreeMap;

use camino::Utf8Path;
use rayon::prelude::*;

use super::{Content, Node, Tree};
use crate::formats::types::Sha256;
use crate::sys::Result;

/// Smaller files are not compared with each other.
pub const MIN_DUPLICATE_SIZE: u64 = 256 << 10;

impl Tree {
    /// Makes each later copy a hard link to the first. A symlink would change its `$ORIGIN`.
    pub fn link_duplicates(&mut self) -> Result<()> {
        let mut by_size = BTreeMap::<_, Vec<(&Utf8Path, &Content)>>::new();
        for (path, node) in self.iter() {
            if let Node::File { content, executable } = node
                && content.size() >= MIN_DUPLICATE_SIZE
            {
                by_size.entry((content.size(), *executable)).or_default().push((path, content));
            }
        }
        let mut links = Vec::new();
        for ((_, executable), files) in by_size.into_iter().filter(|(_, files)| files.len() > 1) {
            let digests = files.par_iter().map(|(_, content)| Sha256::of_reader(content.open()?));
            let mut firsts = BTreeMap::new();
            for ((path, _), digest) in files.iter().zip(digests.collect::<Result<Vec<_>, _>>()?) {
                let first = firsts.entry(digest).or_insert(path);
                if *first != path {
                    links.push((
                        path.to_path_buf(),
                        Node::HardLink { target: first.to_string(), executable },
                    ));
                }
            }
        }
        links.into_iter().for_each(|(path, link)| self.insert(path, link));
        Ok(())
    }
}
