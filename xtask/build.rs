//! Lists the files of `recipes/`, so that the binary carries a copy of them.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("set by cargo"));
    // `recipes` is a symlink that `cargo package` replaces with the files. A checkout without
    // symlinks has only the real folder.
    let linked = package.join("recipes");
    let root = if linked.is_dir() { linked } else { package.join("../recipes") };
    println!("cargo:rerun-if-changed={}", root.display());

    let mut files = Vec::new();
    list(&root, "", &mut files)?;
    files.sort();
    let mut code = String::from("&[\n");
    for name in files {
        let _ = writeln!(code, "({name:?}, include_bytes!({:?})),", root.join(&name));
    }
    code.push(']');
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("set by cargo"));
    fs::write(out.join("recipes.rs"), code)
}

fn list(folder: &Path, prefix: &str, files: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
        if entry.path().is_dir() {
            list(&entry.path(), &format!("{name}/"), files)?;
        } else {
            files.push(name);
        }
    }
    Ok(())
}
