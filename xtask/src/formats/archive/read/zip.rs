//! Reads a zip through its central directory, and keeps duplicate names so that the audit can
//! report them. Each local header must agree with the directory, because some tools read only
//! those.

use std::io::{self, Read};

use rawzip::{CompressionMethod, CreatorSystem, ZipArchive, ZipFileHeaderRecord};

use super::{BUFFER, Member, MemberKind, PATH_MAX, Visitor, name_as_text, unsupported};
use crate::sys::files;

/// The file type bits of a Unix mode.
const TYPE_MASK: u32 = 0o170_000;
const FOLDER: u32 = 0o040_000;
const FILE: u32 = 0o100_000;
const SYMLINK: u32 = 0o120_000;

pub fn members(file: std::fs::File, visit: Visitor) -> io::Result<()> {
    let mut directory = vec![0; BUFFER];
    let mut local = vec![0; BUFFER];
    let archive = ZipArchive::from_file(file, &mut directory).map_err(io::Error::other)?;
    let mut headers = archive.entries(&mut directory);
    let mut count = 0;
    while let Some(header) = headers.next_entry().map_err(io::Error::other)? {
        count += 1;
        let name = name_as_text(header.file_path().as_bytes());
        let entry = archive.get_entry(header.wayfinder()).map_err(io::Error::other)?;
        let local_header = entry.local_header(&mut local).map_err(io::Error::other)?;
        if local_header.file_path().as_bytes() != header.file_path().as_bytes()
            || local_header.compression_method() != header.compression_method()
            || local_header.flags().is_encrypted() != header.flags().is_encrypted()
            || (!local_header.flags().has_data_descriptor()
                && local_header.crc32() != header.crc32())
        {
            return Err(io::Error::other(format!("the two headers of {name:?} disagree")));
        }
        let plain: Box<dyn Read> = match header.compression_method() {
            _ if header.flags().is_encrypted() => {
                return Err(unsupported(format!("{name:?} is encrypted")));
            }
            CompressionMethod::STORE => Box::new(entry.reader()),
            CompressionMethod::DEFLATE => {
                Box::new(flate2::read::DeflateDecoder::new(entry.reader()))
            }
            other => return Err(unsupported(format!("{name:?} is compressed with {other}"))),
        };
        let mut content = entry.verifying_reader(plain);
        let mode = mode(&header);
        let kind = match mode.unwrap_or(0) & TYPE_MASK {
            _ if name.ends_with(['/', '\\']) => MemberKind::Folder,
            SYMLINK => {
                MemberKind::Symlink(name_as_text(&files::read_up_to(&mut content, PATH_MAX + 1)?))
            }
            // unzip recognises a folder only by the slash at the end of its name.
            0 | FILE | FOLDER => MemberKind::File,
            _ => MemberKind::Special,
        };
        let size = header.uncompressed_size_hint();
        let mode = mode.map(|mode| mode & 0o7777);
        visit(Member { name, kind, size, mode, owner: None, time: 0 }, &mut content)?;
        // Reading on to the end checks the size and the CRC.
        io::copy(&mut content, &mut io::sink())?;
    }
    // Writers that lack zip64 keep only the low bits of a large count.
    if count as u16 != archive.entries_hint() as u16 {
        return Err(io::Error::other("its central directory states the wrong number of members"));
    }
    Ok(())
}

fn mode(header: &ZipFileHeaderRecord) -> Option<u32> {
    let attributes = header.external_attributes();
    match (header.version_made_by().creator_system(), attributes >> 16) {
        _ if attributes == 0 => None,
        // Derive the mode from the DOS attributes, as unzip does.
        (CreatorSystem::FAT, 0) => Some(header.mode().permissions() & !0o002),
        (_, 0) => None,
        (_, mode) => Some(mode),
    }
}
