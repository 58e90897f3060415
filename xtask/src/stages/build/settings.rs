//! CMake's options and toolchain file. The recipe's options override the tool's own.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;

use super::Build;
use super::child::Request;
use crate::formats::plan::BuildPlan;
use crate::formats::recipe::Compiler;
use crate::formats::types::{Arch, Name, Os};
use crate::sys::{Result, files, platform};

/// The folder of a build tree that gets the programs and shared libraries.
pub const BINARIES: &str = "build/bin";

pub fn request(
    build: &Build,
    tree: &Utf8Path,
    targets: &[Name],
    sdk_options: &[(String, String)],
) -> Result<Request> {
    let &Build { job, toolchain, .. } = build;
    let toolchain_file = write_toolchain_file(tree, toolchain_text(build, tree))?;
    let binaries = tree.join(BINARIES);
    let launcher = toolchain.ccache.as_ref().map_or("", |path| path.as_str());
    let own = [
        ("CMAKE_TOOLCHAIN_FILE", toolchain_file.as_str()),
        ("CMAKE_MAKE_PROGRAM", toolchain.programs["ninja"].as_str()),
        ("CMAKE_C_COMPILER_LAUNCHER", launcher),
        ("CMAKE_CXX_COMPILER_LAUNCHER", launcher),
        // Otherwise the cmake crate fills these with flags that are meant for Rust.
        ("CMAKE_C_FLAGS", ""),
        ("CMAKE_CXX_FLAGS", ""),
        ("CMAKE_ASM_FLAGS", ""),
        // The default is a path in the build tree, and some projects embed it in their programs.
        ("CMAKE_INSTALL_PREFIX", "/usr/local"),
        ("CMAKE_RUNTIME_OUTPUT_DIRECTORY", binaries.as_str()),
        ("CMAKE_LIBRARY_OUTPUT_DIRECTORY", binaries.as_str()),
        // Link with the final RPATH, so that the files need no editing afterwards.
        ("CMAKE_BUILD_WITH_INSTALL_RPATH", "ON"),
        ("CMAKE_INSTALL_RPATH", &job.bundle.search_path()),
        ("FETCHCONTENT_FULLY_DISCONNECTED", "ON"),
    ];
    let mut defines: BTreeMap<String, String> =
        own.iter().map(|(name, value)| (name.to_string(), platform::for_cmake(value))).collect();
    defines.extend(sdk_options.iter().cloned());
    let source = platform::for_cmake(tree.join("source").as_str());
    for (name, value) in &job.build.cmake {
        let value = value.replace(&format!("{{{}}}", BuildPlan::SOURCE), &source);
        // A recipe's flags are appended, because the SDK's clang does not work without its own.
        let value = match defines.get(name.as_str()) {
            Some(own) if name.ends_with("_FLAGS") && !own.is_empty() => format!("{own} {value}"),
            _ => value,
        };
        defines.insert(name.to_string(), value);
    }
    Ok(Request {
        tree: tree.to_owned(),
        arch: toolchain.arch,
        compilers: if toolchain.os == Os::Windows { Some(toolchain.compilers()) } else { None },
        defines,
        targets: targets.iter().map(Name::to_string).collect(),
        configure: true,
    })
}

/// A toolchain file with the SDK's options, for a CMake that another program starts. They override
/// that program's options.
pub fn sdk_toolchain_file(options: &[(String, String)], tree: &Utf8Path) -> Result<Utf8PathBuf> {
    let set = |(name, value): &(String, String)| {
        format!("set({name} {} CACHE STRING \"\" FORCE)\n", quoted(value))
    };
    let mut text: String = options.iter().map(set).collect();
    text += &format!("add_compile_options({})\n", quoted(&format!("-ffile-prefix-map={tree}/=")));
    write_toolchain_file(tree, text)
}

fn write_toolchain_file(tree: &Utf8Path, text: String) -> Result<Utf8PathBuf> {
    let file = tree.join("toolchain.cmake");
    // Rewriting an unchanged file would make ninja configure again.
    if fs_err::read_to_string(&file).ok().as_ref() != Some(&text) {
        files::write(&file, text)?;
    }
    Ok(file)
}

fn toolchain_text(build: &Build, tree: &Utf8Path) -> String {
    let &Build { release, job, toolchain, .. } = build;
    let mut lines = Vec::new();
    let (system, processor) = match (toolchain.os, toolchain.arch) {
        (Os::Windows, Arch::Amd64) => ("Windows", "AMD64"),
        (Os::Windows, Arch::Arm64) => ("Windows", "ARM64"),
        (Os::Linux, arch) => ("Linux", arch.cpu()),
    };
    if toolchain.os != toolchain.compiler.host() || !toolchain.arch.is_host() {
        lines.push(format!("set(CMAKE_SYSTEM_NAME {system})"));
        lines.push(format!("set(CMAKE_SYSTEM_PROCESSOR {processor})"));
    }
    if toolchain.os == Os::Windows {
        // Otherwise each file records the time at which it was linked.
        let option =
            if toolchain.compiler == Compiler::Sdk { "/Brepro" } else { "--no-insert-timestamp" };
        lines.push(format!("add_link_options(LINKER:{option})"));
    }
    if toolchain.sysroot.is_some() {
        lines.push(format!("set(CMAKE_SYSROOT {})", quoted(tree.join("sysroot").as_str())));
        // CMake works this out from the linker's output, but not if the path has a space.
        lines.push(format!("set(CMAKE_LIBRARY_ARCHITECTURE {})", toolchain.arch.gnu_triple()));
        lines.push("set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)".to_owned());
        lines.extend(
            ["LIBRARY", "INCLUDE", "PACKAGE"]
                .map(|kind| format!("set(CMAKE_FIND_ROOT_PATH_MODE_{kind} ONLY)")),
        );
    }
    let mut prefix_maps = Vec::new();
    if job.build.debug_symbols {
        // Leave out columns: ccache ignores changes in spacing, so they could be stale.
        lines.push(
            "add_compile_options(\"$<$<COMPILE_LANGUAGE:C,CXX>:-g1;-gno-column-info>\")".to_owned(),
        );
        lines.push("add_link_options(LINKER:--build-id=sha1)".to_owned());
        // Line tables also record the compiler's working directory and the system headers. Mapping
        // the directory to the project's name ensures that two projects never share a build ID, and
        // therefore never install the same debug file.
        prefix_maps.push((format!("{tree}/build"), release.project.name.as_str()));
        let sysroots = toolchain
            .sysroot
            .iter()
            .flat_map(|real| [real.clone(), tree.join("sysroot"), "../sysroot".into()]);
        prefix_maps.extend(sysroots.map(|sysroot| (format!("{sysroot}/"), "/")));
    }
    // Keep the path of the build tree out of `__FILE__`. ccache passes relative paths to the
    // compiler, so the absolute and relative forms must map to the same name.
    let prefixes = [format!("{tree}/source/"), "../source/".to_owned(), format!("{tree}/build/")];
    prefix_maps.extend(prefixes.map(|prefix| (prefix, "")));
    let mut maps =
        prefix_maps.iter().map(|(from, to)| quoted(&format!("-ffile-prefix-map={from}={to}")));
    lines.push(format!("add_compile_options({})\n", maps.join(" ")));
    lines.join("\n")
}

fn quoted(text: &str) -> String {
    format!(
        "\"{}\"",
        platform::for_cmake(text).replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$")
    )
}
