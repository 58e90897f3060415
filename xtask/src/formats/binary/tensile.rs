//! The kernel data of rocBLAS and hipBLASLt. Each ISA has an index that names further tables, and
//! each table has a code object.

use std::collections::BTreeSet;
use std::io::Read;

use rmpv::ValueRef;

use super::Malformed;
use crate::formats::types::Isa;

/// Real indexes have a few hundred kilobytes.
pub const LARGEST_INDEX: u64 = 16 << 20;
const PREFIX: &str = "TensileLibrary";

/// A table's name without its extension.
pub fn table_stem(file_name: &str) -> Option<&str> {
    file_name.strip_suffix(".zlib").unwrap_or(file_name).strip_suffix(".dat")
}

pub fn is_code(file_name: &str) -> bool {
    let bare = file_name.strip_suffix(".zlib").unwrap_or(file_name);
    bare.ends_with(".co") || bare.ends_with(".hsaco")
}

pub fn is_lazy_index(file_name: &str) -> bool {
    table_stem(file_name).is_some_and(|stem| stem.starts_with("TensileLibrary_lazy_"))
}

/// Whether the file is the index for `isa`. A library that was built without lazy loading has one
/// complete table for each ISA instead, which counts too.
pub fn is_index_for(file_name: &str, isa: &Isa) -> bool {
    let rest = table_stem(file_name).and_then(|stem| stem.strip_prefix(PREFIX)?.strip_prefix('_'));
    rest.is_some_and(|rest| rest.trim_start_matches("lazy_").split('-').next() == Some(isa))
}

/// The stems of the tables that an index names.
pub fn tables(file_name: &str, bytes: &[u8]) -> Result<BTreeSet<String>, Malformed> {
    let mut unpacked = Vec::new();
    let mut plain = bytes;
    if file_name.ends_with(".zlib") {
        flate2::read::ZlibDecoder::new(bytes).take(LARGEST_INDEX).read_to_end(&mut unpacked)?;
        plain = &unpacked;
    }
    let index = rmpv::decode::read_value_ref_with_max_depth(&mut plain, 128);
    let mut pending = vec![index.map_err(|_| "it is not valid MessagePack")?];
    let mut names = BTreeSet::new();
    while let Some(value) = pending.pop() {
        match value {
            ValueRef::Array(items) => pending.extend(items),
            ValueRef::Map(pairs) => pending.extend(pairs.into_iter().map(|pair| pair.1)),
            ValueRef::String(text) => names
                .extend(text.as_str().filter(|text| text.starts_with(PREFIX)).map(str::to_owned)),
            _ => {}
        }
    }
    Ok(names)
}
