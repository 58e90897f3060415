//! The shaders of a Vulkan build are complete and valid, and the claimed Vulkan version can load
//! them.

use std::time::Duration;

use camino::Utf8Path;
use itertools::Itertools;
use rayon::prelude::*;

use crate::formats::artifact::finding::error;
use crate::formats::artifact::{Artifact, CheckOutcome, Claims, View, shown};
use crate::formats::binary::spirv::{Module, find_modules};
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
