//! The files that a bundle needs, read from the ELF files themselves and from the table of what
//! they open at run time. There is no copy list.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};

use super::HostNeeds;
use crate::binary::Bytes;
use crate::binary::elf::{Elf, Sections};
use crate::error::{Error, Result};
use crate::files;
use crate::recipe::{self, Policy};
use crate::toolchain::rocm::Sdk;

#[derive(Default)]
pub struct Closure {
    /// What the build made, by file name.
    pub built: BTreeMap<String, Utf8PathBuf>,
    /// What comes from the SDK, by file name.
    pub vendor: BTreeMap<String, Utf8PathBuf>,
    /// Other names of those files, and the file name that each stands for.
    pub links: BTreeMap<String, String>,
    pub host_needs: HostNeeds,
}

impl Closure {
    pub fn of(
        bundle: &recipe::Bundle,
        built: &Utf8Path,
        sdk: Option<&Sdk>,
        policy: &Policy,
    ) -> Result<Self> {
        let names = if built.is_dir() { files::list(built)? } else { Vec::new() };
        let from_host = |soname: &str| {
            policy.libraries.is_on_every_host(soname)
                || bundle.host_libraries.iter().any(|each| **each == *soname)
        };
        let locate = |name: &str| {
            Some(built.join(name))
                .filter(|path| path.is_file())
                .or_else(|| sdk?.library(name).filter(|_| !from_host(name)))
        };

        let mut closure = Self::default();
        let mut wanted: Vec<(String, Utf8PathBuf)> = roots(bundle, built, &names)?
            .into_iter()
            .map(|name| (name.clone(), built.join(name)))
            .collect();
        while let Some((name, found)) = wanted.pop() {
            let real_name = real_name(&found)?;
            if name != real_name {
                closure.links.insert(name, real_name.clone());
            }
            let files =
                if found.starts_with(built) { &mut closure.built } else { &mut closure.vendor };
            if files.insert(real_name.clone(), found.canonicalize_utf8()?).is_some() {
                continue;
            }
            let dynamic = Elf::open(&found)?.dynamic;
            let opened =
                sdk.map(|sdk| opened_at_run_time(&real_name, &found, sdk, policy)).transpose()?;
            for soname in dynamic.needed.iter().cloned().chain(opened.unwrap_or_default()) {
                match locate(&soname) {
                    Some(path) => wanted.push((soname, path)),
                    None if from_host(&soname) => closure.host_needs.libraries.extend([soname]),
                    None => {
                        let nor = if sdk.is_some() { ", and the SDK lacks" } else { "" };
                        return Err(Error::fault(format!(
                            "{real_name} needs {soname}, which the build did not make{nor}"
                        ))
                        .help("if users' systems provide it, add it to `bundle.host-libraries`"));
                    }
                }
            }
            closure.host_needs.versions.extend(
                dynamic.version_needs.into_values().filter(|need| locate(&need.library).is_none()),
            );
        }

        for name in names.iter().filter(|name| built.join(name).is_symlink()) {
            if real_name(&built.join(name)).is_ok_and(|real| closure.built.contains_key(&real)) {
                let target = files::utf8(fs_err::read_link(built.join(name))?)?;
                closure
                    .links
                    .insert(name.clone(), target.file_name().unwrap_or_default().to_owned());
            }
        }
        Ok(closure)
    }

    /// The SDK's files, under every name that they are asked for by.
    pub fn vendor_by_name(&self) -> BTreeMap<String, Utf8PathBuf> {
        let linked = self
            .links
            .iter()
            .filter_map(|(name, real)| Some((name.clone(), self.vendor.get(real)?.clone())));
        linked.chain(self.vendor.clone()).collect()
    }
}

fn roots(bundle: &recipe::Bundle, built: &Utf8Path, names: &[String]) -> Result<Vec<String>> {
    let mut roots = Vec::new();
    for program in &bundle.programs {
        if !names.iter().any(|name| *name == **program) {
            return Err(Error::fault(format!("the build made no program {program} in {built}"))
                .help("correct `bundle.programs`"));
        }
        roots.push(program.to_string());
    }
    for pattern in &bundle.plugins {
        if !names.iter().any(|name| pattern.matches(name)) {
            return Err(Error::fault(format!("the build made no plug-in {pattern} in {built}"))
                .help("check the CMake option that turns it on"));
        }
        roots.extend(names.iter().filter(|name| pattern.matches(name)).cloned());
    }
    Ok(roots)
}

/// The SDK's libraries that a file opens with dlopen. What the SDK lacks is the audit's to report.
fn opened_at_run_time(
    name: &str,
    path: &Utf8Path,
    sdk: &Sdk,
    policy: &Policy,
) -> Result<BTreeSet<String>> {
    let mut opened = BTreeSet::new();
    for rule in policy.runtime.opens.iter().filter(|rule| rule.caller.matches(name)) {
        let file = fs_err::File::open(path)?;
        let strings = Sections::read(Bytes::of(file.file())?)
            .and_then(|sections| sections.paths().ok())
            .unwrap_or_default();
        let offered = sdk.libraries(&rule.library);
        let is_named = offered.iter().any(|name| strings.contains(name));
        opened.extend(
            offered
                .into_iter()
                .filter(|name| if is_named { strings.contains(name) } else { rule.always }),
        );
    }
    Ok(opened)
}

/// The name at the end of a chain of symlinks.
fn real_name(path: &Utf8Path) -> Result<String> {
    Ok(files::utf8(fs_err::canonicalize(path)?)?.file_name().unwrap_or_default().to_owned())
}
