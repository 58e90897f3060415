//! What an archive or a package holds, down to the digest of each file.

use std::collections::BTreeMap;
use std::io::Read;

use camino::Utf8Path;

use super::deb;
use super::read::{self, Kind, Member};
use crate::error::{Error, Result};
use crate::types::Sha256;

/// By path.
pub struct Inventory(pub BTreeMap<String, Item>);

#[derive(PartialEq, Eq)]
pub struct Item {
    pub kind: Kind,
    pub size: u64,
    pub mode: Option<u32>,
    pub sha256: Sha256,
}

impl Inventory {
    pub fn of(path: &Utf8Path) -> Result<Self> {
        let mut items = BTreeMap::new();
        let mut add = |Member { name, kind, size, mode, .. }, content: &mut dyn Read| {
            let item = Item { kind, size, mode, sha256: Sha256::of_reader(content)? };
            items.insert(read::tidy(&name).unwrap_or(name), item);
            Ok(())
        };
        let mut head = Vec::new();
        fs_err::File::open(path)?.take(deb::MAGIC.len() as u64).read_to_end(&mut head)?;
        let read = match head == deb::MAGIC {
            true => deb::members(path, &mut String::new(), Some(&mut add)),
            false => read::members(path, &mut add),
        };
        if let Err(failure) = read {
            return Err(Error::fault(read::damage(path, failure)?).within(path));
        }
        Ok(Self(items))
    }

    pub fn first_difference(&self, other: &Self) -> Option<String> {
        let paths = self.0.keys().chain(other.0.keys());
        paths.filter(|path| self.0.get(*path) != other.0.get(*path)).min().cloned()
    }
}
