//! Reads the members of an archive in order. The format is told by the first bytes, not the name.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use camino::Utf8Path;
use fs_err as fs;

/// The longest name or link target that Linux accepts.
pub const PATH_MAX: u64 = 4096;
/// The tar crate keeps long names and attributes in memory, so they need a limit.
const MOST_HEADER_BYTES: u64 = 1 << 20;
/// Padding after the end of a tar.
const MOST_TRAILING_BYTES: u64 = 64 << 20;
/// Enough for `xz -9`, many times over.
const MOST_XZ_MEMORY: u64 = 512 << 20;
const BUFFER: usize = 1 << 18;
const TAR_BLOCK: u64 = 512;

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
        let found = super::parts::Parts::find(crate::files::parent(path), base)
            .map_err(|error| io::Error::other(error.to_string()))?;
        let parts = found.map_err(|flaws| io::Error::other(flaws[0].cause.clone()))?;
        return tar_members(parts.joined()?, visit);
    }
    let mut file = BufReader::with_capacity(BUFFER, fs::File::open(path)?);
    if file.fill_buf()?.starts_with(b"PK") {
        zip_members(file, visit)
    } else {
        tar_members(file, visit)
    }
}

/// Reads a tar that is plain, or compressed with gzip, xz or zstd.
pub fn tar_members(stream: impl Read, visit: Visitor) -> io::Result<()> {
    let allowance = Cell::new(MOST_HEADER_BYTES);
    let plain = BufReader::with_capacity(BUFFER, decompressed(stream)?);
    let mut archive = tar::Archive::new(Rationed { inner: plain, allowance: &allowance });
    for entry in archive.entries()? {
        let mut entry = entry?;
        allowance.set(u64::MAX);
        let size = entry.size();
        if let Some(member) = tar_member(&entry)? {
            visit(member, &mut entry)?;
        }
        io::copy(&mut entry, &mut io::sink())?;
        let is_sparse = entry.header().entry_type().is_gnu_sparse();
        if !is_sparse && u64::MAX - allowance.get() < size {
            return Err(cut_off());
        }
        allowance.set(MOST_HEADER_BYTES);
    }
    // A tar ends with two empty blocks, of which the crate has read one. After them comes the
    // checksum of the compressed stream.
    allowance.set(MOST_TRAILING_BYTES);
    if io::copy(&mut archive.into_inner(), &mut io::sink())? < TAR_BLOCK {
        Err(cut_off())
    } else {
        Ok(())
    }
}

fn cut_off() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the tar is cut off")
}

fn decompressed<'a>(mut stream: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    stream.by_ref().take(6).read_to_end(&mut magic)?;
    let whole = BufReader::with_capacity(BUFFER, io::Cursor::new(magic.clone()).chain(stream));
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(whole)),
        [0xfd, b'7', b'z', b'X', b'Z', 0] => {
            let decoder =
                xz2::stream::Stream::new_stream_decoder(MOST_XZ_MEMORY, xz2::stream::CONCATENATED)?;
            Box::new(xz2::bufread::XzDecoder::new_stream(whole, decoder))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(whole)?),
        _ => Box::new(whole),
    })
}

fn tar_member(entry: &tar::Entry<impl Read>) -> io::Result<Option<Member>> {
    let header = entry.header();
    let target = || text(&entry.link_name_bytes().unwrap_or_default());
    let name = text(&entry.path_bytes());
    let kind = match header.entry_type() {
        // git writes one, with the commit in it.
        tar::EntryType::XGlobalHeader => return Ok(None),
        tar::EntryType::Directory => Kind::Folder,
        tar::EntryType::Symlink => Kind::Symlink(target()),
        tar::EntryType::Link => Kind::HardLink(target()),
        tar::EntryType::Char | tar::EntryType::Block | tar::EntryType::Fifo => Kind::Special,
        _ if name.ends_with('/') => Kind::Folder,
        _ => Kind::File,
    };
    // Some writers leave these fields blank, which tar reads as zero.
    let owner = Some((header.uid().unwrap_or(0), header.gid().unwrap_or(0)));
    Ok(Some(Member {
        name,
        kind,
        size: entry.size(),
        mode: Some(header.mode()? & 0o7777),
        owner,
        time: header.mtime().unwrap_or(0),
    }))
}

/// Fails once it has given its allowance.
struct Rationed<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(
            left.ok_or_else(|| io::Error::other("a header or the padding is implausibly long"))?,
        );
        Ok(count)
    }
}

fn zip_members(file: BufReader<fs::File>, visit: Visitor) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(file)?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let kind = if entry.is_dir() {
            Kind::Folder
        } else if entry.is_symlink() {
            let mut target = Vec::new();
            entry.by_ref().take(PATH_MAX + 1).read_to_end(&mut target)?;
            Kind::Symlink(text(&target))
        } else {
            Kind::File
        };
        let (size, mode) = (entry.size(), entry.unix_mode().map(|mode| mode & 0o7777));
        let member =
            Member { name: text(entry.name_raw()), kind, size, mode, owner: None, time: 0 };
        visit(member, &mut entry.by_ref().take(size))?;
        // Reading on to the end checks the CRC.
        if io::copy(&mut entry.take(size.saturating_add(1)), &mut io::sink())? > size {
            return Err(io::Error::other("a member is larger than its header states"));
        }
    }
    Ok(())
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// A member's name without `.` parts or a final slash; `None` if it could leave the destination.
pub fn tidy(name: &str) -> Option<String> {
    let parts: Vec<&str> = name.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    // On Windows, a backslash separates too.
    let climbs = name.split(['/', '\\']).any(|part| part == "..");
    (!name.starts_with(['/', '\\']) && !climbs).then(|| parts.join("/"))
}
