//! Windows programs and DLLs.

mod exports;
mod imports;

use camino::Utf8Path;
use object::pe::{self, ImageDataDirectory, ImageFileHeader, ImageSectionHeader};
use object::{LittleEndian as LE, U16, U32};

pub use self::exports::{Export, Exports};
pub use self::imports::{Library, Symbol};
use super::{Bytes, Malformed};
use crate::formats::types::Arch;
use crate::sys::{Result, fault};

pub const MAGIC: &[u8] = b"MZ";
/// Where the optional header of a 64-bit file counts its directories, which follow.
const DIRECTORY_COUNT: u64 = 108;
const LONGEST_NAME: u64 = 4096;
/// All the names in one file; the largest real ones have a few megabytes.
const MAX_TEXT: usize = 64 << 20;

#[derive(Debug)]
pub struct Pe {
    pub machine: pe::Machine,
    pub is_program: bool,
    /// Empty, as the exports are, unless it is a 64-bit file.
    pub libraries: Vec<Library>,
    pub exports: Exports,
}

impl Pe {
    pub fn open(path: &Utf8Path) -> Result<Self> {
        let file = fs_err::File::open(path)?;
        Self::read(Bytes::of(file.file())?)
            .map_err(|cause| fault!("{path} is not a sound PE file: {cause}"))
    }

    pub fn read(bytes: Bytes) -> Result<Self, Malformed> {
        let mut image = Image::read(bytes)?;
        Ok(Self {
            machine: image.header.machine.get(LE),
            is_program: image.header.characteristics.get(LE).0 & pe::IMAGE_FILE_DLL.0 == 0,
            libraries: imports::read(&mut image)?,
            exports: Exports::read(&mut image)?,
        })
    }

    pub fn arch(&self) -> Option<Arch> {
        match self.machine {
            pe::IMAGE_FILE_MACHINE_AMD64 => Some(Arch::Amd64),
            pe::IMAGE_FILE_MACHINE_ARM64 => Some(Arch::Arm64),
            _ => None,
        }
    }
}

/// The file, addressed as it would be in memory.
pub(super) struct Image<'a> {
    bytes: Bytes<'a>,
    header: ImageFileHeader,
    directories: Vec<ImageDataDirectory>,
    pub sections: Vec<ImageSectionHeader>,
    text_left: usize,
}

impl<'a> Image<'a> {
    pub fn read(bytes: Bytes<'a>) -> Result<Self, Malformed> {
        let what = "header";
        let start = u64::from(bytes.value::<U32<LE>>(0x3c, what)?.get(LE));
        if bytes.read(0, 2, what)? != MAGIC || bytes.read(start, 4, what)? != b"PE\0\0" {
            return Err("it has no PE header".into());
        }
        let header: ImageFileHeader = bytes.value(start + 4, what)?;
        let (offset, size) = (start + 24, header.size_of_optional_header.get(LE).into());
        let optional = bytes.range(offset, size, what)?;
        let mut directories = Vec::new();
        if optional.value::<U16<LE>>(0, what)?.get(LE) == pe::IMAGE_NT_OPTIONAL_HDR64_MAGIC {
            let count = optional.value::<U32<LE>>(DIRECTORY_COUNT, what)?.get(LE);
            directories = optional.array(DIRECTORY_COUNT + 4, count.min(16).into(), what)?;
        }
        let count = header.number_of_sections.get(LE).into();
        let sections = bytes.array::<ImageSectionHeader>(offset + size, count, "section table")?;
        // Windows loads no more.
        if sections.len() > 96 {
            return Err("it has implausibly many sections".into());
        }
        for (offset, size) in sections.iter().map(ImageSectionHeader::pe_file_range) {
            bytes.range(offset.into(), size.into(), "last section")?;
        }
        Ok(Self { bytes, header, directories, sections, text_left: MAX_TEXT })
    }

    /// The address and size of a data directory, if the file has it.
    fn directory(&self, index: usize) -> Option<(u32, u32)> {
        self.directories
            .get(index)
            .map(ImageDataDirectory::address_range)
            .filter(|range| range.0 != 0)
    }

    /// The bytes from `address` to the end of the section that holds it.
    fn at(&self, address: u32, what: &str) -> Result<Bytes<'a>, Malformed> {
        let found = self.sections.iter().find_map(|section| section.pe_file_range_at(address));
        let (offset, size) =
            found.ok_or_else(|| Malformed(format!("its {what} lies in no section")))?;
        self.bytes.range(offset.into(), size.into(), what)
    }

    fn text(&mut self, address: u32) -> Result<String, Malformed> {
        let bytes = self.at(address, "name")?;
        for length in [128, LONGEST_NAME] {
            let text = bytes.read(0, bytes.len().min(length), "name")?;
            if let Some(end) = memchr::memchr(0, &text) {
                return self.keep(&text[..end]);
            }
        }
        Err("a name has no end".into())
    }

    fn keep(&mut self, name: &[u8]) -> Result<String, Malformed> {
        if name.len() as u64 > LONGEST_NAME {
            return Err("a name is implausibly long".into());
        }
        self.spend(name.len())?;
        Ok(String::from_utf8_lossy(name).into_owned())
    }

    /// Counts one more entry, with a name of this length, against the limit.
    fn spend(&mut self, length: usize) -> Result<(), Malformed> {
        self.text_left =
            self.text_left.checked_sub(length + 64).ok_or("it has implausibly many names")?;
        Ok(())
    }
}
