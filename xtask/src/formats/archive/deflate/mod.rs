//! Deflate for gzip and zip. Blocks have a fixed size and are compressed each on its own, so all
//! cores can work and the bytes do not depend on how many there are.

mod queue;
mod seam;

use std::io;

use flate2::Crc;
use libdeflater::{CompressionLvl, Compressor, Decompressor};

pub use self::queue::Queue;

pub const BLOCK: usize = 1 << 20;
/// This level gives a size within 1% of zlib's default.
const LEVEL: i32 = 5;
const QUICK: i32 = 1;
const STORED: i32 = 0;
/// The unit that is either compressed or, if a sample of it does not shrink, stored.
const SLICE: usize = 64 << 10;
const SAMPLES: usize = 4;
const SAMPLE: usize = 1 << 10;
/// A sample that keeps more than this percentage of its size is compressed already.
const NO_GAIN: usize = 97;

/// A piece of a deflate stream. It ends on a whole byte, so that pieces can follow each other.
pub struct Piece {
    pub bytes: Vec<u8>,
    /// The checksum of what it unpacks to.
    pub crc: Crc,
    pub is_last: bool,
}

pub fn compress(block: &[u8], is_last: bool) -> io::Result<Piece> {
    let mut piece = Piece { bytes: Vec::new(), crc: Crc::new(), is_last };
    piece.crc.update(block);
    let mut quick = compressor(QUICK);
    let mut is_packed =
        Vec::from_iter(block.chunks(SLICE).map(|slice| is_packed(slice, &mut quick)));
    // An empty stream has one block too.
    is_packed.resize(is_packed.len().max(1), false);
    let mut rest = block;
    for run in is_packed.chunk_by(|a, b| a == b) {
        let (input, after) = rest.split_at(rest.len().min(run.len() * SLICE));
        let mut stream = whole_stream(input, &mut compressor(if run[0] { STORED } else { LEVEL }))?;
        if !(is_last && after.is_empty()) {
            seam::reopen(&mut stream, input.len())?;
        }
        piece.bytes.append(&mut stream);
        rest = after;
    }
    Ok(piece)
}

/// Unpacks one piece, which must give exactly `length` bytes.
pub fn decompress(mut piece: Vec<u8>, length: usize) -> io::Result<Vec<u8>> {
    // libdeflate reads only whole streams, so an empty last block follows the piece.
    piece.extend([1, 0, 0, 0xff, 0xff]);
    let mut block = vec![0; length];
    match Decompressor::new().deflate_decompress(&piece, &mut block) {
        Ok(count) if count == length => Ok(block),
        _ => Err(io::Error::other("a block is damaged")),
    }
}

/// A quarter of a Python bundle is GPU code that its makers have compressed.
fn is_packed(slice: &[u8], quick: &mut Compressor) -> bool {
    if slice.len() < SLICE {
        return false;
    }
    let sample = Vec::from_iter(slice.chunks(SLICE / SAMPLES).map(|part| &part[..SAMPLE])).concat();
    whole_stream(&sample, quick).is_ok_and(|stream| stream.len() * 100 > sample.len() * NO_GAIN)
}

fn compressor(level: i32) -> Compressor {
    Compressor::new(CompressionLvl::new(level).expect("a valid level"))
}

fn whole_stream(input: &[u8], compressor: &mut Compressor) -> io::Result<Vec<u8>> {
    let mut stream = vec![0; compressor.deflate_compress_bound(input.len())];
    let length = compressor.deflate_compress(input, &mut stream).map_err(io::Error::other)?;
    stream.truncate(length);
    Ok(stream)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::formats::types::Sha256;

    fn noise(length: usize) -> Vec<u8> {
        (0u32..).flat_map(|n| Sha256::of(n.to_le_bytes()).bytes()).take(length).collect()
    }

    fn text(length: usize) -> Vec<u8> {
        (0..length).map(|n| (n * n / 977 % 23) as u8).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn pieces_join_into_one_stream(runs in prop::collection::vec((any::<bool>(), prop_oneof![0..40usize, 0..3 * SLICE]), 1..5)) {
            let blocks = Vec::from_iter(runs.iter().map(|&(is_noise, length)| {
                [if is_noise { noise(length) } else { text(length) }, text(length / 2)].concat()
            }));
            let last = blocks.len() - 1;
            let pieces = blocks.iter().enumerate().map(|(index, block)| compress(block, index == last).unwrap().bytes);
            let (stream, mut unpacked) = (Vec::from_iter(pieces).concat(), Vec::new());
            let mut decoder = flate2::bufread::DeflateDecoder::new(&stream[..]);
            decoder.read_to_end(&mut unpacked).unwrap();
            for (index, block) in blocks.iter().enumerate() {
                prop_assert!(decompress(compress(block, index == last)?.bytes, block.len())? == *block);
            }
            prop_assert!(unpacked == blocks.concat() && decoder.get_ref().is_empty());
        }
    }

    #[test]
    fn only_what_is_packed_already_is_stored() {
        let mut quick = compressor(QUICK);
        // It has every byte as often as noise has.
        let ramp = Vec::from_iter((0..SLICE).map(|n| n as u8));
        assert_eq!(
            [noise(SLICE), text(SLICE), ramp].map(|slice| is_packed(&slice, &mut quick)),
            [true, false, false]
        );
    }
}
