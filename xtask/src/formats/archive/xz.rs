use std::io::{self, Write};

use xz2::stream::{Check, Filters, LzmaOptions, MatchFinder, MtStreamBuilder};
use xz2::write::XzEncoder;

/// GPU kernels repeat each other from far apart. For them, a quick search through three times the
/// dictionary of `xz -6` is both faster and smaller.
const DICTIONARY: u32 = 24 << 20;
/// A thread compresses one block, so a small input is cut too. Each cut costs size.
const FEWEST_BLOCKS: u64 = 2;
const SMALLEST_BLOCK: u64 = 4 << 20;
const LARGEST_BLOCK: u64 = 48 << 20;
/// Each thread takes about 330 MB.
const MAX_THREADS: usize = 8;

impl<W: Write> super::tar::Output for XzEncoder<W> {}

/// Always the threaded encoder: its bytes are the same at any thread count, but differ from the
/// plain encoder's.
pub fn encoder<W: Write>(out: W, input_size: u64) -> io::Result<XzEncoder<W>> {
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
