//! What a DLL offers, by name and by ordinal.

use std::collections::BTreeMap;

use object::pe;
use object::read::pe::ExportTable;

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
        let Some((address, size)) = image.directory(pe::IMAGE_DIRECTORY_ENTRY_EXPORT) else {
            return Ok(Self::default());
        };
        let bytes = image.at(address, "export table")?.read(0, size.into(), "export table")?;
        let table = ExportTable::parse(&bytes, address)?;
        let mut exports = BTreeMap::new();
        for (_, ordinal, address) in table.address_iter().filter(|(.., address)| *address != 0) {
            let export = match table.forward_string(address)? {
                Some(text) => forwarded(&image.keep(text)?)?,
                None => Export::Own,
            };
            exports.insert(Symbol::Ordinal(ordinal.0.into()), export);
        }
        for (name, index) in table.name_iter() {
            let ordinal = Symbol::Ordinal(table.ordinal_from_index(index)?.0.into());
            let name = image.keep(table.name_from_pointer(name)?)?;
            if let Some(export) = exports.get(&ordinal).cloned() {
                exports.insert(Symbol::Name(name), export);
            }
        }
        Ok(Self(exports))
    }

    pub fn get(&self, symbol: &Symbol) -> Option<&Export> {
        self.0.get(symbol)
    }
}

/// Reads a text such as `NTDLL.RtlFree` or `A.#7`.
fn forwarded(text: &str) -> Result<Export, Malformed> {
    let (library, symbol) = text.rsplit_once('.').ok_or("an export is forwarded to no DLL")?;
    let ordinal = symbol.strip_prefix('#').and_then(|number| number.parse().ok());
    let library = if library.contains('.') { library.to_owned() } else { format!("{library}.dll") };
    Ok(Export::Forwarded(
        library,
        ordinal.map_or_else(|| Symbol::Name(symbol.to_owned()), Symbol::Ordinal),
    ))
}
