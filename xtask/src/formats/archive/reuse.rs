//! Lets a tar.gz take the compressed blocks of large files from an archive that has the same files.
//!
//! A large file's blocks hold nothing else, and each is compressed by itself. So the result is the
//! same, byte for byte, as if the file had been compressed again.

use std::collections::BTreeMap;
use std::io;

use camino::{Utf8Path, Utf8PathBuf};
use rayon::prelude::*;

use super::deflate::BLOCK;
use super::index::{Block, Layout};
use super::{FileSource, Format, Tree};
use crate::formats::types::Sha256;
use crate::sys::{Result, platform};

/// The large files of the archives that have been written.
#[derive(Default)]
pub struct Compressed(BTreeMap<Sha256, Stored>);

/// The first blocks of a file.
pub struct Stored {
    archive: Utf8PathBuf,
    blocks: Vec<Block>,
}

impl Compressed {
    /// Adds the files of `tree`, which was packed into the one file `archive` with this `layout`.
    pub fn add(&mut self, archive: &Utf8Path, tree: &Tree, layout: &Layout) -> Result<()> {
        let is_zip = Format::of(archive.as_str())? == Format::Zip;
        let files = tree.files().map(|(_, content)| content).zip(&layout.starts);
        let large: Vec<_> = files.filter(|(content, _)| content.size() >= BLOCK as u64).collect();
        let stored = |(content, start): (&FileSource, &u64)| {
            let first = layout.blocks.partition_point(|block| block.unpacked.end <= *start);
            // In a zip, the short last block of each file also ends its deflate stream.
            let count = if is_zip {
                content.size() / BLOCK as u64
            } else {
                content.size().div_ceil(BLOCK as u64)
            };
            let blocks = layout.blocks[first..][..count as usize].to_vec();
            Ok((content.sha256()?, Stored { archive: archive.to_owned(), blocks }))
        };
        self.0.extend(large.into_par_iter().map(stored).collect::<io::Result<Vec<_>>>()?);
        Ok(())
    }

    pub(super) fn find(&self, content: &FileSource) -> io::Result<Option<&Stored>> {
        if self.0.is_empty() { Ok(None) } else { Ok(self.0.get(&content.sha256()?)) }
    }
}

impl Stored {
    /// The compressed bytes of the file's block with this number.
    pub(super) fn block(&self, number: usize) -> io::Result<Option<Vec<u8>>> {
        let Some(Block { packed, .. }) = self.blocks.get(number) else { return Ok(None) };
        let mut bytes = vec![0; (packed.end - packed.start) as usize];
        let archive = fs_err::File::open(&self.archive)?;
        platform::read_exact_at(archive.file(), &mut bytes, packed.start)?;
        Ok(Some(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::archive::{EARLIEST, Node, pack, write_tar_gz};
    use crate::sys::Scratch;

    #[test]
    fn blocks_are_taken_from_the_archive_and_change_no_byte() {
        let scratch = Scratch::in_temp().unwrap();
        let mut tree = Tree::default();
        for (name, length) in [("a", 9), ("b", BLOCK), ("c", 0), ("d", 2 * BLOCK + 5), ("e", 70)] {
            let data: Vec<u8> = (0..length).map(|n| ((n + length) / 977) as u8).collect();
            tree.insert(name, Node::data(data));
        }
        let package = |compressed: &Compressed| {
            let mut out = Vec::new();
            write_tar_gz(&tree.under("opt"), "./", EARLIEST, compressed, &mut out).unwrap();
            out
        };
        let fresh = package(&Compressed::default());
        for name in ["first.tar.gz", "first.zip"] {
            let packed = pack(&tree, EARLIEST, scratch.path(), name, None).unwrap();
            let archive = scratch.path().join(name);
            let mut compressed = Compressed::default();
            compressed.add(&archive, &tree, &packed.layout.unwrap()).unwrap();
            assert!(package(&compressed) == fresh, "{name}");
            fs_err::write(&archive, vec![0; packed.whole.size as usize]).unwrap();
            assert!(package(&compressed) != fresh, "{name} was not read");
        }
    }
}
