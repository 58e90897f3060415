//! Reads a zip through its central directory, and keeps duplicate names so that the audit can
//! report them. Each local header must agree with the directory, because some tools read only
//! those.

use std::io::{self, Read};

use rawzip::{
    CompressionMethod, CreatorSystem, ZipArchive, ZipDataDescriptor, ZipFileHeaderRecord,
    ZipLocalFileHeader,
};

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
        let descriptor = entry.reader().data_descriptor().map_err(io::Error::other)?;
        if let Some(field) = disagreement(&header, &local_header, descriptor) {
            return Err(io::Error::other(format!(
                "the two headers of {name:?} disagree on its {field}"
            )));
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

/// The first field in which a member's local header or its data descriptor differs from the central
/// directory.
fn disagreement(
    central: &ZipFileHeaderRecord,
    local: &ZipLocalFileHeader,
    descriptor: Option<ZipDataDescriptor>,
) -> Option<&'static str> {
    let name = central.file_path().as_bytes();
    let crc = central.crc32();
    let packed = central.compressed_size_hint();
    let size = central.uncompressed_size_hint();
    // A writer that cannot seek leaves these blank, and puts them in a descriptor after the data.
    let is_streamed = local.flags().has_data_descriptor();
    let agrees = |stated: u64, real: u64| {
        stated == real || (is_streamed && (stated == 0 || stated == u64::from(u32::MAX)))
    };
    // Nothing says for certain whether a descriptor's sizes have 32 or 64 bits. Read with the wrong
    // width, the low half of the first is still right, and the second is zero or the first is not.
    let descriptor_agrees = descriptor.is_none_or(|stated| {
        stated.crc32() == crc
            && stated.compressed_size() as u32 == packed as u32
            && (stated.compressed_size() != packed
                || [0, size].contains(&stated.uncompressed_size()))
    });
    let fields = [
        ("name", local.file_path().as_bytes() == name),
        (
            "name's encoding",
            name.is_ascii() || local.flags().is_utf8() == central.flags().is_utf8(),
        ),
        ("compression", local.compression_method() == central.compression_method()),
        ("encryption", local.flags().is_encrypted() == central.flags().is_encrypted()),
        ("checksum", agrees(local.crc32().into(), crc.into())),
        ("compressed size", agrees(local.compressed_size_hint(), packed)),
        ("size", agrees(local.uncompressed_size_hint(), size)),
        ("size or checksum", descriptor_agrees),
    ];
    fields.into_iter().find(|(_, agrees)| !agrees).map(|(field, _)| field)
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
