//! Archives: deterministic writers, one reader for every format, and SHA256SUMS.

pub mod deb;
mod deflate;
mod gzip;
pub mod index;
pub mod parts;
pub mod read;
pub mod sums;
mod tar;
mod tree;
mod unpack;
mod zip;

use std::io::{self, BufWriter, Write};

use camino::Utf8Path;
use fs_err as fs;
use jiff::Timestamp;
use xz2::stream::{Check, Filters, LzmaOptions, MatchFinder, MtStreamBuilder};
use xz2::write::XzEncoder;

pub use self::gzip::gzipped;
use self::index::Layout;
use self::tree::Each;
pub use self::tree::{Content, MIN_DUPLICATE_SIZE, Members, Node, Tree, Walk, slashed};
pub use self::unpack::{unpack, unpack_members};
use super::types::{HashingWriter, Sha256, Size};
use crate::sys::{Result, cannot_run};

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
        Some(limit) => parts::write_split(tree, time, folder, name, limit),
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
    tar::write(tree, prefix, time, xz_encoder(out, tree.content_size()?)?)?.finish()?;
    Ok(())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    TarGz,
    TarXz,
    Zip,
}

const EXTENSIONS: [(&str, Format); 5] = [
    (".tar.gz", Format::TarGz),
    (".tgz", Format::TarGz),
    (".tar.xz", Format::TarXz),
    (".txz", Format::TarXz),
    (".zip", Format::Zip),
];

impl Format {
    /// The name of an archive, less the ending that tells its format.
    pub fn stem(name: &str) -> &str {
        let lower = name.to_ascii_lowercase();
        let stem = EXTENSIONS.iter().find_map(|(extension, _)| lower.strip_suffix(extension));
        stem.map_or(name, |stem| &name[..stem.len()])
    }

    /// The format that a file name asks for, in any letter case.
    pub fn of(name: &str) -> Result<Self> {
        let lower = name.to_ascii_lowercase();
        let found = EXTENSIONS.iter().find(|(extension, _)| lower.ends_with(extension));
        found.map(|(_, format)| *format).ok_or_else(|| {
            cannot_run!("`{name}` does not name an archive format")
                .help("end the name with .tar.gz, .tar.xz or .zip")
        })
    }
}

/// GPU kernels repeat each other from far apart. For them, a quick search through three times the
/// dictionary of `xz -6` is both faster and smaller.
const DICTIONARY: u32 = 24 << 20;
/// A thread compresses one block, so a small input is cut too. Each cut costs size.
const FEWEST_BLOCKS: u64 = 2;
const SMALLEST_BLOCK: u64 = 4 << 20;
const LARGEST_BLOCK: u64 = 48 << 20;
/// Each thread takes about 330 MB.
const MAX_THREADS: usize = 8;

impl<W: Write> tar::Output for XzEncoder<W> {}

/// Always the threaded encoder: its bytes are the same at any thread count, but differ from the
/// plain encoder's.
fn xz_encoder<W: Write>(out: W, input_size: u64) -> io::Result<XzEncoder<W>> {
    // The room is for the headers of the tar, which would else make one more block.
    let block = (input_size / FEWEST_BLOCKS + (64 << 10)).clamp(SMALLEST_BLOCK, LARGEST_BLOCK);
    let (mut options, mut filters) = (LzmaOptions::new_preset(6)?, Filters::new());
    options
        .dict_size(DICTIONARY.min(block as u32))
        .match_finder(MatchFinder::HashChain4)
        .nice_len(48)
        .depth(10);
    filters.lzma2(&options);
    let threads = rayon::current_num_threads().min(MAX_THREADS) as u32;
    let mut builder = MtStreamBuilder::new();
    builder.filters(filters).block_size(block).check(Check::Crc64).threads(threads);
    Ok(XzEncoder::new_stream(out, builder.encoder()?))
}
