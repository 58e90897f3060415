//! Compiles a stand-in for a library that is linked but never called. Each of its functions stops
//! the process with a message.

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;

use super::unreached::Imports;
use crate::formats::binary::elf::Elf;
use crate::stages::toolchain::Toolchain;
use crate::sys::{Command, Result, files};

const PRELUDE: &str = r#"#include <stdio.h>
#include <stdlib.h>

static _Noreturn void stop(const char *function) {
    fputs(function, stderr);
    fputs(MESSAGE, stderr);
    abort();
}
"#;

const FLAGS: [&str; 11] = [
    "-shared",
    "-fPIC",
    "-Os",
    "-s",
    "-Wall",
    "-Wextra",
    "-Werror",
    // Without these, the bytes would also depend on the C library's start-up files, and would hold
    // the compiler's version.
    "-nostartfiles",
    "-fno-ident",
    "-Wl,--build-id=sha1",
    "-Wl,-z,relro,-z,now,-z,noexecstack",
];

/// Writes a stub for the SDK's library `real` into `staging`, and returns its path.
pub fn compile(
    real: &Utf8Path,
    imports: &Imports,
    sdk: &str,
    toolchain: &Toolchain,
    staging: &Utf8Path,
) -> Result<Utf8PathBuf> {
    let name = real.file_name().unwrap_or_default();
    let soname = Elf::open(real)?.dynamic.soname.unwrap_or_else(|| name.to_owned());
    let message = format!(
        " was called, but {name} is a stub here, because no program of this bundle uses it. \
         To call it, replace that file with the one from {sdk}.\n"
    );
    let mut source = format!("#define MESSAGE {}\n", quoted(&message));
    if !imports.is_empty() {
        source += PRELUDE;
    }
    for (number, symbol) in imports.values().flatten().unique().enumerate() {
        let symbol = quoted(symbol);
        source += &format!(
            "void stub{number}(void) __asm__({symbol});\nvoid stub{number}(void) {{ stop({symbol}); }}\n"
        );
    }
    let mut script = String::new();
    for (version, names) in imports {
        if let Some(version) = version {
            script += &format!("{version} {{ global: {}; }};\n", names.iter().join("; "));
        }
    }

    let [stub, source_file, script_file] =
        ["stub", "stub.c", "stub.map"].map(|extension| staging.join(format!("{name}.{extension}")));
    files::write(&source_file, source)?;
    let mut command = Command::new(toolchain.gnu("gcc"))
        .args(toolchain.sysroot.iter().map(|root| format!("--sysroot={root}")))
        .args(FLAGS)
        .args([
            "-Xlinker",
            &format!("-soname={soname}"),
            "-o",
            stub.as_str(),
            source_file.as_str(),
        ]);
    if !script.is_empty() {
        files::write(&script_file, script)?;
        command = command.args(["-Xlinker", &format!("--version-script={script_file}")]);
    }
    let folders = toolchain.sysroot.as_deref().into_iter().chain([staging]);
    let folders: Vec<_> = folders.map(|folder| (folder, folder)).collect();
    toolchain.enter(command, &folders)?.run(Duration::MAX)?;
    Ok(stub)
}

/// A C string literal.
fn quoted(text: &str) -> String {
    let escaped = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escaped).join(""))
}
