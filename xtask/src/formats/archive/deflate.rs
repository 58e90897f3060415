//! Deflate for gzip and zip. Blocks have a fixed size and are compressed each on its own, so all
//! cores can work and the bytes do not depend on how many there are.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::mpsc::{self, Receiver};

use flate2::Crc;
use libdeflater::{CompressionLvl, Compressor, Decompressor};
use libz_rs_sys as zlib;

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
        for (length, level) in level_runs(block, &mut deflate)? {
            let (input, after) = rest.split_at(length);
            let mut stream = deflate(input, level)?;
            if !(is_last && after.is_empty()) {
                reopen_stream(&mut stream, unpacked)?;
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

// Chooses how hard each stretch of a block is compressed, from samples of it.

/// The unit that is either compressed or, if a sample of it does not shrink, stored.
const SLICE: usize = 64 << 10;
/// A slice's sample is made of this many parts.
const PARTS: usize = 4;
const SAMPLE: usize = 4 << 10;
/// A sample that keeps more than this percentage of its size is compressed already, as is a
/// quarter of a Python bundle.
const NO_GAIN: usize = 97;
/// Above this percentage there are so few matches that a search for the best one gains little.
const LITTLE_GAIN: usize = 50;

/// libdeflate's levels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Stored = 0,
    ForSamples = 1,
    Greedy = 2,
    /// Its size is within 1% of that of zlib's default.
    Thorough = 5,
}

impl Level {
    pub fn compressor(self) -> Compressor {
        Compressor::new(CompressionLvl::new(self as i32).expect("a valid level"))
    }
}

/// The length and the level of each stretch, in order. An empty block has one too.
fn level_runs(
    block: &[u8],
    mut deflate: impl FnMut(&[u8], Level) -> io::Result<Vec<u8>>,
) -> io::Result<Vec<(usize, Level)>> {
    if block.is_empty() {
        return Ok(vec![(0, Level::Thorough)]);
    }
    // Each slice's length, and the size that its sample keeps. A short slice is not sampled.
    let mut slices = Vec::new();
    for slice in block.chunks(SLICE) {
        let mut kept = 0;
        if slice.len() == SLICE {
            let parts = slice.chunks(SLICE / PARTS).map(|part| &part[..SAMPLE / PARTS]);
            kept = deflate(&Vec::from_iter(parts).concat(), Level::ForSamples)?.len();
        }
        slices.push((slice.len(), kept));
    }
    let is_packed = |(_, kept): &(usize, usize)| kept * 100 > SAMPLE * NO_GAIN;
    let describe = |run: &[(usize, usize)]| {
        let kept = run.iter().map(|(_, kept)| kept).sum::<usize>() / run.len();
        // Less than a block takes no time worth saving.
        let level = if is_packed(&run[0]) {
            Level::Stored
        } else if block.len() == BLOCK && kept * 100 > SAMPLE * LITTLE_GAIN {
            Level::Greedy
        } else {
            Level::Thorough
        };
        (run.iter().map(|(length, _)| length).sum(), level)
    };
    Ok(slices.chunk_by(|one, next| is_packed(one) == is_packed(next)).map(describe).collect())
}

// Compresses blocks on all cores, and gives them back in order.

/// With this many blocks queued, no core waits while the writer is busy.
const WAITING_PER_CORE: usize = 6;
/// Bounds memory on machines with many cores.
const MAX_WAITING: usize = 64;

#[derive(Default)]
pub struct Queue(VecDeque<Receiver<io::Result<Piece>>>);

impl Queue {
    pub fn push(&mut self, block: Vec<u8>, is_last: bool) {
        let (sender, receiver) = mpsc::channel();
        rayon::spawn(move || drop(sender.send(compress(&block, is_last))));
        self.0.push_back(receiver);
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= (WAITING_PER_CORE * rayon::current_num_threads()).min(MAX_WAITING)
    }

    /// Waits for the oldest.
    pub fn pop(&mut self) -> io::Result<Option<Piece>> {
        self.0.pop_front().map(|piece| piece.recv().map_err(io::Error::other)?).transpose()
    }
}

// libdeflate is three times as fast as zlib, but ends every stream. Python's tarfile, for one,
// reads only the first stream of a gzip file, so each is opened again for the next to continue it.

/// What follows the three header bits of an empty stored block, from the next whole byte.
const EMPTY_STORED_BLOCK: [u8; 4] = [0, 0, 0xff, 0xff];
/// The fields of zlib's `data_type`.
const UNUSED_BITS: i32 = 63;
const IN_LAST_BLOCK: i32 = 64;
const AT_END_OF_BLOCK: i32 = 128;

/// Takes the mark off the last block of `stream`, and fills its last byte as a flush would.
/// `room` must be longer than what the stream unpacks to.
fn reopen_stream(stream: &mut Vec<u8>, room: &mut [u8]) -> io::Result<()> {
    let (start, end) = last_block(stream, room)
        .ok_or_else(|| io::Error::other("the compressor wrote a stream that cannot be read"))?;
    stream[start / 8] &= !(1 << (start % 8));
    stream.resize((end + 3).div_ceil(8), 0);
    stream.extend(EMPTY_STORED_BLOCK);
    Ok(())
}

/// Where the last block starts and ends, in bits.
#[expect(unsafe_code, reason = "only zlib's C interface tells where in a byte a block ends")]
fn last_block(stream: &[u8], unpacked: &mut [u8]) -> Option<(usize, usize)> {
    let mut z = zlib::z_stream {
        next_in: stream.as_ptr(),
        avail_in: stream.len().try_into().ok()?,
        next_out: unpacked.as_mut_ptr(),
        avail_out: unpacked.len().try_into().ok()?,
        ..Default::default()
    };
    let (mut start, mut end) = (0, None);
    // SAFETY: `z` stays in place from its initialisation to its end, and both of its buffers are
    // borrowed for that long, with their true lengths.
    unsafe {
        if zlib::inflateInit2_(&mut z, -15, zlib::zlibVersion(), size_of_val(&z) as i32)
            != zlib::Z_OK
        {
            return None;
        }
        while end.is_none() && zlib::inflate(&mut z, zlib::Z_BLOCK) == zlib::Z_OK {
            let position =
                (stream.len() - z.avail_in as usize) * 8 - (z.data_type & UNUSED_BITS) as usize;
            match (z.data_type & AT_END_OF_BLOCK != 0, z.data_type & IN_LAST_BLOCK != 0) {
                (true, true) => end = Some(position),
                (true, false) => start = position,
                (false, _) => {}
            }
        }
        zlib::inflateEnd(&mut z);
    }
    Some((start, end?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::types::Sha256;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use std::io::Read;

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
            level_runs(block, deflate).unwrap()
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
