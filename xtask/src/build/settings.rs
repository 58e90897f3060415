//! What CMake is told: the tool's own settings, then the recipe's options.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

use super::child::Request;
use crate::error::{Error, Result};
use crate::plan::Job;
use crate::recipe::Compiler;
use crate::toolchain::Toolchain;
use crate::toolchain::rocm::Sdk;
use crate::types::{Arch, Name, Os};
use crate::{files, platform};

/// Where in a build tree the programs and shared libraries land.
pub const BINARIES: &str = "build/bin";

pub fn request(
    job: &Job,
    toolchain: &Toolchain,
    tree: &Utf8Path,
    targets: &[Name],
    hip_launcher: &str,
) -> Result<Request> {
    let toolchain_file = write_toolchain_file(tree, toolchain_text(job, toolchain, tree))?;
    let binaries = tree.join(BINARIES);
    let launcher = toolchain.ccache.as_ref().map_or("", |path| path.as_str());
    let own = [
        ("CMAKE_TOOLCHAIN_FILE", toolchain_file.as_str()),
        ("CMAKE_MAKE_PROGRAM", toolchain.programs["ninja"].as_str()),
        ("CMAKE_C_COMPILER_LAUNCHER", launcher),
        ("CMAKE_CXX_COMPILER_LAUNCHER", launcher),
        // Else the cmake crate fills these with flags that suit Rust.
        ("CMAKE_C_FLAGS", ""),
        ("CMAKE_CXX_FLAGS", ""),
        ("CMAKE_ASM_FLAGS", ""),
        // Else it names the build tree, and some projects compile it in.
        ("CMAKE_INSTALL_PREFIX", "/usr/local"),
        ("CMAKE_RUNTIME_OUTPUT_DIRECTORY", binaries.as_str()),
        ("CMAKE_LIBRARY_OUTPUT_DIRECTORY", binaries.as_str()),
        // Linked with their final search path, the files need no editing afterwards.
        ("CMAKE_BUILD_WITH_INSTALL_RPATH", "ON"),
        ("CMAKE_INSTALL_RPATH", "$ORIGIN"),
        ("FETCHCONTENT_FULLY_DISCONNECTED", "ON"),
    ];
    let mut defines: BTreeMap<String, String> =
        own.iter().map(|(name, value)| (name.to_string(), platform::for_cmake(value))).collect();
    if let Some(sdk) = &toolchain.sdk {
        defines.extend(hip_options(job, sdk, hip_launcher)?);
    }
    for (name, value) in &job.cmake {
        // A recipe's flags add to those without which the SDK's clang would not work.
        let own = defines.get(&**name).filter(|own| name.ends_with("_FLAGS") && !own.is_empty());
        let value = own.map_or_else(|| value.clone(), |own| format!("{own} {value}"));
        defines.insert(name.to_string(), value);
    }
    Ok(Request {
        tree: tree.to_owned(),
        arch: toolchain.arch,
        compilers: (job.os == Os::Windows).then(|| toolchain.compilers()),
        defines,
        targets: targets.to_vec(),
        configure: true,
    })
}

fn hip_options(job: &Job, sdk: &Sdk, launcher: &str) -> Result<Vec<(String, String)>> {
    let isas = Vec::from_iter(job.isas.iter().map(|isa| &**isa)).join(";");
    // Only for HIP: each family has an SDK of its own, and host code must not depend on which.
    let map = sdk.movable_root().map(|root| format!("-ffile-prefix-map={root}/="));
    let flags = Vec::from_iter(
        sdk.compiler_flags().iter().chain(&map).map(|flag| platform::for_cmake(flag)),
    );
    let flags = shlex::try_join(flags.iter().map(String::as_str)).map_err(Error::cannot_run)?;
    let (root, compiler) = (sdk.seen(&sdk.root), sdk.llvm_tool("clang++"));
    let mut options = vec![
        ("CMAKE_HIP_COMPILER", compiler.as_str()),
        ("CMAKE_HIP_COMPILER_LAUNCHER", launcher),
        // Else CMake asks whichever hipconfig and rocm_agent_enumerator are on PATH.
        ("CMAKE_HIP_COMPILER_ROCM_ROOT", root.as_str()),
        ("CMAKE_HIP_PLATFORM", "amd"),
        ("CMAKE_HIP_ARCHITECTURES", &isas),
        ("GPU_TARGETS", &isas),
        ("CMAKE_HIP_FLAGS", &flags),
        ("CMAKE_PREFIX_PATH", root.as_str()),
    ];
    // On Windows CMake has no HIP language, so such sources are compiled as C++.
    if job.toolchain.compiler == Compiler::Sdk {
        options.extend([
            ("CMAKE_CXX_COMPILER_LAUNCHER", launcher),
            ("CMAKE_CXX_FLAGS", &flags),
            ("AMDGPU_TARGETS", &isas),
        ]);
    }
    Ok(options
        .into_iter()
        .map(|(name, value)| (name.to_owned(), platform::for_cmake(value)))
        .collect())
}

/// The HIP options, for a CMake that another program starts. They win over that program's own.
pub fn hip_toolchain_file(
    job: &Job,
    sdk: &Sdk,
    tree: &Utf8Path,
    launcher: &str,
) -> Result<Utf8PathBuf> {
    let set = |(name, value): (String, String)| {
        format!("set({name} {} CACHE STRING \"\" FORCE)\n", quoted(&value))
    };
    let mut text = String::from_iter(hip_options(job, sdk, launcher)?.into_iter().map(set));
    text += &format!("add_compile_options({})\n", quoted(&format!("-ffile-prefix-map={tree}/=")));
    write_toolchain_file(tree, text)
}

fn write_toolchain_file(tree: &Utf8Path, text: String) -> Result<Utf8PathBuf> {
    let file = tree.join("toolchain.cmake");
    // A newer file would make ninja configure again.
    if fs_err::read_to_string(&file).ok().as_ref() != Some(&text) {
        files::write(&file, text)?;
    }
    Ok(file)
}

fn toolchain_text(job: &Job, toolchain: &Toolchain, tree: &Utf8Path) -> String {
    let mut lines = Vec::new();
    let (system, processor) = match (job.os, toolchain.arch) {
        (Os::Windows, Arch::Amd64) => ("Windows", "AMD64"),
        (Os::Windows, Arch::Arm64) => ("Windows", "ARM64"),
        (Os::Linux, arch) => ("Linux", arch.cpu()),
    };
    if job.os != job.host() || !toolchain.arch.is_host() {
        lines.push(format!("set(CMAKE_SYSTEM_NAME {system})"));
        lines.push(format!("set(CMAKE_SYSTEM_PROCESSOR {processor})"));
    }
    if job.os == Os::Windows {
        // Else each file holds the time at which it was linked.
        let option = if job.toolchain.compiler == Compiler::Sdk {
            "/Brepro"
        } else {
            "--no-insert-timestamp"
        };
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
    // Keeps the tree's place out of `__FILE__`. ccache hands the compiler relative paths, so both
    // forms must give the same name.
    let prefixes = [format!("{tree}/source/"), "../source/".to_owned(), format!("{tree}/build/")];
    let maps = prefixes.map(|prefix| quoted(&format!("-ffile-prefix-map={prefix}=")));
    lines.push(format!("add_compile_options({})\n", maps.join(" ")));
    lines.join("\n")
}

fn quoted(text: &str) -> String {
    format!(
        "\"{}\"",
        platform::for_cmake(text).replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$")
    )
}
