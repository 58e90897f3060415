//! Deflate for gzip and zip. Blocks have a fixed size and are compressed each on its own, so all
//! cores can work and the bytes do not depend on how many there are.

mod level;
mod queue;
mod seam;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;

use flate2::Crc;
use libdeflater::{Compressor, Decompressor};

use self::level::Level;
pub use self::queue::Queue;

pub const BLOCK: usize = 1 << 20;

/// What a thread keeps from one block to the next, which spares it clearing new memory for each.
struct Workspace {
    compressors: BTreeMap<Level, Compressor>,
    packed: Vec<u8>,
    unpacked: Vec<u8>,
}

thread_local! {
    static WORKSPACE: RefCell<Workspace> = RefCell::new(Workspace {
        compressors: BTreeMap::new(),
        packed: vec![0; 2 * BLOCK],
        unpacked: vec![0; BLOCK + 1],
    });
}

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
    WORKSPACE.with_borrow_mut(|Workspace { compressors, packed, unpacked }| {
        let mut deflate = |input: &[u8], level: Level| {
            let compressor = compressors.entry(level).or_insert_with(|| level.compressor());
            let length = compressor.deflate_compress(input, packed).map_err(io::Error::other)?;
            Ok(packed[..length].to_vec())
        };
        let mut rest = block;
        for (length, level) in level::runs(block, &mut deflate)? {
            let (input, after) = rest.split_at(length);
            let mut stream = deflate(input, level)?;
            if !(is_last && after.is_empty()) {
                seam::reopen(&mut stream, unpacked)?;
            }
            piece.bytes.append(&mut stream);
            rest = after;
        }
        Ok(piece)
    })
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

#[cfg(test)]
mod tests {
    use std::io::Read;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::level::SLICE;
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
    fn the_level_follows_what_a_sample_gains() {
        let runs = |block: &[u8]| {
            let deflate = |input: &[u8], level: Level| {
                let mut out = vec![0; 2 * SLICE];
                let length = level.compressor().deflate_compress(input, &mut out).unwrap();
                Ok(out[..length].to_vec())
            };
            level::runs(block, deflate).unwrap()
        };
        // It has every byte as often as noise has.
        let ramp = Vec::from_iter((0..SLICE).map(|n| n as u8));
        assert_eq!(
            runs(&[noise(SLICE), text(SLICE), ramp, noise(9)].concat()),
            [(SLICE, Level::Stored), (2 * SLICE + 9, Level::Thorough)]
        );
        let dense = Vec::from_iter(noise(BLOCK).iter().map(|byte| byte % 32));
        assert_eq!(runs(&dense), [(BLOCK, Level::Greedy)]);
        assert_eq!(runs(&dense[1..]), [(BLOCK - 1, Level::Thorough)]);
        assert_eq!(runs(&text(BLOCK)), [(BLOCK, Level::Thorough)]);
        assert_eq!(runs(&[]), [(0, Level::Thorough)]);
    }

    #[test]
    fn a_piece_does_not_depend_on_what_its_thread_compressed_before() {
        let block = text(BLOCK);
        let first = compress(&block, false).unwrap().bytes;
        compress(&[text(BLOCK / 3), noise(BLOCK / 2)].concat(), false).unwrap();
        assert!(compress(&block, false).unwrap().bytes == first);
    }
}
