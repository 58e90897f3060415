//! Bounds-checked random access to a file. Only the requested ranges are read into memory.

use std::fs::File;
use std::io;

use derive_more::Display;
use object::pod::{self, Pod};

use crate::sys::platform;

/// No real table is nearly this large. The limit stops a malicious header from exhausting memory.
const LARGEST_READ: u64 = 256 << 20;

/// The reason why a file is not valid in its format.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub struct Malformed(pub String);

impl From<&str> for Malformed {
    fn from(cause: &str) -> Self {
        Self(cause.to_owned())
    }
}

impl From<object::Error> for Malformed {
    fn from(error: object::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<io::Error> for Malformed {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

/// A range of an open file.
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    file: &'a File,
    start: u64,
    len: u64,
}

impl<'a> Bytes<'a> {
    pub fn of(file: &'a File) -> io::Result<Self> {
        Ok(Self { file, start: 0, len: file.metadata()?.len() })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// The offset of the range in the file.
    pub fn position(&self) -> u64 {
        self.start
    }

    /// The rest of the range, from `offset` on.
    pub fn from(&self, offset: u64) -> Self {
        let skipped = offset.min(self.len);
        Self { start: self.start + skipped, len: self.len - skipped, ..*self }
    }

    pub fn reader(self) -> Reader<'a> {
        Reader(self)
    }

    /// A part of this range. `what` names it in the error if it is out of bounds.
    pub fn range(&self, offset: u64, len: u64, what: &str) -> Result<Self, Malformed> {
        match offset.checked_add(len) {
            Some(end) if end <= self.len => Ok(Self { start: self.start + offset, len, ..*self }),
            _ => Err(Malformed(format!("its {what} is cut off"))),
        }
    }

    pub fn read(&self, offset: u64, len: u64, what: &str) -> Result<Vec<u8>, Malformed> {
        let range = self.range(offset, len, what)?;
        if len > LARGEST_READ {
            return Err(Malformed(format!("its {what} is implausibly large")));
        }
        let mut bytes = vec![0; len as usize];
        platform::read_exact_at(self.file, &mut bytes, range.start)?;
        Ok(bytes)
    }

    pub fn array<T: Pod>(&self, offset: u64, count: u64, what: &str) -> Result<Vec<T>, Malformed> {
        let bytes = self.read(offset, count.saturating_mul(size_of::<T>() as u64), what)?;
        let items = pod::slice_from_all_bytes::<T>(&bytes);
        Ok(items.map_err(|()| Malformed(format!("its {what} is misaligned")))?.to_vec())
    }

    pub fn value<T: Pod>(&self, offset: u64, what: &str) -> Result<T, Malformed> {
        Ok(self.array(offset, 1, what)?[0])
    }
}

/// Reads a range from its start to its end.
pub struct Reader<'a>(Bytes<'a>);

impl Reader<'_> {
    pub fn skip(&mut self, count: u64) {
        self.0 = self.0.from(count);
    }

    pub fn left(&self) -> u64 {
        self.0.len
    }
}

impl io::Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.len.min(buffer.len() as u64);
        platform::read_exact_at(self.0.file, &mut buffer[..count as usize], self.0.start)?;
        self.skip(count);
        Ok(count as usize)
    }
}
