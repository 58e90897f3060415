//! Proves that no shipped program can reach a library that the policy allows to be a stub.
//!
//! The library's functions are the first *leading* names. An SDK library that imports one of them
//! is decoded, and those of its exports that can reach the import lead there too. The proof holds
//! if nothing that was built imports a leading name, and no file could pass one to `dlsym`.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};

use super::closure::Closure;
use crate::formats::binary::code::calls::{self, Names};
use crate::formats::binary::elf::{Dynamic, Elf};
use crate::formats::binary::{Bytes, Malformed};
use crate::formats::recipe::Policy;
use crate::sys::Result;

pub enum Verdict {
    /// Nothing reaches the library. A stub must define these for its importers to load.
    Unreached(Imports),
    /// The real library is shipped, for this reason.
    Needed(String),
}

/// Symbol names, by their version.
pub type Imports = BTreeMap<Option<String>, BTreeSet<String>>;

struct Shipped<'a> {
    name: &'a str,
    path: &'a Utf8Path,
    is_vendor: bool,
    dynamic: Dynamic,
}

/// The verdict on each SDK library that the policy names. `closures` are all that is shipped: the
/// bundle's first, and then that of its test programs.
pub fn verdicts(closures: &[&Closure], policy: &Policy) -> Result<BTreeMap<String, Verdict>> {
    let may_be_stub =
        |name: &&String| policy.rocm.stubs.iter().any(|rule| rule.library.matches(name));
    let candidates: Vec<_> = closures[0].vendor.keys().filter(may_be_stub).collect();
    if candidates.is_empty() {
        return Ok(BTreeMap::new());
    }
    let mut paths = BTreeMap::<&String, (&Utf8PathBuf, bool)>::new();
    for closure in closures {
        paths.extend(closure.vendor.iter().map(|(name, path)| (name, (path, true))));
        let others = closure.built.iter().chain(&closure.foreign);
        paths.extend(others.map(|(name, path)| (name, (path, false))));
    }
    let mut files = Vec::new();
    for (name, (path, is_vendor)) in paths {
        files.push(Shipped { name, path, is_vendor, dynamic: Elf::open(path)?.dynamic });
    }
    let mut verdicts = BTreeMap::new();
    for library in files.iter().filter(|file| candidates.iter().any(|name| *name == file.name)) {
        let others: Vec<_> = files.iter().filter(|file| file.name != library.name).collect();
        let verdict = match way_to(library, &others)? {
            Some(reason) => Verdict::Needed(reason),
            None => Verdict::Unreached(imports_from(library, &others)),
        };
        verdicts.insert(library.name.to_owned(), verdict);
    }
    Ok(verdicts)
}

/// Says how a program may reach `library`, unless none can.
fn way_to(library: &Shipped, others: &[&Shipped]) -> Result<Option<String>> {
    let text = |name: &[u8]| String::from_utf8_lossy(name).into_owned();
    let mut leading: Names = library.dynamic.defined_names().map(<[u8]>::to_vec).collect();
    let is_shipped = |soname: &String| {
        others.iter().chain([&library]).any(|file| file.dynamic.soname.as_ref() == Some(soname))
    };
    // How many leading names each library imported when it was last decoded.
    let mut decoded = vec![0; others.len()];
    let mut is_growing = true;
    while std::mem::take(&mut is_growing) {
        for (file, decoded) in others.iter().zip(&mut decoded) {
            // A C++ library exports copies of templates that others import from libstdc++.
            let imports = file.dynamic.imports();
            let imports =
                imports.filter(|each| each.version.is_none_or(|of| is_shipped(&of.library)));
            let imported: Names =
                imports.filter_map(|import| leading.get(import.name)).cloned().collect();
            let Some(first) = imported.first().filter(|_| imported.len() > *decoded) else {
                continue;
            };
            if !file.is_vendor {
                return Ok(Some(format!("{} reaches it through {}", file.name, text(first))));
            }
            match inspect(file, |bytes| calls::exports_that_reach(bytes, &imported))? {
                Ok(exports) => leading.extend(exports),
                Err(cause) => return Ok(Some(format!("{} may reach it: {cause}", file.name))),
            }
            *decoded = imported.len();
            is_growing = true;
        }
    }
    // Nothing asks for a mangled name, or for one of the linker's own such as `_end`.
    leading.retain(|name| !name.is_empty() && !name.starts_with(b"_"));
    for file in others {
        if !file.is_vendor || file.dynamic.imports_any(&["dlsym", "dlvsym"]) {
            match inspect(file, |bytes| calls::named_in_constants(bytes, &leading))? {
                Ok(None) => {}
                Ok(Some(name)) => {
                    return Ok(Some(format!("{} may look up {}", file.name, text(&name))));
                }
                Err(cause) => return Ok(Some(format!("{} may reach it: {cause}", file.name))),
            }
        }
    }
    Ok(None)
}

fn inspect<T>(
    file: &Shipped,
    read: impl FnOnce(Bytes) -> Result<T, Malformed>,
) -> Result<Result<T, Malformed>> {
    let opened = fs_err::File::open(file.path)?;
    Ok(read(Bytes::of(opened.file())?))
}

/// What the other files take from `library` and can get nowhere else. A stub that defined more
/// could hide a real definition.
fn imports_from(library: &Shipped, others: &[&Shipped]) -> Imports {
    let mut imports = Imports::new();
    for import in others.iter().flat_map(|file| file.dynamic.imports()) {
        let is_its_own = match import.version {
            Some(need) => Some(&need.library) == library.dynamic.soname.as_ref(),
            None => {
                library.dynamic.satisfies(&import)
                    && !others.iter().any(|file| file.dynamic.satisfies(&import))
            }
        };
        if is_its_own {
            let names = imports.entry(import.version.map(|need| need.name.clone())).or_default();
            names.insert(String::from_utf8_lossy(import.name).into_owned());
        }
    }
    imports
}
