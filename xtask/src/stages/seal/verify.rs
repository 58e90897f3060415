//! Checks a release folder against its manifest.

use std::collections::BTreeMap;

use camino::Utf8Path;
use rayon::prelude::*;

use crate::formats::archive::sums::{self, Sums};
use crate::formats::manifest::{self, File, Manifest, Qualification, Status, signatures};
use crate::formats::types::Sha256;
use crate::sys::{Result, Scratch, fault, files};

/// Returns the manifest and every way in which the folder differs from it.
pub fn verify(folder: &Utf8Path) -> Result<(Manifest, Vec<String>)> {
    let manifest = Manifest::read(folder)?;
    let mut listed: Vec<&File> = manifest.files().collect();
    // Hash the largest files first, so that the cores finish at about the same time.
    listed.sort_by_key(|file| std::cmp::Reverse(file.size));
    let mut problems: Vec<String> =
        listed.iter().par_bridge().filter_map(|file| file_problem(folder, file)).collect();
    problems.sort();

    let mut expected: Sums =
        listed.iter().map(|file| (file.name.to_string(), file.sha256)).collect();
    if expected.len() < listed.len() {
        problems.push(format!("{} lists a file twice", manifest::FILE));
    }
    if manifest.assets.is_empty() {
        problems.push(format!("{} lists no asset", manifest::FILE));
    }
    expected.insert(manifest::FILE.to_owned(), Sha256::of_file(&folder.join(manifest::FILE))?);
    match sums::read(folder) {
        Ok(found) if was_saved_again(folder, &found) => problems.push(format!(
            "{} was saved again, with other line ends or a byte order mark, so {} has another digest for it",
            manifest::FILE,
            sums::FILE
        )),
        Ok(found) => problems.extend(sums_problems(&expected, &found)),
        Err(error) => problems.push(error.cause().to_owned()),
    }
    let unlisted = names_in(folder)?.into_iter().filter(|name| {
        name != sums::FILE && !signatures::is_signature(name) && !expected.contains_key(name)
    });
    problems
        .extend(unlisted.map(|name| format!("{name:?} is in the folder, but not in the manifest")));
    problems.extend(plan_problems(&manifest));
    match Qualification::read(folder) {
        Ok(qualification) => problems.extend(qualification_problems(&manifest, &qualification)),
        Err(error) => problems.push(error.cause().to_owned()),
    }
    Ok((manifest, problems))
}

/// The files of a release folder, except the temporary ones of a run that is sealing it again.
pub fn names_in(folder: &Utf8Path) -> Result<Vec<String>> {
    let mut names = files::list(folder)?;
    names.retain(|name| !name.starts_with(Scratch::PREFIX));
    Ok(names)
}

/// Verifies the folder, and returns its manifest.
pub fn verified_manifest(folder: &Utf8Path) -> Result<Manifest> {
    let (manifest, problems) = verify(folder)?;
    require_none(folder, &problems).map(|()| manifest)
}

/// Turns the problems that [`verify`] found into an error.
pub fn require_none(folder: &Utf8Path, problems: &[String]) -> Result<()> {
    if problems.is_empty() {
        return Ok(());
    }
    Err(fault!("{folder} does not match its manifest\n    {}", problems.join("\n    "))
        .help("download the release again, or make it again with `release`"))
}

fn file_problem(folder: &Utf8Path, file: &File) -> Option<String> {
    let name = &file.name;
    let path = folder.join(file.name.as_str());
    let Some(size) = path.metadata().ok().filter(|found| found.is_file()).map(|found| found.len())
    else {
        return Some(format!("{name} is missing"));
    };
    if size != file.size {
        return Some(format!("{name} has {size} bytes, but the manifest says {}", file.size));
    }
    match Sha256::of_file(&path) {
        Ok(found) if found == file.sha256 => None,
        Ok(found) => {
            Some(format!("{name} has the digest {found}, but the manifest says {}", file.sha256))
        }
        Err(error) => Some(error.to_string()),
    }
}

/// Whether the manifest differs from its digest only in line endings or a byte order mark. That is
/// still a problem: other tools would refuse it, and the signature covers only the original bytes.
fn was_saved_again(folder: &Utf8Path, sums: &Sums) -> bool {
    let path = folder.join(manifest::FILE);
    let listed = sums.get(manifest::FILE).copied();
    files::read_text(&path).ok().map(Sha256::of) == listed && Sha256::of_file(&path).ok() != listed
}

fn sums_problems(expected: &Sums, found: &Sums) -> Vec<String> {
    let mut problems = Vec::new();
    for (name, digest) in expected {
        match found.get(name) {
            None => problems.push(format!("{} does not list {name}", sums::FILE)),
            Some(other) if other != digest => {
                problems.push(format!("{} has another digest for {name}", sums::FILE));
            }
            Some(_) => {}
        }
    }
    for name in found.keys().filter(|name| !expected.contains_key(*name)) {
        problems.push(format!("{} lists {name:?}, which the manifest does not", sums::FILE));
    }
    problems
}

fn plan_problems(manifest: &Manifest) -> impl Iterator<Item = String> {
    let planned = manifest.plan["assets"].as_array().into_iter().flatten();
    let planned = planned.filter_map(|asset| asset["name"].as_str());
    let absent =
        planned.filter(|name| manifest.assets.iter().all(|asset| asset.file.name != *name));
    absent.map(|name| format!("{name:?} was planned, but is not in the manifest"))
}

/// The checks must have passed, on assets with the same digests as the manifest's.
fn qualification_problems(manifest: &Manifest, qualification: &Qualification) -> Vec<String> {
    let checked: BTreeMap<_, _> =
        qualification.assets.iter().map(|asset| (&asset.name, asset.sha256)).collect();
    let mut problems = Vec::new();
    for file in manifest.assets.iter().map(|asset| &asset.file) {
        if checked.get(&file.name) != Some(&file.sha256) {
            let name = &file.name;
            problems.push(format!("{} does not cover these bytes of {name}", Qualification::FILE));
        }
    }
    if qualification.status != Status::Passed {
        problems.push(format!("{} does not say passed", Qualification::FILE));
    }
    problems
}
