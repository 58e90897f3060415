//! Refuses, before a long compression, an archive that clearly will not fit on the disk.

use std::io::{self, Read, Write};

use camino::Utf8Path;
use flate2::{Compression, write::DeflateEncoder};

use super::{Format, Members, Node};
use crate::formats::types::Size;
use crate::sys::{Result, cannot_run, platform};

const SAMPLES: u64 = 128;
const SAMPLE_SIZE: u64 = 64 << 10;

pub fn require(tree: &dyn Members, folder: &Utf8Path, name: &str) -> Result<()> {
    let free = Size(platform::free_space(folder)?);
    let size = tree.content_size()?;
    if free.0 > size {
        return Ok(());
    }
    // A refusal must be certain, and xz beats the sample by far. A near miss fails while writing.
    let expected = Size(deflated_size(tree, size)?);
    let least =
        if Format::of(name)? == Format::TarXz { expected.0 / 3 } else { expected.0 / 5 * 4 };
    if free.0 > least {
        return Ok(());
    }
    Err(cannot_run!("{name} takes about {expected}, and only {free} are free")
        .help("free some disk space, or choose another --out"))
}

/// Estimated from samples at even steps through all the bytes.
fn deflated_size(tree: &dyn Members, size: u64) -> Result<u64> {
    let step = (size / SAMPLES).max(SAMPLE_SIZE);
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    let mut offset = 0;
    for member in tree.each() {
        let Node::File { content, .. } = member?.1 else { continue };
        while offset < content.size() {
            io::copy(&mut content.open_at(offset)?.take(SAMPLE_SIZE), &mut encoder)?;
            offset += step;
        }
        offset -= content.size();
    }
    encoder.flush()?;
    Ok((size as f64 * encoder.total_out() as f64 / encoder.total_in().max(1) as f64) as u64)
}
