//! The shaders of a Vulkan build are complete and valid, and the claimed Vulkan version can load
//! them.

use std::collections::BTreeSet;
use std::time::Duration;

use camino::Utf8Path;
use itertools::Itertools;
use memchr::memmem;
use rayon::prelude::*;

use crate::formats::artifact::finding::error;
use crate::formats::artifact::{Artifact, CheckOutcome, Claims, View, shown};
use crate::formats::manifest::Finding;
use crate::formats::types::{GpuKind, Version};
use crate::sys::{Command, Scratch, exec, files};

const VALIDATOR: &str = "spirv-val";
const UNREADABLE: &str = "a file that uses Vulkan cannot be read completely";
const REBUILD: &str = "build it again, and look in the log for errors of the shader compiler";

/// For each version of Vulkan, the newest minor version of SPIR-V 1 that it must load.
const NEWEST_SPIRV: [(&str, u8); 3] = [("1.0", 0), ("1.1", 3), ("1.2", 5)];

pub fn structure(Artifact { view, claims, .. }: &Artifact) -> CheckOutcome {
    let version = claimed(claims);
    let newest = NEWEST_SPIRV
        .iter()
        .find(|(vulkan, _)| version.is_some_and(|it| it.major_minor().to_string() == *vulkan));
    let mut findings = Vec::new();
    let mut count = 0;
    for (path, bytes) in vulkan_files(view)? {
        let modules = find_modules(bytes);
        count += modules.len();
        let damaged =
            modules.iter().filter_map(|module| Some((module, module.code.err()?.to_owned())));
        findings.extend(finding(path, damaged.collect(), REBUILD));
        if let Some((vulkan, newest)) = newest {
            let newer = modules.iter().filter(|module| module.minor > *newest);
            let cause =
                |minor| format!("is of version 1.{minor}, which Vulkan {vulkan} cannot load");
            let remedy = "compile it with that --target-env, or raise the version in `audit.apis`";
            findings.extend(finding(
                path,
                newer.map(|module| (module, cause(module.minor))).collect(),
                remedy,
            ));
        }
    }
    match (count, version) {
        (0, None) => Err("nothing in it has shaders for Vulkan"),
        (0, Some(_)) => {
            let message = "it claims to use Vulkan, but no file that links libvulkan has a shader";
            Ok(vec![error(
                [(view.root, "SPIR-V")],
                message,
                "check that the Vulkan backend was turned on and packed",
            )])
        }
        _ => Ok(findings),
    }
}

/// Runs Khronos's validator. One that is older than the shader compiler would reject valid code, so
/// only a pinned one is used.
pub fn validator(Artifact { view, claims, .. }: &Artifact) -> CheckOutcome {
    let version = claimed(claims).ok_or("no Vulkan version is claimed")?;
    let mut programs = claims.program_folders.iter().map(|folder| folder.join(VALIDATOR));
    let program = programs
        .find(|path| path.is_file())
        .ok_or("it needs spirv-val from one of a recipe's inputs, and runs only on the archive")?;
    let scratch = Scratch::in_temp().map_err(|_| "there is no room for temporary files")?;
    let mut findings = Vec::new();
    for (path, bytes) in vulkan_files(view)? {
        let modules = find_modules(bytes);
        let whole: Vec<_> = modules
            .iter()
            .filter_map(|module| Some((module, module.code.ok()?)))
            .unique_by(|each| each.1)
            .collect();
        let complaints = whole.into_par_iter().filter_map(|(module, code)| {
            let file = scratch.path().join(format!("{}.spv", module.offset));
            match validate(&program, version, code, &file) {
                Ok(None) => None,
                Ok(Some(complaint)) => Some((module, complaint)),
                Err(error) => Some((module, format!("could not be validated: {}", error.cause()))),
            }
        });
        findings.extend(finding(path, complaints.collect(), REBUILD));
    }
    Ok(findings)
}

/// Writes the code to `file` and validates it. Returns the validator's complaint, if it has one.
fn validate(
    program: &Utf8Path,
    version: &Version,
    code: &[u8],
    file: &Utf8Path,
) -> crate::sys::Result<Option<String>> {
    fs_err::write(file, code)?;
    let command =
        Command::new(program).arg("--target-env").arg(format!("vulkan{}", version.major_minor()));
    let output =
        command.arg(file).only_env(exec::Environment::new()).output(Duration::from_secs(600))?;
    files::remove(file)?;
    let said = output.text.lines().next().unwrap_or_default().replace(file.as_str(), "");
    Ok(output.failure().map(|_| format!("is not valid ({said})")))
}

fn claimed(claims: &Claims) -> Option<&Version> {
    claims.apis.get(GpuKind::VULKAN_API)
}

/// The path and the bytes of each file that links Vulkan's loader.
fn vulkan_files(view: &View) -> Result<Vec<(&str, &[u8])>, &'static str> {
    let links_loader = |needed: &String| needed.starts_with("libvulkan.so");
    let users = view.files().filter(move |(_, file)| {
        file.binary().is_some_and(|it| it.elf.dynamic.needed.iter().any(links_loader))
    });
    let users: Vec<_> = users.collect();
    let contents = view.bytes(&users).map_err(|_| UNREADABLE)?;
    Ok(users.iter().map(|(path, _)| *path).zip(contents).collect())
}

/// One finding for all the modules of a file that have a fault of one kind.
fn finding(path: &str, faults: Vec<(&Module, String)>, remedy: &str) -> Option<Finding> {
    let ((Module { offset, .. }, cause), others) = faults.split_first()?;
    let more = if others.is_empty() {
        String::new()
    } else {
        format!("; {} more have a similar problem", others.len())
    };
    let message = format!("in {}, the SPIR-V module at byte {offset} {cause}{more}", shown(path));
    Some(error([(path, "SPIR-V")], message, remedy))
}

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;

const OP_MEMORY_MODEL: u16 = 14;
const OP_ENTRY_POINT: u16 = 15;
const OP_FUNCTION: u16 = 54;
const OP_FUNCTION_END: u16 = 56;
const OP_FUNCTION_CALL: u16 = 57;
/// The first word of an OpFunction, which always has five.
const FUNCTION_START: u32 = 5 << 16 | OP_FUNCTION as u32;

pub struct Module<'a> {
    /// Where it starts in the file.
    pub offset: usize,
    /// The module's version is SPIR-V 1.`minor`.
    pub minor: u8,
    /// Its bytes, or what is wrong with it.
    pub code: Result<&'a [u8], &'static str>,
}

/// Finds the SPIR-V modules in a file. A module does not state its length, so each is parsed to its
/// end.
fn find_modules(file: &[u8]) -> Vec<Module<'_>> {
    let magic = MAGIC.to_le_bytes();
    let at = |offset: usize| match file[offset + magic.len()..] {
        // The version, the generator, the bound of the IDs, and a word that is always zero.
        [0, minor, 1, 0, _, _, _, _, _, _, _, _, 0, 0, 0, 0, ..] => {
            Some(Module { offset, minor, code: read(&file[offset..]) })
        }
        _ => None,
    };
    memmem::find_iter(file, &magic).filter_map(at).collect()
}

/// Parses the module at the start of `bytes`, and returns its bytes. It ends with its last
/// function.
fn read(bytes: &[u8]) -> Result<&[u8], &'static str> {
    const CUT_OFF: &str = "is cut off, or has an instruction of the wrong length";
    let word =
        |index: usize| bytes.get(4 * index..)?.first_chunk().copied().map(u32::from_le_bytes);
    let mut defined = BTreeSet::new();
    let mut called = BTreeSet::new();
    let mut entry_points = BTreeSet::new();
    let mut next = HEADER_WORDS;
    let mut has_memory_model = false;
    let mut is_in_function = false;
    loop {
        let first =
            word(next).filter(|first| *first != MAGIC && first >> 16 != 0).ok_or(CUT_OFF)?;
        let start = next;
        let opcode = first as u16;
        next += (first >> 16) as usize;
        let operand = |index| word(start + index).ok_or(CUT_OFF);
        match opcode {
            OP_MEMORY_MODEL => has_memory_model = true,
            OP_ENTRY_POINT => {
                entry_points.insert(operand(2)?);
            }
            OP_FUNCTION_CALL => {
                called.insert(operand(3)?);
            }
            OP_FUNCTION if !is_in_function => is_in_function = defined.insert(operand(2)?),
            OP_FUNCTION_END if is_in_function && word(next) != Some(FUNCTION_START) => break,
            OP_FUNCTION_END if is_in_function => is_in_function = false,
            OP_FUNCTION | OP_FUNCTION_END => {
                return Err("has a function that does not start or end");
            }
            _ => {}
        }
    }
    if !has_memory_model || entry_points.is_empty() {
        Err("has no memory model or no entry point")
    } else if !entry_points.is_subset(&defined) || !called.is_subset(&defined) {
        Err("names a function that it does not have")
    } else {
        bytes.get(..4 * next).ok_or(CUT_OFF)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::TestRunner;

    /// An empty compute shader, whose entry point is the ID `main`.
    fn shader(main: u32) -> Vec<u8> {
        let words: [&[u32]; 10] = [
            &[MAGIC, 0x0001_0300, 0, 5, 0],
            &[0x2_0011, 1],
            &[0x3_000e, 0, 1],
            &[0x4_000f, 5, main, u32::from(b'm')],
            &[0x2_0013, 1],
            &[0x3_0021, 2, 1],
            &[FUNCTION_START, 1, 3, 0, 2],
            &[0x2_00f8, 4],
            &[0x1_00fd],
            &[0x1_0038],
        ];
        words.concat().into_iter().flat_map(u32::to_le_bytes).collect()
    }

    #[test]
    fn modules_are_found_at_any_offset_and_the_bare_magic_number_is_none() {
        let valid = shader(3);
        let file = [b"x", &valid[..], &valid, &MAGIC.to_le_bytes(), &[7; 40]].concat();
        let found: Vec<_> = find_modules(&file)
            .into_iter()
            .map(|each| (each.offset, each.minor, each.code))
            .collect();
        assert_eq!(found, [(1, 3, Ok(&valid[..])), (1 + valid.len(), 3, Ok(&valid[..]))]);
    }

    #[test]
    fn a_module_that_is_cut_anywhere_or_lacks_its_function_is_damaged() {
        let valid = shader(3);
        for length in 4 * HEADER_WORDS..valid.len() - 1 {
            for next in [&[][..], &[0; 64], &valid] {
                let file = [&valid[..length / 4 * 4], next].concat();
                let code = find_modules(&file)[0].code;
                assert!(code.is_err() || code != Ok(&valid[..]), "{length}");
            }
            assert!(find_modules(&valid[..length])[0].code.is_err(), "{length}");
        }
        assert_eq!(find_modules(&shader(4))[0].code, Err("names a function that it does not have"));
    }

    #[test]
    fn damage_never_panics() {
        let changes = prop::collection::vec((0..shader(3).len(), any::<u8>()), 1..6);
        let damaged = |changes: Vec<(usize, u8)>| {
            let mut file = shader(3);
            for (offset, byte) in changes {
                file[offset] = byte;
            }
            prop_assert!(find_modules(&file).len() <= 1);
            Ok(())
        };
        TestRunner::deterministic().run(&changes, damaged).unwrap();
    }
}
