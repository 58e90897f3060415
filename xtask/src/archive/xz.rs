use std::io::{self, Write};

use xz2::stream::{Check, Filters, LzmaOptions, MatchFinder, MtStreamBuilder};
use xz2::write::XzEncoder;

/// GPU kernels repeat each other from far apart. For them, a quick search through three times the
/// dictionary of `xz -6` is both faster and smaller.
const DICTIONARY: u32 = 24 << 20;
const BLOCK: u64 = 48 << 20;
/// Each thread takes about 330 MB.
const MOST_THREADS: usize = 8;

/// Always the threaded encoder: its bytes are the same at any thread count, but differ from the
/// plain encoder's.
pub fn encoder<W: Write>(out: W) -> io::Result<XzEncoder<W>> {
    let (mut options, mut filters) = (LzmaOptions::new_preset(6)?, Filters::new());
    options.dict_size(DICTIONARY).match_finder(MatchFinder::HashChain4).nice_len(48).depth(10);
    filters.lzma2(&options);
    let threads = rayon::current_num_threads().min(MOST_THREADS) as u32;
    let mut builder = MtStreamBuilder::new();
    builder.filters(filters).block_size(BLOCK).check(Check::Crc64).threads(threads);
    Ok(XzEncoder::new_stream(out, builder.encoder()?))
}
