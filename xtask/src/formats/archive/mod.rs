//! Archives: deterministic writers, one reader for every format, and SHA256SUMS.

mod content;
pub mod deb;
mod deflate;
mod duplicates;
mod format;
mod gzip;
pub mod index;
mod members;
pub mod parts;
pub mod pieces;
pub mod read;
mod split;
pub mod sums;
mod tar;
mod tree;
mod unpack;
mod xz;
mod zip;

use std::io::{BufWriter, Write};

use camino::Utf8Path;
use fs_err as fs;
use jiff::Timestamp;

pub use self::content::Content;
pub use self::duplicates::MIN_DUPLICATE_SIZE;
pub use self::format::Format;
pub use self::gzip::gzipped;
use self::index::Layout;
use self::members::Each;
pub use self::members::{Members, Walk, slashed};
pub use self::tree::{Node, Tree};
pub use self::unpack::{unpack, unpack_members};
use crate::formats::types::{HashingWriter, Sha256, Size};
use crate::sys::Result;

/// The time of files that have none of their own: 2000-01-01. Zip cannot hold, and lintian
/// rejects, times near zero.
pub const EARLIEST: Timestamp = Timestamp::constant(946_684_800, 0);

/// A finished file.
#[derive(Debug, Clone, Copy)]
pub struct Written {
    pub sha256: Sha256,
    pub size: u64,
}

impl Written {
    pub fn of_file(path: &Utf8Path) -> Result<Self> {
        Ok(Self { sha256: Sha256::of_file(path)?, size: fs::metadata(path)?.len() })
    }
}

/// An archive, and if it was split, its parts and then their count, by name.
pub struct Packed {
    pub whole: Written,
    pub pieces: Vec<(String, Written)>,
    /// `None` for a format that can be read only from its start.
    pub layout: Option<Layout>,
}

/// Writes `tree` into `folder` as `name`, in parts if it passes `split`. The bytes depend on the
/// tree and on `time`, and on nothing else.
pub fn pack(
    tree: &dyn Members,
    time: Timestamp,
    folder: &Utf8Path,
    name: &str,
    split: Option<Size>,
) -> Result<Packed> {
    match split {
        Some(limit) => split::write(tree, time, folder, name, limit),
        None => write(tree, Format::of(name)?, time, &folder.join(name)),
    }
}

fn write(tree: &dyn Members, format: Format, time: Timestamp, path: &Utf8Path) -> Result<Packed> {
    let mut file = BufWriter::with_capacity(1 << 18, fs::File::create(path)?);
    let packed = stream(tree, format, time, &mut file)?;
    file.flush()?;
    file.get_ref().sync_all()?;
    Ok(packed)
}

fn stream(tree: &dyn Members, format: Format, time: Timestamp, out: impl Write) -> Result<Packed> {
    let mut hashed = HashingWriter::new(out);
    let layout = match format {
        Format::TarGz => Some(write_tar_gz(tree, "", time, &mut hashed)?),
        Format::TarXz => write_tar_xz(tree, "", time, &mut hashed).map(|()| None)?,
        Format::Zip => Some(zip::write(tree, time, &mut hashed)?),
    };
    let (sha256, size) = hashed.finish();
    Ok(Packed { whole: Written { sha256, size }, pieces: Vec::new(), layout })
}

/// Streams `tree` as a tar.gz whose member names start with `prefix`.
pub fn write_tar_gz(
    tree: &dyn Members,
    prefix: &str,
    time: Timestamp,
    out: impl Write,
) -> Result<Layout> {
    Ok(tar::write(tree, prefix, time, gzip::Encoder::new(out)?)?.finish()?)
}

/// Streams `tree` as a tar.xz whose member names start with `prefix`.
pub fn write_tar_xz(
    tree: &dyn Members,
    prefix: &str,
    time: Timestamp,
    out: impl Write,
) -> Result<()> {
    tar::write(tree, prefix, time, xz::encoder(out, tree.content_size()?)?)?.finish()?;
    Ok(())
}
