//! Archives: deterministic writers, one reader for every format, and SHA256SUMS.
//!
//! Every writer produces the same bytes with any number of threads. `deflate.rs` explains gzip and
//! zip.
//!
//! xz gets a dictionary of up to 24 MiB, three times that of `xz -6`, and a quicker search. GPU
//! kernels repeat each other at long distances, so for them this is both faster and smaller. Each
//! thread needs up to about 330 MB, so at most eight are used. xz handles under 1 MB of already
//! compressed data per CPU second, which is why large Debian packages of such data use gzip.

pub mod deb;
mod deflate;
mod gzip;
pub mod index;
pub mod parts;
pub mod read;
mod reuse;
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
pub use self::reuse::Compressed;
use self::tree::Each;
pub use self::tree::{FileSource, MIN_DUPLICATE_SIZE, Members, Node, Tree, Walk, slashed};
pub use self::unpack::{unpack, unpack_members};
use super::types::{HashingWriter, Sha256, Size};
use crate::sys::{Result, cannot_run};

/// The default timestamp of members, 2000-01-01. Zip cannot store times near the Unix epoch, and
/// lintian rejects them.
pub const EARLIEST: Timestamp = Timestamp::constant(946_684_800, 0);

/// The digest and size of a finished file. Unlike `manifest::File`, it needs no valid asset name.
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

/// The result of `pack`.
pub struct Packed {
    pub whole: Written,
    /// For a split archive: each part and then the .partcount file, by name. Otherwise empty.
    pub pieces: Vec<(String, Written)>,
    /// `None` for a format that can be read only from its start.
    pub layout: Option<Layout>,
}

/// Writes `tree` into `folder` as `name`, in parts if it is larger than `split`. The bytes depend
/// only on the tree and on `time`.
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
        Format::TarGz => Some(write_tar_gz(tree, "", time, &Compressed::default(), &mut hashed)?),
        Format::TarXz => write_tar_xz(tree, "", time, &mut hashed).map(|()| None)?,
        Format::Zip => Some(zip::write(tree, time, &mut hashed)?),
    };
    let (sha256, size) = hashed.finish();
    Ok(Packed { whole: Written { sha256, size }, pieces: Vec::new(), layout })
}

/// Streams `tree` as a tar.gz whose member names start with `prefix`. The files that are in
/// `earlier` are not compressed again.
pub fn write_tar_gz(
    tree: &dyn Members,
    prefix: &str,
    time: Timestamp,
    earlier: &Compressed,
    out: impl Write,
) -> Result<Layout> {
    Ok(tar::write(tree, prefix, time, gzip::Encoder::new(out, earlier)?)?.finish()?)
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
    /// The name of an archive without its format's extension.
    pub fn stem(name: &str) -> &str {
        let lower = name.to_ascii_lowercase();
        let stem = EXTENSIONS.iter().find_map(|(extension, _)| lower.strip_suffix(extension));
        stem.map_or(name, |stem| &name[..stem.len()])
    }

    /// The format for a file name's extension, in any letter case.
    pub fn of(name: &str) -> Result<Self> {
        let lower = name.to_ascii_lowercase();
        let found = EXTENSIONS.iter().find(|(extension, _)| lower.ends_with(extension));
        found.map(|(_, format)| *format).ok_or_else(|| {
            cannot_run!("`{name}` does not name an archive format")
                .help("end the name with .tar.gz, .tar.xz or .zip")
        })
    }
}

/// The size of xz's dictionary. The module comment explains the choice.
const DICTIONARY: u32 = 24 << 20;
/// Each thread compresses one block, so even a small input is split. Every split costs some size.
const FEWEST_BLOCKS: u64 = 2;
const SMALLEST_BLOCK: u64 = 4 << 20;
const LARGEST_BLOCK: u64 = 48 << 20;
/// Each thread takes about 330 MB.
const MAX_THREADS: usize = 8;

impl<W: Write> tar::Output for XzEncoder<W> {}

/// Always uses the threaded encoder, even on one core. Its output is the same at any thread count,
/// but differs from that of the single-threaded encoder.
fn xz_encoder<W: Write>(out: W, input_size: u64) -> io::Result<XzEncoder<W>> {
    // The extra 64 KiB are for the tar headers, which would otherwise spill into one more block.
    let block = (input_size / FEWEST_BLOCKS + (64 << 10)).clamp(SMALLEST_BLOCK, LARGEST_BLOCK);
    let mut options = LzmaOptions::new_preset(6)?;
    options
        .dict_size(DICTIONARY.min(block as u32))
        .match_finder(MatchFinder::HashChain4)
        .nice_len(48)
        .depth(10);
    let mut filters = Filters::new();
    filters.lzma2(&options);
    let threads = rayon::current_num_threads().min(MAX_THREADS) as u32;
    let mut builder = MtStreamBuilder::new();
    builder.filters(filters).block_size(block).check(Check::Crc64).threads(threads);
    Ok(XzEncoder::new_stream(out, builder.encoder()?))
}
