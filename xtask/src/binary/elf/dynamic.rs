//! The dynamic section: what a file needs, and where it looks.

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, DynamicTag, Vernaux, Verneed};

use super::{Image, Malformed};

/// A version's index has 15 bits, so no chain of them is longer.
const MOST_VERSIONS: usize = 1 << 15;
/// Far more than any real file needs.
const MOST_NEEDED: usize = 4096;
/// A path is at most 4096 bytes; a search path may list several.
const LONGEST_TEXT: usize = 1 << 14;

#[derive(Debug, Clone, Default)]
pub struct Dynamic {
    pub needed: Vec<String>,
    pub rpath: Option<String>,
    pub runpath: Option<String>,
    pub version_needs: Vec<VersionNeed>,
}

/// A symbol version, such as `GLIBC_2.34`, that `library` must define.
#[derive(Debug, Clone)]
pub struct VersionNeed {
    pub library: String,
    pub name: String,
}

struct Table<'a> {
    image: Image<'a>,
    entries: Vec<(DynamicTag, u64)>,
    strings: Vec<u8>,
}

impl Dynamic {
    pub(super) fn read(image: Image) -> Result<Self, Malformed> {
        let Some(table) = Table::read(image)? else { return Ok(Self::default()) };
        let text = |tag| table.get(tag).map(|offset| table.text(offset)).transpose();
        let needed = table.entries.iter().filter(|entry| entry.0 == elf::DT_NEEDED);
        if needed.clone().count() > MOST_NEEDED {
            return Err("it needs implausibly many libraries".into());
        }
        Ok(Self {
            needed: needed.map(|entry| table.text(entry.1)).collect::<Result<_, _>>()?,
            rpath: text(elf::DT_RPATH)?,
            runpath: text(elf::DT_RUNPATH)?,
            version_needs: table.version_needs()?,
        })
    }
}

impl<'a> Table<'a> {
    fn read(image: Image<'a>) -> Result<Option<Self>, Malformed> {
        let what = "dynamic section";
        let mut segments = image.segments.iter();
        let Some(segment) =
            segments.rfind(|each| each.kind == elf::PT_DYNAMIC && each.file_size > 0)
        else {
            return Ok(None);
        };
        let raw: Vec<Dyn64<LE>> =
            image.at(segment.address, what)?.array(0, segment.file_size / 16, what)?;
        let entries = raw.iter().map(|entry| (entry.d_tag.get(LE), entry.d_val.get(LE)));
        let entries = entries.take_while(|entry| entry.0 != elf::DT_NULL).collect();
        let mut table = Self { image, entries, strings: Vec::new() };
        let (Some(address), Some(size)) = (table.get(elf::DT_STRTAB), table.get(elf::DT_STRSZ))
        else {
            return Err("its dynamic section names no string table".into());
        };
        table.strings = image.at(address, "string table")?.read(0, size, "string table")?;
        Ok(Some(table))
    }

    /// The last entry with this tag, which is the one that the loader keeps.
    fn get(&self, tag: DynamicTag) -> Option<u64> {
        self.entries.iter().rfind(|entry| entry.0 == tag).map(|entry| entry.1)
    }

    fn text(&self, offset: impl Into<u64>) -> Result<String, Malformed> {
        let rest = usize::try_from(offset.into()).ok().and_then(|start| self.strings.get(start..));
        let text = rest.and_then(|rest| {
            Some(&rest[..memchr::memchr(0, &rest[..rest.len().min(LONGEST_TEXT)])?])
        });
        Ok(String::from_utf8_lossy(text.ok_or("a name lies outside its string table")?)
            .into_owned())
    }

    fn version_needs(&self) -> Result<Vec<VersionNeed>, Malformed> {
        let what = "list of needed versions";
        let Some(address) = self.get(elf::DT_VERNEED) else { return Ok(Vec::new()) };
        let bytes = self.image.at(address, what)?;
        let mut needs = Vec::new();
        chain(0, |offset| {
            let file: Verneed<LE> = bytes.value(offset, what)?;
            chain(offset + u64::from(file.vn_aux.get(LE)), |offset| {
                let version: Vernaux<LE> = bytes.value(offset, what)?;
                needs.push(VersionNeed {
                    library: self.text(file.vn_file.get(LE))?,
                    name: self.text(version.vna_name.get(LE))?,
                });
                if needs.len() > MOST_VERSIONS {
                    Err("it needs too many versions".into())
                } else {
                    Ok(version.vna_next.get(LE))
                }
            })?;
            Ok(file.vn_next.get(LE))
        })?;
        Ok(needs)
    }
}

/// Follows records that each give the distance to the next, until one gives zero.
fn chain(
    mut offset: u64,
    mut visit: impl FnMut(u64) -> Result<u32, Malformed>,
) -> Result<(), Malformed> {
    for _ in 0..MOST_VERSIONS {
        match visit(offset)? {
            0 => return Ok(()),
            next => offset += u64::from(next),
        }
    }
    Err("a list of versions has no end".into())
}
