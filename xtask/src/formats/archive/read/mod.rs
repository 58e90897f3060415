//! Reads the members of an archive in order. The format is told by the first bytes, not the name.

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
/// This many bytes of a file tell its format.
pub const HEAD: u64 = 512;
/// The size of a block of a tar.
const BLOCK: u64 = 512;
const BUFFER: usize = 1 << 18;

/// A member as its header states it. Nothing in it has been checked.
#[derive(Debug)]
pub struct Member {
    pub name: String,
    pub kind: Kind,
    pub size: u64,
    /// `None` where the format did not record it, as in a zip made on Windows.
    pub mode: Option<u32>,
    /// User and group. A zip has none.
    pub owner: Option<(u64, u64)>,
    /// Seconds since 1970.
    pub time: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    Symlink(String),
    HardLink(String),
    /// A device, pipe or socket.
    Special,
}

pub type Visitor<'a> = &'a mut dyn FnMut(Member, &mut dyn Read) -> io::Result<()>;

/// `path` may be the .partcount of a split archive.
pub fn members(path: &Utf8Path, visit: Visitor) -> io::Result<()> {
    if let Some(base) = path.file_name().and_then(|name| name.strip_suffix(".partcount")) {
        let found = super::parts::Parts::find(files::parent(path), base)
            .map_err(|error| io::Error::other(error.to_string()))?;
        let parts = found.map_err(|flaws| io::Error::other(flaws[0].cause.clone()))?;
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

/// It starts with a member, or if it is empty with its end.
pub fn is_zip(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06")
}

/// Plain, or in a compression that we read.
pub fn is_tar(head: &[u8]) -> bool {
    is_plain_tar(head) || compression::is_compressed(head)
}

fn is_plain_tar(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar")
}

/// For an archive that may be sound, but that has something which we do not read.
fn unsupported(what: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, what.to_string())
}

/// Separates the failures that say nothing against the archive, which are `Err`, from damage.
pub fn damage(archive: &Utf8Path, failure: io::Error) -> Result<io::Error, Error> {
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

/// A byte that is not UTF-8 is written as `%E9`, so that two names never become one.
pub fn name_as_text(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("%{byte:02X}")));
    }
    text
}

/// A member's name without `.` parts or a final slash; `None` if it could leave the destination.
pub fn tidy(name: &str) -> Option<String> {
    let parts: Vec<&str> = name.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    // On Windows, a backslash separates too.
    let climbs = name.split(['/', '\\']).any(|part| part == "..");
    (!name.starts_with(['/', '\\']) && !climbs).then(|| parts.join("/"))
}

// Reads a stream on a thread of its own, so that decompression goes on while its output is used.

const CHUNK: usize = 512 << 10;
/// Enough to bridge a run of small files, which take longer to write than to decompress.
const MOST_WAITING: usize = 16;

type Chunk = io::Result<Vec<u8>>;

pub struct Ahead {
    waiting: Receiver<Chunk>,
    current: Cursor<Vec<u8>>,
}

/// Gives `consume` the stream that `open` opens. It meets an error where that stream would have.
pub fn read_ahead<R: Read, T>(
    open: impl FnOnce() -> io::Result<R> + Send,
    consume: impl FnOnce(Ahead) -> T,
) -> T {
    let (sender, waiting) = mpsc::sync_channel(MOST_WAITING);
    thread::scope(|scope| {
        scope.spawn(move || {
            if let Err(error) = open().and_then(|stream| send_all(stream, &sender)) {
                let _ = sender.send(Err(error));
            }
        });
        consume(Ahead { waiting, current: Cursor::default() })
    })
}

/// Stops early if the other side has had enough.
fn send_all(mut stream: impl Read, sender: &SyncSender<Chunk>) -> io::Result<()> {
    loop {
        let mut chunk = Vec::with_capacity(CHUNK);
        let read = stream.by_ref().take(CHUNK as u64).read_to_end(&mut chunk);
        if chunk.is_empty() || sender.send(Ok(chunk)).is_err() || read.is_err() {
            return read.map(drop);
        }
    }
}

impl Read for Ahead {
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
            let (sent, mut got) =
                (Vec::from_iter((0..length).map(|n| (n % 251) as u8)), Vec::new());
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
