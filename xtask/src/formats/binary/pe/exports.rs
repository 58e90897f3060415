//! What a DLL offers, by name and by ordinal.

use std::collections::BTreeMap;

use object::pe::{self, ImageExportDirectory};
use object::{LittleEndian as LE, U16, U32};

use super::{Image, Malformed, Symbol};

#[derive(Debug, Default)]
pub struct Exports(BTreeMap<Symbol, Export>);

#[derive(Debug, Clone)]
pub enum Export {
    Own,
    /// The loader takes this symbol of that DLL in its place.
    Forwarded(String, Symbol),
}

impl Exports {
    pub(super) fn read(image: &mut Image) -> Result<Self, Malformed> {
        let (what, mut exports) = ("export table", BTreeMap::new());
        let Some((start, size)) = image.directory(pe::IMAGE_DIRECTORY_ENTRY_EXPORT) else {
            return Ok(Self::default());
        };
        let table: ImageExportDirectory = image.at(start, what)?.value(0, what)?;
        let base = table.base.get(LE);
        let addresses: Vec<U32<LE>> =
            array(image, table.address_of_functions, table.number_of_functions)?;
        for (index, address) in (0..).zip(addresses.iter().map(|address| address.get(LE))) {
            let export = match address {
                0 => continue,
                // An address inside the table is that of a text such as `NTDLL.RtlFree` or `A.#7`.
                _ if address.checked_sub(start).is_some_and(|offset| offset < size) => {
                    forwarded(&image.text(address)?)?
                }
                _ => Export::Own,
            };
            exports.insert(Symbol::Ordinal(base.wrapping_add(index)), export);
        }
        let names: Vec<U32<LE>> = array(image, table.address_of_names, table.number_of_names)?;
        let indexes: Vec<U16<LE>> =
            array(image, table.address_of_name_ordinals, table.number_of_names)?;
        for (name, index) in names.iter().zip(indexes) {
            if let Some(export) =
                exports.get(&Symbol::Ordinal(base.wrapping_add(index.get(LE).into()))).cloned()
            {
                exports.insert(Symbol::Name(image.text(name.get(LE))?), export);
            }
        }
        Ok(Self(exports))
    }

    pub fn get(&self, symbol: &Symbol) -> Option<&Export> {
        self.0.get(symbol)
    }
}

fn array<T: object::Pod>(
    image: &Image,
    address: U32<LE>,
    count: U32<LE>,
) -> Result<Vec<T>, Malformed> {
    match count.get(LE) {
        0 => Ok(Vec::new()),
        // An ordinal has 16 bits.
        count @ ..=0x1_0000 => {
            image.at(address.get(LE), "export table")?.array(0, count.into(), "export table")
        }
        _ => Err("it has implausibly many exports".into()),
    }
}

fn forwarded(text: &str) -> Result<Export, Malformed> {
    let (library, symbol) = text.rsplit_once('.').ok_or("an export is forwarded to no DLL")?;
    let ordinal = symbol.strip_prefix('#').and_then(|number| number.parse().ok());
    let library = if library.contains('.') { library.to_owned() } else { format!("{library}.dll") };
    Ok(Export::Forwarded(
        library,
        ordinal.map_or_else(|| Symbol::Name(symbol.to_owned()), Symbol::Ordinal),
    ))
}
