//! Prepares what the binary embeds: the files of `recipes/`, and the interpreter of AMD's GPU code.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("set by cargo"));
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("set by cargo"));
    list_recipes(&package, &out.join("recipes.rs"))?;
    compile_interpreter(&package.join("interpreter"), &out.join("libgfx-interpreter.so"))
}

fn list_recipes(package: &Path, output: &Path) -> io::Result<()> {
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
    fs::write(output, code)
}

/// The interpreter is a library for another process, and needs the full optimiser and AVX2 whatever
/// the tool's profile is. Cargo can give a package none of that, so this calls rustc.
fn compile_interpreter(folder: &Path, output: &Path) -> io::Result<()> {
    println!("cargo:rerun-if-changed={}", folder.display());
    let target = env::var("TARGET").expect("set by cargo");
    if target != "x86_64-unknown-linux-gnu" {
        return fs::write(output, "");
    }

    // An edit of a recipe runs this script too.
    let mut sources = vec!["../build.rs".to_owned()];
    list(folder, "", &mut sources)?;
    let modified = |path: &Path| fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
    if sources.iter().all(|name| modified(&folder.join(name)) < modified(output)) {
        return Ok(());
    }

    let mut rustc = Command::new(env::var_os("RUSTC").expect("set by cargo"));
    rustc.current_dir(folder).arg("lib.rs").arg("-o").arg(output);
    rustc.args(["--edition=2024", "--crate-name=interpreter", "--crate-type=cdylib"]);
    rustc.args(["--target", &target, "-Ctarget-cpu=x86-64-v3", "-Copt-level=3"]);
    rustc.args(["-Ccodegen-units=1", "-Cpanic=abort", "-Cstrip=debuginfo"]);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    if rustc.status()?.success() {
        return Ok(());
    }
    Err(io::Error::other("cannot compile the interpreter"))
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
