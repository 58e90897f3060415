//! Decompresses a tar. The compression is detected from the first bytes.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::GzDecoder;

use super::{BUFFER, HEAD, is_plain_tar, unsupported};
use crate::sys::files;

/// The decoders' memory limit as a power of two: several times what `xz -9` and `zstd --ultra -22`
/// need.
const MAX_MEMORY_LOG: u32 = 29;

/// Unsupported compression formats, which are recognised only to name them in the error.
const UNSUPPORTED: [(&[u8], &str); 6] = [
    (b"\x5d\0\0", "lzma"),
    (b"LZIP", "lzip"),
    (b"\x04\x22\x4d\x18", "lz4"),
    (b"\x89LZO", "lzop"),
    (b"\x1f\x9d", "compress"),
    (b"7z\xbc\xaf", "7-Zip"),
];

#[derive(Clone, Copy)]
enum Compression {
    Bzip2,
    Gzip,
    Xz,
    Zstd,
}

impl Compression {
    fn of(head: &[u8]) -> Option<Self> {
        match head {
            [b'B', b'Z', b'h', b'1'..=b'9', ..] if !is_plain_tar(head) => Some(Self::Bzip2),
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            // The second magic number is that of a skippable frame, which pzstd writes first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

pub fn is_compressed(head: &[u8]) -> bool {
    Compression::of(head).is_some()
}

pub fn decompressed<'a>(mut stream: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let head = files::read_up_to(&mut stream, HEAD)?;
    let whole = BufReader::with_capacity(BUFFER, io::Cursor::new(head.clone()).chain(stream));
    Ok(match Compression::of(&head) {
        Some(Compression::Bzip2) => Box::new(bzip2::bufread::MultiBzDecoder::new(whole)),
        Some(Compression::Gzip) => Box::new(Frames(Some(Frame::gzip(whole)))),
        Some(Compression::Zstd) => Box::new(Frames(Some(Frame::zstd(whole)?))),
        Some(Compression::Xz) => {
            let flags = xz2::stream::CONCATENATED;
            let decoder = xz2::stream::Stream::new_stream_decoder(1 << MAX_MEMORY_LOG, flags)?;
            Box::new(Xz(xz2::bufread::XzDecoder::new_stream(whole, decoder)))
        }
        None => match UNSUPPORTED.iter().find(|(magic, _)| head.starts_with(magic)) {
            Some((_, name)) if !is_plain_tar(&head) => {
                return Err(unsupported(format!("it is compressed with {name}")));
            }
            _ => Box::new(whole),
        },
    })
}

fn too_much_memory() -> io::Error {
    unsupported(format!(
        "it needs more than {} MiB of memory to unpack",
        1 << (MAX_MEMORY_LOG - 20)
    ))
}

struct Xz<R>(xz2::bufread::XzDecoder<R>);

impl<R: BufRead> Read for Xz<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        use xz2::stream::Error::{MemLimit, Options};
        self.0.read(buffer).map_err(|error| {
            match error.get_ref().and_then(|it| it.downcast_ref()) {
                Some(MemLimit) => too_much_memory(),
                Some(Options) => unsupported("it uses a filter from a newer version of xz"),
                _ => error,
            }
        })
    }
}

/// Reads concatenated frames. Zero padding may follow the last, as when bsdtar writes to a pipe.
struct Frames<R: BufRead>(Option<Frame<R>>);

enum Frame<R: BufRead> {
    Gzip(Box<GzDecoder<R>>),
    Zstd(zstd::Decoder<'static, R>),
}

impl<R: BufRead> Frame<R> {
    fn gzip(stream: R) -> Self {
        Self::Gzip(Box::new(GzDecoder::new(stream)))
    }

    fn zstd(stream: R) -> io::Result<Self> {
        let mut decoder = zstd::Decoder::with_buffer(stream)?.single_frame();
        decoder.window_log_max(MAX_MEMORY_LOG)?;
        Ok(Self::Zstd(decoder))
    }

    fn next(self) -> io::Result<Option<Self>> {
        let (mut rest, is_gzip) = match self {
            Self::Gzip(decoder) => (decoder.into_inner(), true),
            Self::Zstd(decoder) => (decoder.finish(), false),
        };
        if rest.fill_buf()?.first().is_some_and(|byte| *byte != 0) {
            return if is_gzip { Ok(Self::gzip(rest)) } else { Self::zstd(rest) }.map(Some);
        }
        match rest.bytes().find(|byte| !matches!(byte, Ok(0))).transpose()? {
            None => Ok(None),
            Some(_) => Err(io::Error::other("other data follows the compressed stream")),
        }
    }
}

impl<R: BufRead> Read for Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(frame) = &mut self.0 {
            let count = match frame {
                Frame::Gzip(decoder) => decoder.read(buffer)?,
                // The crate gives zstd's errors only as text.
                Frame::Zstd(decoder) => {
                    decoder.read(buffer).map_err(|error| match error.to_string() {
                        text if text.contains("too much memory") => too_much_memory(),
                        text if text.contains("Dictionary") => unsupported("it needs a dictionary"),
                        _ => error,
                    })?
                }
            };
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            self.0 = self.0.take().map_or(Ok(None), Frame::next)?;
        }
        Ok(0)
    }
}
