//! Chooses how hard each stretch of a block is compressed, from samples of it.

use std::io;

use libdeflater::{CompressionLvl, Compressor};

use super::BLOCK;

/// The unit that is either compressed or, if a sample of it does not shrink, stored.
pub const SLICE: usize = 64 << 10;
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
pub fn runs(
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
