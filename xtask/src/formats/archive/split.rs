//! Cuts a stream into parts as it is written, and hashes each.

use std::io::{self, BufWriter, Write};

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;

use super::parts::MAX_PARTS;
use super::{Format, Members, Packed, Written, parts};
use crate::formats::types::{HashingWriter, Sha256, Size};
use crate::sys::Result;

struct Splitter<'a> {
    folder: &'a Utf8Path,
    limit: u64,
    /// Opened by its first byte, so that no part is empty.
    open: Option<(HashingWriter<BufWriter<fs::File>>, u64)>,
    closed: Vec<Written>,
}

/// Writes `tree` into `folder` as `name`, or as its parts and their count if it passes `limit`.
/// The folder is the caller's scratch: a failure leaves pieces in it.
pub fn write(
    tree: &dyn Members,
    time: jiff::Timestamp,
    folder: &Utf8Path,
    name: &str,
    limit: Size,
) -> Result<Packed> {
    let mut splitter = Splitter { folder, limit: limit.0, open: None, closed: Vec::new() };
    let packed = super::stream(tree, Format::TarGz, time, &mut splitter)?;
    splitter.close()?;
    let count = splitter.closed.len();
    if count == 1 {
        fs::rename(numbered(folder, 0), folder.join(name))?;
        return Ok(packed);
    }
    let base = parts::base_for(name);
    let mut pieces = Vec::new();
    for (index, written) in splitter.closed.into_iter().enumerate() {
        let part = parts::part_name(base, index + 1, count);
        fs::rename(numbered(folder, index), folder.join(&part))?;
        pieces.push((part, written));
    }
    let (counter, text) = (parts::counter_name(base), format!("{count}\n"));
    fs::write(folder.join(&counter), &text)?;
    pieces.push((counter, Written { sha256: Sha256::of(&text), size: text.len() as u64 }));
    Ok(Packed { pieces, ..packed })
}

fn numbered(folder: &Utf8Path, index: usize) -> Utf8PathBuf {
    folder.join(format!(".part{index}"))
}

impl Splitter<'_> {
    fn close(&mut self) -> io::Result<()> {
        let Some((mut part, _)) = self.open.take() else { return Ok(()) };
        part.flush()?;
        part.get_ref().get_ref().sync_all()?;
        let (sha256, size) = part.finish();
        self.closed.push(Written { sha256, size });
        Ok(())
    }
}

impl Write for Splitter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.is_empty() {
            return Ok(0);
        }
        let (part, room) = match &mut self.open {
            Some(open) => open,
            None if self.closed.len() == MAX_PARTS => {
                return Err(io::Error::other(format!(
                    "it takes more than {MAX_PARTS} parts of {}; choose larger parts",
                    Size(self.limit)
                )));
            }
            None => {
                let file = fs::File::create(numbered(self.folder, self.closed.len()))?;
                self.open.insert((HashingWriter::new(BufWriter::new(file)), self.limit))
            }
        };
        let count = part.write(&bytes[..(*room).min(bytes.len() as u64) as usize])?;
        *room -= count as u64;
        if *room == 0 {
            self.close()?;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
