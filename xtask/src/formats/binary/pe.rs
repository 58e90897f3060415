//! Reads the headers, imports and exports of Windows programs and DLLs.
//!
//! The import tables are walked here, because `object` would read the whole section that holds
//! them, which may be most of a large DLL.

use std::collections::BTreeMap;
use std::ops::Range;

use camino::Utf8Path;
use derive_more::Display;
use object::pe::{
    self, ImageDataDirectory, ImageDelayloadDescriptor, ImageFileHeader, ImageImportDescriptor,
    ImageSectionHeader,
};
use object::read::pe::ExportTable;
use object::{LittleEndian as LE, U16, U32, U64};

use super::{Bytes, Malformed};
use crate::formats::types::Arch;
use crate::sys::{Result, fault};

pub const MAGIC: &[u8] = b"MZ";
/// The offset of NumberOfRvaAndSizes in a 64-bit optional header. The data directories follow it.
const DIRECTORY_COUNT: u64 = 108;
const LONGEST_NAME: u64 = 4096;
/// The limit on the total length of names. The largest real files have a few megabytes.
const MAX_TEXT: usize = 64 << 20;

#[derive(Debug)]
pub struct Pe {
    pub machine: pe::Machine,
    pub is_program: bool,
    /// The major and minor version of its linker. Microsoft's has that of the whole toolset.
    pub linker: (u16, u16),
    /// The major and minor version in its resources.
    pub version: Option<(u16, u16)>,
    /// The imported DLLs. Imports and exports are read only from 64-bit files.
    pub libraries: Vec<Library>,
    pub exports: Exports,
}

impl Pe {
    pub fn open(path: &Utf8Path) -> Result<Self> {
        let file = fs_err::File::open(path)?;
        Self::read(Bytes::of(file.file())?)
            .map_err(|cause| fault!("{path} is not a valid PE file: {cause}"))
    }

    pub fn read(bytes: Bytes) -> Result<Self, Malformed> {
        let mut image = Image::read(bytes)?;
        Ok(Self {
            machine: image.header.machine.get(LE),
            is_program: image.header.characteristics.get(LE).0 & pe::IMAGE_FILE_DLL.0 == 0,
            linker: image.linker,
            version: image.file_version(),
            libraries: read_imports(&mut image)?,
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

/// Reads the file by relative virtual address.
pub(super) struct Image<'a> {
    bytes: Bytes<'a>,
    header: ImageFileHeader,
    linker: (u16, u16),
    pub entry: u32,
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
        let offset = start + 24;
        let size = header.size_of_optional_header.get(LE).into();
        let optional = bytes.range(offset, size, what)?;
        let linker = optional.read(2, 2, what)?;
        let linker = (linker[0].into(), linker[1].into());
        let entry = optional.value::<U32<LE>>(16, what)?.get(LE);
        let mut directories = Vec::new();
        if optional.value::<U16<LE>>(0, what)?.get(LE) == pe::IMAGE_NT_OPTIONAL_HDR64_MAGIC {
            let count = optional.value::<U32<LE>>(DIRECTORY_COUNT, what)?.get(LE);
            directories = optional.array(DIRECTORY_COUNT + 4, count.min(16).into(), what)?;
        }
        let count = header.number_of_sections.get(LE).into();
        let sections = bytes.array::<ImageSectionHeader>(offset + size, count, "section table")?;
        // 96 is the limit of the Windows loader.
        if sections.len() > 96 {
            return Err("it has implausibly many sections".into());
        }
        for (offset, size) in sections.iter().map(ImageSectionHeader::pe_file_range) {
            bytes.range(offset.into(), size.into(), "last section")?;
        }
        Ok(Self { bytes, header, linker, entry, directories, sections, text_left: MAX_TEXT })
    }

    /// The address and size of a data directory, if the file has it.
    fn directory(&self, index: usize) -> Option<(u32, u32)> {
        self.directories
            .get(index)
            .map(ImageDataDirectory::address_range)
            .filter(|range| range.0 != 0)
    }

    /// The bytes from `address` to the end of the section that holds it.
    pub fn at(&self, address: u32, what: &str) -> Result<Bytes<'a>, Malformed> {
        let found = self.sections.iter().find_map(|section| section.pe_file_range_at(address));
        let (offset, size) =
            found.ok_or_else(|| Malformed(format!("its {what} is not in any section")))?;
        self.bytes.range(offset.into(), size.into(), what)
    }

    /// The version in the VS_FIXEDFILEINFO resource, which starts with a signature of its own.
    fn file_version(&self) -> Option<(u16, u16)> {
        const SIGNATURE: [u8; 8] = [0xbd, 0x04, 0xef, 0xfe, 0, 0, 1, 0];
        let what = "resources";
        let resources =
            self.at(self.directory(pe::IMAGE_DIRECTORY_ENTRY_RESOURCE)?.0, what).ok()?;
        let start = resources.read(0, resources.len().min(1 << 20), what).ok()?;
        let offset = memchr::memmem::find(&start, &SIGNATURE)? + SIGNATURE.len();
        let [minor, major] = resources.value::<[U16<LE>; 2]>(offset as u64, what).ok()?;
        Some((major.get(LE), minor.get(LE)))
    }

    /// Whether it is for .NET, whose runtime decides which of its machine code may run.
    pub fn is_managed(&self) -> bool {
        self.directory(pe::IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR).is_some()
    }

    /// The addresses of the executable sections.
    pub fn code(&self) -> impl Iterator<Item = Range<u32>> {
        let is_code = |section: &&ImageSectionHeader| {
            section.characteristics.get(LE).0 & pe::IMAGE_SCN_MEM_EXECUTE.0 != 0
        };
        self.sections.iter().filter(is_code).map(|section| {
            let start = section.virtual_address.get(LE);
            start..start.saturating_add(section.pe_file_range().1)
        })
    }

    /// The addresses of the functions that the table for unwinding lists. It may leave out those
    /// that call nothing and use no stack.
    pub fn functions(&self, arch: Arch) -> Result<Vec<Range<u32>>, Malformed> {
        let what = "table of functions";
        let Some((address, size)) = self.directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION) else {
            return Ok(Vec::new());
        };
        let table = self.at(address, what)?;
        let size = u64::from(size);
        if arch == Arch::Amd64 {
            let rows = table.array::<[U32<LE>; 3]>(0, size / 12, what)?;
            return Ok(rows.iter().map(|[start, end, _]| start.get(LE)..end.get(LE)).collect());
        }
        // On arm64, the count of instructions is packed into the row, or starts a record of its own.
        let range = |[start, unwind]: &[U32<LE>; 2]| {
            let count = match unwind.get(LE) {
                packed if packed & 3 != 0 => (packed >> 2) & 0x7ff,
                record => self.at(record, what)?.value::<U32<LE>>(0, what)?.get(LE) & 0x3_ffff,
            };
            Ok(start.get(LE)..start.get(LE).saturating_add(4 * count))
        };
        table.array(0, size / 8, what)?.iter().map(range).collect()
    }

    fn text(&mut self, address: u32) -> Result<String, Malformed> {
        let bytes = self.at(address, "name")?;
        for length in [128, LONGEST_NAME] {
            let text = bytes.read(0, bytes.len().min(length), "name")?;
            if let Some(end) = memchr::memchr(0, &text) {
                return self.copy_name(&text[..end]);
            }
        }
        Err("a name is not terminated".into())
    }

    fn copy_name(&mut self, name: &[u8]) -> Result<String, Malformed> {
        if name.len() as u64 > LONGEST_NAME {
            return Err("a name is implausibly long".into());
        }
        self.count_name(name.len())?;
        Ok(String::from_utf8_lossy(name).into_owned())
    }

    /// Counts one more entry, with a name of this length, against the limit.
    fn count_name(&mut self, length: usize) -> Result<(), Malformed> {
        self.text_left =
            self.text_left.checked_sub(length + 64).ok_or("it has implausibly many names")?;
        Ok(())
    }
}

/// A DLL that a file imports, and the symbols that it takes from it.
#[derive(Debug)]
pub struct Library {
    pub name: String,
    /// Whether it is delay-loaded, on the first call of one of its functions.
    pub delayed: bool,
    pub symbols: Vec<Symbol>,
}

impl Library {
    /// Whether the file takes the symbol of this name from it.
    pub fn has(&self, name: &str) -> bool {
        self.symbols.iter().any(|symbol| matches!(symbol, Symbol::Name(own) if own == name))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum Symbol {
    Name(String),
    #[display("#{_0}")]
    Ordinal(u32),
}

fn read_imports(image: &mut Image) -> Result<Vec<Library>, Malformed> {
    let mut libraries = Vec::new();
    let what = "import table";
    for (directory, delayed) in
        [(pe::IMAGE_DIRECTORY_ENTRY_IMPORT, false), (pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT, true)]
    {
        let Some((address, _)) = image.directory(directory) else { continue };
        let table = image.at(address, what)?;
        for index in 0.. {
            let (name, thunks) = if delayed {
                let row: ImageDelayloadDescriptor = table.value(index * 32, what)?;
                (row.dll_name_rva.get(LE), row.import_name_table_rva.get(LE))
            } else {
                let row: ImageImportDescriptor = table.value(index * 20, what)?;
                // Some linkers omit the import lookup table. The import address table has the same
                // entries.
                let names = Some(row.original_first_thunk.get(LE)).filter(|names| *names != 0);
                (row.name.get(LE), names.unwrap_or(row.first_thunk.get(LE)))
            };
            if name == 0 {
                break;
            }
            libraries.push(Library {
                name: image.text(name)?,
                delayed,
                symbols: symbols(image, thunks)?,
            });
        }
    }
    Ok(libraries)
}

fn symbols(image: &mut Image, address: u32) -> Result<Vec<Symbol>, Malformed> {
    let what = "list of imports";
    let thunks = image.at(address, what)?;
    let mut symbols = Vec::new();
    loop {
        let symbol = match thunks.value::<U64<LE>>(8 * symbols.len() as u64, what)?.get(LE) {
            0 => return Ok(symbols),
            thunk if thunk & pe::IMAGE_ORDINAL_FLAG64 != 0 => {
                image.count_name(0).map(|()| Symbol::Ordinal(thunk as u32 & 0xffff))?
            }
            // A hint of two bytes comes before the name.
            thunk => Symbol::Name(image.text((thunk as u32).saturating_add(2))?),
        };
        symbols.push(symbol);
    }
}

/// A DLL's exports, by name and by ordinal.
#[derive(Debug, Default)]
pub struct Exports(BTreeMap<Symbol, Export>);

#[derive(Debug, Clone)]
pub enum Export {
    /// It is at this address in the DLL itself.
    Own(u32),
    /// The loader resolves it to the given symbol of another DLL.
    Forwarded(String, Symbol),
}

impl Exports {
    fn read(image: &mut Image) -> Result<Self, Malformed> {
        let Some((address, size)) = image.directory(pe::IMAGE_DIRECTORY_ENTRY_EXPORT) else {
            return Ok(Self::default());
        };
        let bytes = image.at(address, "export table")?.read(0, size.into(), "export table")?;
        let table = ExportTable::parse(&bytes, address)?;
        let mut exports = BTreeMap::new();
        for (_, ordinal, address) in table.address_iter().filter(|(.., address)| *address != 0) {
            let export = match table.forward_string(address)? {
                Some(text) => forwarded(&image.copy_name(text)?)?,
                None => Export::Own(address),
            };
            exports.insert(Symbol::Ordinal(ordinal.0.into()), export);
        }
        for (name, index) in table.name_iter() {
            let ordinal = Symbol::Ordinal(table.ordinal_from_index(index)?.0.into());
            let name = image.copy_name(table.name_from_pointer(name)?)?;
            if let Some(export) = exports.get(&ordinal).cloned() {
                exports.insert(Symbol::Name(name), export);
            }
        }
        Ok(Self(exports))
    }

    pub fn get(&self, symbol: &Symbol) -> Option<&Export> {
        self.0.get(symbol)
    }

    pub fn addresses(&self) -> impl Iterator<Item = u32> {
        self.0.values().filter_map(|export| match export {
            Export::Own(address) => Some(*address),
            Export::Forwarded(..) => None,
        })
    }
}

/// Parses a forwarder string, such as `NTDLL.RtlFree` or `A.#7`.
fn forwarded(text: &str) -> Result<Export, Malformed> {
    let (library, symbol) =
        text.rsplit_once('.').ok_or("a forwarded export does not name a DLL")?;
    let ordinal = symbol.strip_prefix('#').and_then(|number| number.parse().ok());
    let library = if library.contains('.') { library.to_owned() } else { format!("{library}.dll") };
    Ok(Export::Forwarded(
        library,
        ordinal.map_or_else(|| Symbol::Name(symbol.to_owned()), Symbol::Ordinal),
    ))
}
