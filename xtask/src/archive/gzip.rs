//! One gzip stream, compressed on all cores. Blocks have a fixed size and each is primed with the
//! end of the one before, so the bytes do not depend on the number of threads.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver};

use flate2::{Compress, Compression, Crc, FlushCompress};

const BLOCK: usize = 1 << 20;
const WINDOW: usize = 32 << 10;
const LEVEL: u32 = 6;
/// Bounds memory on machines with many cores.
const MOST_IN_FLIGHT: usize = 32;
/// Deflate, no name, no time, Unix.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];

pub struct Encoder<W> {
    out: W,
    /// The last `primed` bytes of the previous block, then the block being filled.
    input: Vec<u8>,
    primed: usize,
    in_flight: VecDeque<Receiver<io::Result<Vec<u8>>>>,
    crc: Crc,
}

impl<W: Write> Encoder<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&HEADER)?;
        Ok(Self { out, input: Vec::new(), primed: 0, in_flight: VecDeque::new(), crc: Crc::new() })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.submit(FlushCompress::Finish);
        self.drain_to(0)?;
        self.out.write_all(&self.crc.sum().to_le_bytes())?;
        self.out.write_all(&self.crc.amount().to_le_bytes())
    }

    fn submit(&mut self, flush: FlushCompress) {
        let mut next = Vec::with_capacity(WINDOW + BLOCK);
        next.extend(&self.input[self.input.len().saturating_sub(WINDOW)..]);
        let primed = std::mem::replace(&mut self.primed, next.len());
        let input = std::mem::replace(&mut self.input, next);
        let (sender, receiver) = mpsc::channel();
        rayon::spawn(move || drop(sender.send(deflate(&input[..primed], &input[primed..], flush))));
        self.in_flight.push_back(receiver);
    }

    fn drain_to(&mut self, keep: usize) -> io::Result<()> {
        let finished = self.in_flight.len().saturating_sub(keep);
        for block in self.in_flight.drain(..finished) {
            self.out.write_all(&block.recv().map_err(io::Error::other)??)?;
        }
        Ok(())
    }
}

impl<W: Write> Write for Encoder<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = self.primed + BLOCK - self.input.len();
        let taken = &bytes[..bytes.len().min(room)];
        self.crc.update(taken);
        self.input.extend(taken);
        if taken.len() == room {
            self.submit(FlushCompress::Sync);
            self.drain_to((2 * rayon::current_num_threads()).min(MOST_IN_FLIGHT))?;
        }
        Ok(taken.len())
    }

    /// Ends no block: that would make the bytes depend on the caller.
    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// A small file, as `gzip -9n` would compress it.
pub fn gzipped(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes)?;
    encoder.finish()
}

fn deflate(dictionary: &[u8], block: &[u8], flush: FlushCompress) -> io::Result<Vec<u8>> {
    let mut compressor = Compress::new(Compression::new(LEVEL), false);
    if !dictionary.is_empty() {
        compressor.set_dictionary(dictionary)?;
    }
    // More than deflate's worst case, so that one call does it all.
    let mut output = Vec::with_capacity(block.len() + block.len() / 7 + 1024);
    compressor.compress_vec(block, &mut output, flush)?;
    if compressor.total_in() != block.len() as u64 || output.len() == output.capacity() {
        return Err(io::Error::other("deflate outgrew its buffer"));
    }
    Ok(output)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    fn compress(data: &[u8], chunk: usize) -> Vec<u8> {
        let mut out = Vec::new();
        let mut encoder = Encoder::new(&mut out).unwrap();
        data.chunks(chunk).for_each(|each| encoder.write_all(each).unwrap());
        encoder.finish().unwrap();
        out
    }

    #[test]
    fn one_member_holds_it_all_whatever_the_length_and_the_writes() {
        for length in [0, 1, BLOCK - 1, BLOCK, BLOCK + 1, 2 * BLOCK] {
            let data: Vec<u8> = (0..length).map(|n| (n * n / 977) as u8).collect();
            let packed = compress(&data, 70_001);
            assert_eq!(packed, compress(&data, 512));
            let mut unpacked = Vec::new();
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut unpacked).unwrap();
            assert!(unpacked == data, "length {length}");
        }
    }
}
