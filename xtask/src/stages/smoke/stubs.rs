//! Stands in for a driver library that only a machine with the GPU has.

use std::collections::BTreeSet;
use std::time::Duration;

use camino::Utf8Path;

use crate::formats::binary::elf::Elf;
use crate::formats::recipe::Stub;
use crate::sys::{Command, Result, files};

pub const COMPILER: &str = "gcc";

/// Writes a library into `folder` that has each of the driver's functions which `bundle` calls.
pub fn write(stub: &Stub, bundle: &Utf8Path, folder: &Utf8Path) -> Result<()> {
    let mut names = BTreeSet::new();
    for entry in walkdir::WalkDir::new(bundle) {
        let path = files::utf8(entry?.into_path())?;
        let is_library = path.file_name().is_some_and(|name| name.contains(".so"));
        let Some(elf) = is_library.then(|| Elf::open(&path).ok()).flatten() else { continue };
        if elf.dynamic.needed.iter().any(|name| **name == *stub.library) {
            let imports = elf
                .dynamic
                .imports()
                .map(|import| String::from_utf8_lossy(import.name).into_owned());
            let is_identifier =
                |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            names.extend(
                imports.filter(|name| stub.symbols.0.is_match(name) && is_identifier(name)),
            );
        }
    }
    let source = folder.join("stub.c");
    let function = |name| format!("int {name}(void) {{ return {}; }}\n", stub.returns);
    files::write(&source, String::from_iter(names.iter().map(function)))?;
    let compile = Command::new(COMPILER)
        .args(["-shared", "-fPIC", "-nostdlib", source.as_str(), "-o"])
        .arg(folder.join(&*stub.library));
    compile.arg(format!("-Wl,-soname,{}", stub.library)).run(Duration::from_secs(300)).map(drop)
}
