//! Reads a zip by its central directory, where a name may come twice. Each member's own header
//! must agree, since some tools go by that.

use std::io::{self, Read};

use rawzip::{CompressionMethod, CreatorSystem, ZipArchive, ZipFileHeaderRecord};

use super::{BUFFER, Kind, Member, PATH_MAX, Visitor, name_as_text, unsupported};
use crate::sys::files;

/// The kinds of file, as a Unix mode has them.
const KIND: u32 = 0o170_000;
const FOLDER: u32 = 0o040_000;
const FILE: u32 = 0o100_000;
const SYMLINK: u32 = 0o120_000;

pub fn members(file: std::fs::File, visit: Visitor) -> io::Result<()> {
    let (mut directory, mut local) = (vec![0; BUFFER], vec![0; BUFFER]);
    let archive = ZipArchive::from_file(file, &mut directory).map_err(io::Error::other)?;
    let (mut headers, mut count) = (archive.entries(&mut directory), 0);
    while let Some(header) = headers.next_entry().map_err(io::Error::other)? {
        count += 1;
        let name = name_as_text(header.file_path().as_bytes());
        let entry = archive.get_entry(header.wayfinder()).map_err(io::Error::other)?;
        let own = entry.local_header(&mut local).map_err(io::Error::other)?;
        if own.file_path().as_bytes() != header.file_path().as_bytes()
            || own.compression_method() != header.compression_method()
            || own.flags().is_encrypted() != header.flags().is_encrypted()
            || (!own.flags().has_data_descriptor() && own.crc32() != header.crc32())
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
        let (mut content, mode) = (entry.verifying_reader(plain), mode(&header));
        let kind = match mode.unwrap_or(0) & KIND {
            _ if name.ends_with(['/', '\\']) => Kind::Folder,
            SYMLINK => Kind::Symlink(name_as_text(&files::read_up_to(&mut content, PATH_MAX + 1)?)),
            // unzip goes by the name alone to tell a folder.
            0 | FILE | FOLDER => Kind::File,
            _ => Kind::Special,
        };
        let (size, mode) = (header.uncompressed_size_hint(), mode.map(|mode| mode & 0o7777));
        visit(Member { name, kind, size, mode, owner: None, time: 0 }, &mut content)?;
        // Reading on to the end checks the size and the CRC.
        io::copy(&mut content, &mut io::sink())?;
    }
    // Writers that lack zip64 keep only the low bits of a large count.
    if count as u16 != archive.entries_hint() as u16 {
        return Err(io::Error::other("its directory has another number of members than it states"));
    }
    Ok(())
}

fn mode(header: &ZipFileHeaderRecord) -> Option<u32> {
    let attributes = header.external_attributes();
    match (header.version_made_by().creator_system(), attributes >> 16) {
        _ if attributes == 0 => None,
        // What unzip makes of the attributes of Windows.
        (CreatorSystem::FAT, 0) => Some(header.mode().permissions() & !0o002),
        (_, 0) => None,
        (_, mode) => Some(mode),
    }
}
