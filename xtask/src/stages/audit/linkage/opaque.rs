//! Whether a library whose symbols cannot be read, the host's or a missing one, may define a name.

use std::collections::HashMap;

use crate::formats::artifact::file_name;
use crate::formats::binary::elf::Import;
use crate::formats::binary::loader::{Object, Process, Provider};
use crate::formats::recipe::Policy;

/// The libraries of one scope, sorted once for all its symbols.
#[derive(Default)]
pub struct OpaqueLibraries<'a> {
    hosts: Vec<String>,
    missing: Vec<String>,
    readable: Vec<Object<'a>>,
    /// By how their names start: the paths of the readable files that define such symbols.
    owners: HashMap<String, Vec<&'a str>>,
}

impl<'a> OpaqueLibraries<'a> {
    pub fn of(process: &Process<'a>, scope: &[usize]) -> Self {
        let mut sorted = Self::default();
        for loaded in scope.iter().map(|index| &process.loaded[*index]) {
            match loaded.provider {
                Provider::Host => sorted.hosts.push(loaded.name.clone()),
                Provider::Missing(_) => sorted.missing.push(loaded.name.clone()),
                Provider::File(object) => sorted.readable.push(object),
            }
        }
        sorted
    }

    /// Of a host library whose symbols are unknown, anything is believed, but for names that
    /// plainly belong to one of the bundle's own libraries.
    pub fn host_defines(&mut self, policy: &Policy, import: &Import) -> bool {
        let name = String::from_utf8_lossy(import.name);
        let mut unknown = Vec::new();
        for host in &self.hosts {
            match policy.libraries.defines(host, &name) {
                // glibc moved functions between its own libraries, but no other library's version
                // is there.
                Some(true) => {
                    return import.version.is_none_or(|need| need.name.starts_with("GLIBC"));
                }
                Some(false) => {}
                None => unknown.push(host),
            }
        }
        if import.version.is_some() || unknown.is_empty() {
            return false;
        }
        let Some((prefix, word)) = namespace(&name) else { return true };
        unknown.iter().any(|soname| soname.contains(word)) || self.owners(prefix).is_empty()
    }

    /// A missing library explains what it may have defined. One far down the chain, such as a
    /// driver's below torch, must not hide that the file at `path` was built against another torch.
    pub fn missing_may_define(&mut self, path: &str, import: &Import) -> bool {
        if self.missing.is_empty() {
            return false;
        }
        let name = String::from_utf8_lossy(import.name);
        let Some((prefix, word)) = namespace(&name) else { return true };
        let family = |name| file_name(name).split(['_', '-', '.']).next();
        let others = self.owners(prefix).iter().copied().filter(|owner| *owner != path);
        let families: Vec<_> = others.map(family).collect();
        let is_related = |name| families.contains(&family(name));
        families.is_empty()
            || self.missing.iter().any(|name| name.contains(word) || is_related(name))
    }

    fn owners(&mut self, prefix: &str) -> &[&'a str] {
        self.owners.entry(prefix.to_owned()).or_insert_with(|| {
            let defines = |object: &&Object| object.elf.dynamic.defines_any_with(prefix.as_bytes());
            self.readable.iter().filter(defines).map(|object| object.path).collect()
        })
    }
}

/// How a library's symbols start, and the word in that: `_ZN3c10` and `c10`, or `ssl_` and `ssl`.
fn namespace(symbol: &str) -> Option<(&str, &str)> {
    let Some(nested) = symbol.strip_prefix("_ZNK").or(symbol.strip_prefix("_ZN")) else {
        let (word, _) = symbol.split_once('_').filter(|(word, _)| word.len() > 2)?;
        return Some((&symbol[..=word.len()], word));
    };
    let digits = nested.find(|c: char| !c.is_ascii_digit())?;
    let word = nested[digits..].get(..nested[..digits].parse().ok()?)?;
    Some((&symbol[..symbol.len() - nested.len() + digits + word.len()], word))
}
