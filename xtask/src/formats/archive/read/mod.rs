//! Reads the members of an archive in order. The format is detected from the first bytes, not from
//! the file name.

mod compression;
mod tar;
mod zip;

use std::io::{self, BufRead, Cursor, Read, Seek};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use camino::Utf8Path;
use fs_err as fs;

pub use self::tar::{tar_file_members, tar_members};
use crate::sys::{Error, cannot_run, files};

/// The longest name or link target that Linux accepts.
pub const PATH_MAX: u64 = 4096;
/// The number of leading bytes that identify a file's format.
pub const HEAD: u64 = 512;
/// The size of a block of a tar.
const BLOCK: u64 = 512;
const BUFFER: usize = 1 << 18;

/// A member as its header describes it. None of the fields has been validated.
#[derive(Debug)]
pub struct Member {
    pub name: String,
    pub kind: MemberKind,
    pub size: u64,
    /// `None` where the format did not record it, as in a zip made on Windows.
    pub mode: Option<u32>,
    /// User and group. A zip has none.
    pub owner: Option<(u64, u64)>,
    /// Seconds since 1970.
    pub time: u64,
}

/// What a header says that a member is. It holds no contents, because those are streamed.
#[derive(Debug, PartialEq, Eq)]
pub enum MemberKind {
    File,
    Folder,
    Symlink(String),
    HardLink(String),
    /// A device, pipe or socket.
    Special,
}

pub type Visitor<'a> = &'a mut dyn FnMut(Member, &mut dyn Read) -> io::Result<()>;

/// Passes each member to `visit`. `path` may be the .partcount file of a split archive.
pub fn members(path: &Utf8Path, visit: Visitor) -> io::Result<()> {
    if let Some(base) = path.file_name().and_then(|name| name.strip_suffix(".partcount")) {
        let found = super::parts::Parts::find(files::parent(path), base)
            .map_err(|error| io::Error::other(error.to_string()))?;
        let parts = found.map_err(|problems| io::Error::other(problems[0].cause.clone()))?;
        return tar_file_members(parts.joined()?, visit);
    }
    let mut file = fs::File::open(path)?;
    let head = files::read_up_to(&mut file, HEAD)?;
    file.rewind()?;
    if is_zip(&head) {
        zip::members(file.into_file(), visit)
    } else {
        tar_file_members(file, visit)
    }
}

/// A zip starts with a local file header or, if it is empty, with its end record.
pub fn is_zip(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06")
}

/// Whether it is a plain tar, or in a supported compression format.
pub fn is_tar(head: &[u8]) -> bool {
    is_plain_tar(head) || compression::is_compressed(head)
}

fn is_plain_tar(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar")
}

/// The error for an archive that may be valid, but uses an unsupported feature.
fn unsupported(what: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, what.to_string())
}

/// Classifies a read failure. Returns `Ok` if it shows that the archive is damaged, and `Err` if
/// the archive is unsupported or this machine is the cause.
pub fn classify_failure(archive: &Utf8Path, failure: io::Error) -> Result<io::Error, Error> {
    match failure.kind() {
        io::ErrorKind::Unsupported => Err(cannot_run!("{archive} is unsupported: {failure}")
            .help("unpack it with another tool, and name the folder or pack that again")),
        io::ErrorKind::StorageFull
        | io::ErrorKind::QuotaExceeded
        | io::ErrorKind::ReadOnlyFilesystem
        | io::ErrorKind::PermissionDenied => Err(failure.into()),
        _ => Ok(failure),
    }
}

/// Decodes a member's name. An invalid UTF-8 byte is escaped, as in `%E9`, and not replaced, so
/// that different names stay different.
pub fn name_as_text(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("%{byte:02X}")));
    }
    text
}

/// Normalises a member's name by removing `.` components and extra slashes. `None` if the name
/// could escape the destination.
pub fn normalise_name(name: &str) -> Option<String> {
    // On Windows, a backslash is a separator too.
    let has_parent_component = name.split(['/', '\\']).any(|part| part == "..");
    if name.starts_with(['/', '\\']) || has_parent_component {
        return None;
    }
    let parts: Vec<&str> = name.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    Some(parts.join("/"))
}

const CHUNK: usize = 512 << 10;
/// Enough to keep decompressing during a run of small files, which are slow to write.
const MAX_QUEUED_CHUNKS: usize = 16;

type Chunk = io::Result<Vec<u8>>;

/// The output of a stream that another thread reads.
pub struct ReadAhead {
    waiting: Receiver<Chunk>,
    current: Cursor<Vec<u8>>,
}

/// Reads the stream from `open` on a separate thread, so that decompression continues while
/// `consume` works. An error reaches `consume` after all the bytes that preceded it.
pub fn read_ahead<R: Read, T>(
    open: impl FnOnce() -> io::Result<R> + Send,
    consume: impl FnOnce(ReadAhead) -> T,
) -> T {
    let (sender, waiting) = mpsc::sync_channel(MAX_QUEUED_CHUNKS);
    thread::scope(|scope| {
        scope.spawn(move || {
            if let Err(error) = open().and_then(|stream| send_all(stream, &sender)) {
                let _ = sender.send(Err(error));
            }
        });
        consume(ReadAhead { waiting, current: Cursor::default() })
    })
}

/// Stops early if the receiver has been dropped.
fn send_all(mut stream: impl Read, sender: &SyncSender<Chunk>) -> io::Result<()> {
    loop {
        let mut chunk = Vec::with_capacity(CHUNK);
        let read = stream.by_ref().take(CHUNK as u64).read_to_end(&mut chunk);
        if chunk.is_empty() || sender.send(Ok(chunk)).is_err() || read.is_err() {
            return read.map(drop);
        }
    }
}

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.fill_buf()?.is_empty()
            && let Ok(next) = self.waiting.recv()
        {
            self.current = Cursor::new(next?);
        }
        self.current.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Broken;

    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("broken"))
        }
    }

    #[test]
    fn an_error_follows_all_that_came_before_it() {
        for length in [0, 1, CHUNK, 2 * CHUNK + 7] {
            let sent: Vec<u8> = (0..length).map(|n| (n % 251) as u8).collect();
            let mut got = Vec::new();
            let ended = read_ahead(|| Ok(sent.chain(Broken)), |mut all| all.read_to_end(&mut got));
            assert_eq!(ended.unwrap_err().to_string(), "broken");
            assert!(got == sent, "length {length}");
        }
    }

    #[test]
    fn an_endless_stream_is_left_when_the_reader_stops() {
        let first = read_ahead(|| Ok(io::repeat(7)), |mut all| all.read(&mut [0]));
        assert_eq!(first.unwrap(), 1);
    }
}
