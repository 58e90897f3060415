//! The files that a bundle needs, read from the ELF files themselves. There is no copy list.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;
use fs_err as fs;

use super::HostNeeds;
use crate::binary::elf::Elf;
use crate::error::{Error, Result};
use crate::files;
use crate::recipe::{self, Libraries};

#[derive(Default)]
pub struct Closure {
    pub files: BTreeSet<String>,
    /// Symlinks to those files, and their targets.
    pub links: BTreeMap<String, String>,
    pub host_needs: HostNeeds,
}

impl Closure {
    pub fn of(bundle: &recipe::Bundle, built: &Utf8Path, known: &Libraries) -> Result<Self> {
        let names = if built.is_dir() { files::list(built)? } else { Vec::new() };
        let mut wanted = Vec::new();
        for program in &bundle.programs {
            if !names.iter().any(|name| *name == **program) {
                return Err(Error::fault(format!(
                    "the build made no program {program} in {built}"
                ))
                .help("correct `bundle.programs`"));
            }
            wanted.push(program.to_string());
        }
        for pattern in &bundle.plugins {
            let before = wanted.len();
            wanted.extend(names.iter().filter(|name| pattern.matches(name)).cloned());
            if wanted.len() == before {
                return Err(Error::fault(format!(
                    "the build made no plug-in {pattern} in {built}"
                ))
                .help("check the CMake option that turns it on"));
            }
        }

        let from_host = |soname: &str| {
            known.is_on_every_host(soname)
                || bundle.host_libraries.iter().any(|each| **each == *soname)
        };
        let mut closure = Self::default();
        while let Some(name) = wanted.pop() {
            let name = real_name(built, &name)?;
            if !closure.files.insert(name.clone()) {
                continue;
            }
            let dynamic = Elf::open(&built.join(&name))?.dynamic;
            for soname in dynamic.needed {
                if names.contains(&soname) {
                    wanted.push(soname);
                } else if from_host(&soname) {
                    closure.host_needs.libraries.insert(soname);
                } else {
                    return Err(Error::fault(format!(
                        "{name} needs {soname}, which the build did not make"
                    ))
                    .help("if users' systems provide it, add it to `bundle.host-libraries`"));
                }
            }
            closure.host_needs.versions.extend(
                dynamic.version_needs.into_values().filter(|need| !names.contains(&need.library)),
            );
        }

        for name in names.iter().filter(|name| built.join(name).is_symlink()) {
            if real_name(built, name).is_ok_and(|real| closure.files.contains(&real)) {
                let target = files::utf8(fs::read_link(built.join(name))?)?;
                closure
                    .links
                    .insert(name.clone(), target.file_name().unwrap_or_default().to_owned());
            }
        }
        Ok(closure)
    }
}

/// The name at the end of a chain of symlinks.
fn real_name(folder: &Utf8Path, name: &str) -> Result<String> {
    Ok(files::utf8(fs::canonicalize(folder.join(name))?)?
        .file_name()
        .unwrap_or_default()
        .to_owned())
}
