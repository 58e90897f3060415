//! Writes a single gzip stream, compressed on all cores by [`super::deflate`].

use std::io::{self, Read, Write};

use flate2::{Compression, Crc};

use super::deflate::{BLOCK, Queue};
use super::index::Layout;
use super::tar::Output;
use super::{Compressed, FileSource};

/// A gzip header: deflate, no file name, no timestamp, made on Unix.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];

pub struct Encoder<'a, W> {
    out: W,
    earlier: &'a Compressed,
    block: Vec<u8>,
    queue: Queue,
    crc: Crc,
    /// The number of uncompressed bytes so far.
    input_size: u64,
    layout: Layout,
}

impl<'a, W: Write> Encoder<'a, W> {
    pub fn new(mut out: W, earlier: &'a Compressed) -> io::Result<Self> {
        out.write_all(&HEADER)?;
        Ok(Self {
            out,
            earlier,
            block: Vec::new(),
            queue: Queue::default(),
            crc: Crc::new(),
            input_size: 0,
            layout: Layout::default(),
        })
    }

    pub fn finish(mut self) -> io::Result<Layout> {
        self.queue.push(std::mem::take(&mut self.block), true);
        while self.write_piece()? {}
        self.out.write_all(&self.crc.sum().to_le_bytes())?;
        self.out.write_all(&self.crc.amount().to_le_bytes())?;
        Ok(self.layout)
    }

    /// `compressed` is what the block compresses to, if that is known.
    fn end_block(&mut self, compressed: Option<Vec<u8>>) -> io::Result<()> {
        let block = std::mem::replace(&mut self.block, Vec::with_capacity(BLOCK));
        match compressed {
            Some(bytes) => self.queue.push_compressed(&block, bytes),
            None => self.queue.push(block, false),
        }
        if self.queue.is_full() {
            self.write_piece()?;
        }
        Ok(())
    }

    /// Writes the oldest queued piece. Returns false if the queue is empty.
    fn write_piece(&mut self) -> io::Result<bool> {
        let Some(piece) = self.queue.pop()? else { return Ok(false) };
        self.crc.combine(&piece.crc);
        let position =
            self.layout.blocks.last().map_or(HEADER.len() as u64, |block| block.packed.end);
        self.layout.push(position, piece.bytes.len(), piece.crc.amount());
        self.out.write_all(&piece.bytes).map(|()| true)
    }
}

impl<W: Write> Output for Encoder<'_, W> {
    /// A file of 1 MiB or more shares no block with another, so that an upgrade can download its
    /// neighbours without any of it.
    fn write_file(&mut self, file: &FileSource) -> io::Result<()> {
        let is_large = file.size() >= BLOCK as u64;
        if is_large && !self.block.is_empty() {
            self.end_block(None)?;
        }
        let stored = if is_large { self.earlier.find(file)? } else { None };
        let content = &mut file.open()?;
        self.layout.starts.push(self.input_size);
        for number in 0.. {
            let room = (BLOCK - self.block.len()) as u64;
            self.input_size += content.take(room).read_to_end(&mut self.block)? as u64;
            let is_last = self.block.len() < BLOCK;
            if !is_last || (is_large && !self.block.is_empty()) {
                self.end_block(stored.map_or(Ok(None), |stored| stored.block(number))?)?;
            }
            if is_last {
                break;
            }
        }
        Ok(())
    }
}

impl<W: Write> Write for Encoder<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = &bytes[..bytes.len().min(BLOCK - self.block.len())];
        self.block.extend(taken);
        self.input_size += taken.len() as u64;
        if self.block.len() == BLOCK {
            self.end_block(None)?;
        }
        Ok(taken.len())
    }

    /// Does not end the block, because the output would then depend on when the caller flushes.
    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Compresses a small file, like `gzip -9n`.
pub fn gzipped(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes)?;
    encoder.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compress(data: &[u8], chunk: usize) -> Vec<u8> {
        let mut out = Vec::new();
        let earlier = Compressed::default();
        let mut encoder = Encoder::new(&mut out, &earlier).unwrap();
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
