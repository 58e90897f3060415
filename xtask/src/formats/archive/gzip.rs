//! One gzip stream, compressed on all cores.

use std::io::{self, Write};

use flate2::{Compression, Crc};

use super::deflate::{BLOCK, Queue};

/// Deflate, no name, no time, Unix.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];

pub struct Encoder<W> {
    out: W,
    block: Vec<u8>,
    queue: Queue,
    crc: Crc,
}

impl<W: Write> Encoder<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&HEADER)?;
        Ok(Self { out, block: Vec::new(), queue: Queue::default(), crc: Crc::new() })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.queue.push(std::mem::take(&mut self.block), true);
        while self.write_piece()? {}
        self.out.write_all(&self.crc.sum().to_le_bytes())?;
        self.out.write_all(&self.crc.amount().to_le_bytes())
    }

    /// Returns whether one was waiting.
    fn write_piece(&mut self) -> io::Result<bool> {
        let Some(piece) = self.queue.pop()? else { return Ok(false) };
        self.crc.combine(&piece.crc);
        self.out.write_all(&piece.bytes).map(|()| true)
    }
}

impl<W: Write> Write for Encoder<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = &bytes[..bytes.len().min(BLOCK - self.block.len())];
        self.block.extend(taken);
        if self.block.len() == BLOCK {
            self.queue.push(std::mem::replace(&mut self.block, Vec::with_capacity(BLOCK)), false);
            if self.queue.is_full() {
                self.write_piece()?;
            }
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
