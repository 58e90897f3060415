//! Parallel deflate compression for gzip and zip.
//!
//! The input is cut into blocks of at most 1 MiB, and each is compressed independently. So all
//! cores can work, the output does not depend on the number of threads, and one block can be
//! downloaded and unpacked without the others.
//!
//! The compressor is libdeflate, which is about three times as fast as zlib but always ends its
//! stream. Some readers, such as Python's tarfile, read only the first stream of a gzip file. So
//! each block's stream is reopened, and the blocks join into one standard deflate stream.
//!
//! The compression level is chosen from small samples of the data:
//!
//! - A 64 KiB slice whose sample does not shrink is stored, because it is compressed already.
//! - Data in a full block that keeps over half its size gets level 2, because a longer search for
//!   matches finds little there.
//! - Everything else gets level 5.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::mpsc::{self, Receiver};

use flate2::Crc;
use libdeflater::{CompressionLvl, Compressor, Decompressor};
use libz_rs_sys as zlib;

pub const BLOCK: usize = 1 << 20;

/// The compressors and buffers of one thread, which are reused to avoid zeroing memory for each
/// block.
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

/// One compressed block. It ends on a byte boundary, so pieces can be concatenated.
pub struct Piece {
    pub bytes: Vec<u8>,
    /// The checksum of the uncompressed data.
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
    // libdeflate reads only complete streams, so append an empty final block.
    piece.extend([1, 0, 0, 0xff, 0xff]);
    let mut block = vec![0; length];
    match Decompressor::new().deflate_decompress(&piece, &mut block) {
        Ok(count) if count == length => Ok(block),
        _ => Err(io::Error::other("a block is damaged")),
    }
}

/// The unit for which compressing or storing is decided.
const SLICE: usize = 64 << 10;
/// A slice's sample is taken from this many evenly spaced offsets.
const SAMPLE_PARTS: usize = 4;
const SAMPLE: usize = 4 << 10;
/// A sample that keeps more than this percentage of its size counts as already compressed. That is
/// true of a quarter of a Python bundle.
const NO_GAIN: usize = 97;
/// Above this percentage there are so few matches that searching for the best one gains little.
const LITTLE_GAIN: usize = 50;

/// libdeflate's levels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Stored = 0,
    ForSamples = 1,
    Greedy = 2,
    /// The output size is within 1% of that of zlib's default level.
    Thorough = 5,
}

impl Level {
    pub fn compressor(self) -> Compressor {
        Compressor::new(CompressionLvl::new(self as i32).expect("a valid level"))
    }
}

/// Splits a block into runs, and returns the length and the level of each. An empty block has one
/// empty run.
fn level_runs(
    block: &[u8],
    mut deflate: impl FnMut(&[u8], Level) -> io::Result<Vec<u8>>,
) -> io::Result<Vec<(usize, Level)>> {
    if block.is_empty() {
        return Ok(vec![(0, Level::Thorough)]);
    }
    // Each slice's length, and the compressed size of its sample. A short slice is not sampled.
    let mut slices = Vec::new();
    for slice in block.chunks(SLICE) {
        let mut kept = 0;
        if slice.len() == SLICE {
            let parts =
                slice.chunks(SLICE / SAMPLE_PARTS).map(|part| &part[..SAMPLE / SAMPLE_PARTS]);
            kept = deflate(&parts.collect::<Vec<_>>().concat(), Level::ForSamples)?.len();
        }
        slices.push((slice.len(), kept));
    }
    let is_incompressible = |(_, kept): &(usize, usize)| kept * 100 > SAMPLE * NO_GAIN;
    let describe = |run: &[(usize, usize)]| {
        let kept = run.iter().map(|(_, kept)| kept).sum::<usize>() / run.len();
        // A partial block is too small for the faster level to save noticeable time.
        let level = if is_incompressible(&run[0]) {
            Level::Stored
        } else if block.len() == BLOCK && kept * 100 > SAMPLE * LITTLE_GAIN {
            Level::Greedy
        } else {
            Level::Thorough
        };
        (run.iter().map(|(length, _)| length).sum(), level)
    };
    Ok(slices
        .chunk_by(|one, next| is_incompressible(one) == is_incompressible(next))
        .map(describe)
        .collect())
}

/// With this many blocks queued, no core waits while the writer is busy.
const WAITING_PER_CORE: usize = 6;
/// Bounds memory on machines with many cores.
const MAX_WAITING: usize = 64;

/// Compresses blocks on all cores, and returns the pieces in order.
#[derive(Default)]
pub struct Queue(VecDeque<Receiver<io::Result<Piece>>>);

impl Queue {
    pub fn push(&mut self, block: Vec<u8>, is_last: bool) {
        let (sender, receiver) = mpsc::channel();
        rayon::spawn(move || drop(sender.send(compress(&block, is_last))));
        self.0.push_back(receiver);
    }

    /// Queues a block that `compress` has turned into `bytes` before.
    pub fn push_compressed(&mut self, block: &[u8], bytes: Vec<u8>) {
        let mut piece = Piece { bytes, crc: Crc::new(), is_last: false };
        piece.crc.update(block);
        let (sender, receiver) = mpsc::channel();
        drop(sender.send(Ok(piece)));
        self.0.push_back(receiver);
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= (WAITING_PER_CORE * rayon::current_num_threads()).min(MAX_WAITING)
    }

    /// Waits for the oldest piece. `None` if the queue is empty.
    pub fn pop(&mut self) -> io::Result<Option<Piece>> {
        self.0.pop_front().map(|piece| piece.recv().map_err(io::Error::other)?).transpose()
    }
}

/// The LEN and NLEN fields of an empty stored block.
const EMPTY_STORED_BLOCK: [u8; 4] = [0, 0, 0xff, 0xff];
/// The bit fields of zlib's `data_type`.
const UNUSED_BITS: i32 = 63;
const IN_LAST_BLOCK: i32 = 64;
const AT_END_OF_BLOCK: i32 = 128;

/// Clears BFINAL in the last block of `stream` and appends a sync flush, so that another stream can
/// follow. `buffer` must be longer than the uncompressed data.
fn reopen_stream(stream: &mut Vec<u8>, buffer: &mut [u8]) -> io::Result<()> {
    let (start, end) = last_block(stream, buffer)
        .ok_or_else(|| io::Error::other("the compressor wrote a stream that cannot be read"))?;
    stream[start / 8] &= !(1 << (start % 8));
    stream.resize((end + 3).div_ceil(8), 0);
    stream.extend(EMPTY_STORED_BLOCK);
    Ok(())
}

/// The bit offsets of the start and the end of the last deflate block.
#[expect(unsafe_code, reason = "only zlib's C interface tells where in a byte a block ends")]
fn last_block(stream: &[u8], unpacked: &mut [u8]) -> Option<(usize, usize)> {
    let mut z = zlib::z_stream {
        next_in: stream.as_ptr(),
        avail_in: stream.len().try_into().ok()?,
        next_out: unpacked.as_mut_ptr(),
        avail_out: unpacked.len().try_into().ok()?,
        ..Default::default()
    };
    let mut start = 0;
    let mut end = None;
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
            if z.data_type & AT_END_OF_BLOCK == 0 {
                continue;
            }
            if z.data_type & IN_LAST_BLOCK != 0 {
                end = Some(position);
            } else {
                start = position;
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
            let blocks: Vec<Vec<u8>> = runs.iter().map(|&(is_noise, length)| {
                [if is_noise { noise(length) } else { text(length) }, text(length / 2)].concat()
            }).collect();
            let last = blocks.len() - 1;
            let pieces = blocks.iter().enumerate().map(|(index, block)| compress(block, index == last).unwrap().bytes);
            let stream: Vec<u8> = pieces.flatten().collect();
            let mut unpacked = Vec::new();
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
        // A ramp has the same byte frequencies as noise, but compresses well.
        let ramp: Vec<u8> = (0..SLICE).map(|n| n as u8).collect();
        assert_eq!(
            runs(&[noise(SLICE), text(SLICE), ramp, noise(9)].concat()),
            [(SLICE, Level::Stored), (2 * SLICE + 9, Level::Thorough)]
        );
        let dense: Vec<u8> = noise(BLOCK).iter().map(|byte| byte % 32).collect();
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
