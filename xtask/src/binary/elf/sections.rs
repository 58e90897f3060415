//! Sections, for what the loader does not describe: GPU code and constant strings.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64};
use regex::bytes::Regex;

use super::dynamic::string_at;
use super::{Bytes, Malformed};

/// Strings come early; what follows them in a larger section is tables and kernels.
const MOST_SCANNED: u64 = 32 << 20;
const MOST_PATHS: usize = 1024;

/// A library's file name, or a folder of kernel data, as a whole C string.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)^(lib[\w+.-]{1,80}\.so(\.[0-9]+)*|/[a-z]+/[0-9.]+/library)$")
        .expect("a valid pattern")
});

pub struct Sections<'a> {
    bytes: Bytes<'a>,
    headers: Vec<SectionHeader64<LE>>,
    names: Vec<u8>,
}

impl<'a> Sections<'a> {
    /// `None` if the file has no usable section headers. It runs all the same.
    pub fn read(bytes: Bytes<'a>) -> Option<Self> {
        let what = "section table";
        let header: FileHeader64<LE> = bytes.value(0, what).ok()?;
        let headers: Vec<SectionHeader64<LE>> =
            bytes.array(header.e_shoff.get(LE), header.e_shnum.get(LE).into(), what).ok()?;
        let names = headers.get(usize::from(header.e_shstrndx.get(LE).0))?;
        let names =
            bytes.read(names.sh_offset.get(LE), names.sh_size.get(LE).min(1 << 20), what).ok()?;
        Some(Self { bytes, headers, names })
    }

    /// The section's bytes, if it has any in the file.
    pub fn get(&self, name: &str) -> Result<Option<Bytes<'a>>, Malformed> {
        let mut stored =
            self.headers.iter().filter(|header| header.sh_type.get(LE) != elf::SHT_NOBITS);
        let found = stored.find(|header| {
            string_at(&self.names, header.sh_name.get(LE).into()) == Ok(name.as_bytes())
        });
        found
            .map(|header| self.bytes.range(header.sh_offset.get(LE), header.sh_size.get(LE), name))
            .transpose()
    }

    /// The libraries and data folders that the code may open at run time.
    pub fn paths(&self) -> Result<BTreeSet<String>, Malformed> {
        let Some(section) = self.get(".rodata")? else { return Ok(BTreeSet::new()) };
        let data = section.read(0, section.len().min(MOST_SCANNED), ".rodata")?;
        let around = |hit: usize| {
            let window = hit.saturating_sub(100);
            let start =
                memchr::memrchr(0, &data[window..hit]).map_or(window, |zero| window + zero + 1);
            let end = hit + memchr::memchr(0, &data[hit..data.len().min(hit + 100)])?;
            PATH.is_match(&data[start..end])
                .then(|| String::from_utf8_lossy(&data[start..end]).into_owned())
        };
        let hits =
            [".so", "/library"].into_iter().flat_map(|mark| memchr::memmem::find_iter(&data, mark));
        Ok(hits.filter_map(around).take(MOST_PATHS).collect())
    }
}
