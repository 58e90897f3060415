//! The bytes of a file in a tree. They stay on disk until they are packed.

use std::io::{self, Read, Seek, SeekFrom};

use camino::Utf8PathBuf;
use fs_err as fs;

#[derive(Debug, Clone)]
pub enum Content {
    /// With bytes to write over it, each run at an offset, as it is read.
    OnDisk {
        path: Utf8PathBuf,
        size: u64,
        edits: Vec<(u64, Vec<u8>)>,
    },
    InMemory(Vec<u8>),
    /// The same, for a file that only its owner may read.
    Private(Vec<u8>),
}

impl Content {
    pub fn size(&self) -> u64 {
        match self {
            Self::OnDisk { size, .. } => *size,
            Self::InMemory(bytes) | Self::Private(bytes) => bytes.len() as u64,
        }
    }

    pub fn open(&self) -> io::Result<Box<dyn Read>> {
        self.open_at(0)
    }

    pub fn open_at(&self, position: u64) -> io::Result<Box<dyn Read>> {
        Ok(match self {
            Self::OnDisk { path, size, edits } => {
                let mut file = fs::File::open(path)?;
                file.seek(SeekFrom::Start(position))?;
                Box::new(Edited { file, position, size: *size, edits: edits.clone() })
            }
            Self::InMemory(bytes) | Self::Private(bytes) => {
                Box::new(io::Cursor::new(bytes[position as usize..].to_vec()))
            }
        })
    }
}

/// Fails when a file is not the size that its header already states, which would corrupt a tar.
struct Edited {
    file: fs::File,
    position: u64,
    size: u64,
    edits: Vec<(u64, Vec<u8>)>,
}

impl Read for Edited {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        let read = self.position..self.position + count as u64;
        if read.end > self.size || (count == 0 && read.end < self.size && !buffer.is_empty()) {
            return Err(io::Error::other(format!(
                "{} changed while it was packed",
                self.file.path().display()
            )));
        }
        for (offset, bytes) in &self.edits {
            for (at, byte) in (*offset..).zip(bytes).filter(|(at, _)| read.contains(at)) {
                buffer[(at - read.start) as usize] = *byte;
            }
        }
        self.position = read.end;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_apply_across_reads_and_a_changed_size_is_an_error() {
        let scratch = crate::sys::files::Scratch::in_temp().unwrap();
        let path = scratch.path().join("log");
        fs::write(&path, "four").unwrap();
        let read = |size| {
            let content =
                Content::OnDisk { path: path.clone(), size, edits: vec![(1, b"ai".to_vec())] };
            io::BufReader::with_capacity(2, content.open()?)
                .bytes()
                .collect::<io::Result<Vec<u8>>>()
        };
        assert_eq!(read(4).unwrap(), b"fair");
        assert!(read(3).is_err() && read(5).is_err());
    }
}
