//! Reads the members of an archive in order. The format is told by the first bytes, not the name.

use std::io::{self, BufRead, BufReader, Read};

use camino::Utf8Path;
use fs_err as fs;

/// The longest name or link target that Linux accepts.
const PATH_MAX: u64 = 4096;

/// A member as its header states it. Nothing in it has been checked.
#[derive(Debug)]
pub struct Member {
    pub name: String,
    pub kind: Kind,
    /// `None` where the format did not record it, as in a zip made on Windows.
    pub mode: Option<u32>,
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

pub fn members(path: &Utf8Path, visit: Visitor) -> io::Result<()> {
    let mut file = BufReader::with_capacity(1 << 18, fs::File::open(path)?);
    if file.fill_buf()?.starts_with(b"PK") {
        zip_members(file, visit)
    } else {
        tar_members(file, visit)
    }
}

fn tar_members(mut stream: impl BufRead, visit: Visitor) -> io::Result<()> {
    let plain: Box<dyn Read> = match stream.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(stream)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            Box::new(xz2::bufread::XzDecoder::new_multi_decoder(stream))
        }
        _ => Box::new(stream),
    };
    let mut archive = tar::Archive::new(BufReader::with_capacity(1 << 18, plain));
    for entry in archive.entries()? {
        let mut entry = entry?;
        let header = entry.header();
        let target = || text(&entry.link_name_bytes().unwrap_or_default());
        let kind = match header.entry_type() {
            // git writes one, with the commit in it.
            tar::EntryType::XGlobalHeader => continue,
            tar::EntryType::Directory => Kind::Folder,
            tar::EntryType::Symlink => Kind::Symlink(target()),
            tar::EntryType::Link => Kind::HardLink(target()),
            tar::EntryType::Char | tar::EntryType::Block | tar::EntryType::Fifo => Kind::Special,
            _ => Kind::File,
        };
        let member = Member {
            name: text(&entry.path_bytes()),
            kind,
            mode: Some(header.mode()?),
            time: header.mtime()?,
        };
        visit(member, &mut entry)?;
    }
    // The checksum of the compressed stream comes after the end of the tar.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
}

fn zip_members(file: BufReader<fs::File>, visit: Visitor) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(file)?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let kind = if entry.is_dir() {
            Kind::Folder
        } else if entry.is_symlink() {
            let mut target = Vec::new();
            entry.by_ref().take(PATH_MAX).read_to_end(&mut target)?;
            Kind::Symlink(text(&target))
        } else {
            Kind::File
        };
        let member =
            Member { name: text(entry.name_raw()), kind, mode: entry.unix_mode(), time: 0 };
        visit(member, &mut entry)?;
    }
    Ok(())
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// A member's name without `.` parts or a final slash; `None` if it could leave the destination.
pub fn tidy(name: &str) -> Option<String> {
    let parts: Vec<&str> = name.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    (!name.starts_with('/') && !parts.contains(&"..")).then(|| parts.join("/"))
}
