use std::io::{self, Write};

use xz2::stream::{Check, MtStreamBuilder};
use xz2::write::XzEncoder;

/// Each thread takes about 170 MB.
const MOST_THREADS: usize = 8;

/// Always the threaded encoder: its bytes are the same at any thread count, but differ from the
/// plain encoder's.
pub fn encoder<W: Write>(out: W) -> io::Result<XzEncoder<W>> {
    let threads = rayon::current_num_threads().min(MOST_THREADS) as u32;
    let stream = MtStreamBuilder::new().preset(6).check(Check::Crc64).threads(threads).encoder()?;
    Ok(XzEncoder::new_stream(out, stream))
}
