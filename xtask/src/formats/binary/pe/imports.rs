//! What a file takes from other DLLs, at its start or at the first call.
//!
//! `object` would read the whole section that holds the tables, which may be most of a large DLL.

use derive_more::Display;
use object::pe::{self, ImageDelayloadDescriptor, ImageImportDescriptor};
use object::{LittleEndian as LE, U64};

use super::{Image, Malformed};

#[derive(Debug)]
pub struct Library {
    pub name: String,
    /// It is loaded only when one of its functions is called.
    pub delayed: bool,
    pub symbols: Vec<Symbol>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum Symbol {
    Name(String),
    #[display("#{_0}")]
    Ordinal(u32),
}

pub(super) fn read(image: &mut Image) -> Result<Vec<Library>, Malformed> {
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
                // Some linkers leave out the first table, which the second repeats.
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
    let (thunks, mut symbols) = (image.at(address, what)?, Vec::new());
    loop {
        let symbol = match thunks.value::<U64<LE>>(8 * symbols.len() as u64, what)?.get(LE) {
            0 => return Ok(symbols),
            thunk if thunk & pe::IMAGE_ORDINAL_FLAG64 != 0 => {
                image.spend(0).map(|()| Symbol::Ordinal(thunk as u32 & 0xffff))?
            }
            // A hint of two bytes comes before the name.
            thunk => Symbol::Name(image.text((thunk as u32).saturating_add(2))?),
        };
        symbols.push(symbol);
    }
}
