//! Turns an installed Python into a relocatable bundle. Only the in-memory tree is changed, and
//! never an installed file.

mod records;
mod relocate;
mod steps;

use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};

use super::{Bundle, HostNeeds};
use crate::formats::archive::{Node, Tree};
use crate::formats::manifest::Component;
use crate::formats::plan::PythonJob;
use crate::formats::recipe::{Interpreter, Policy};
use crate::formats::types::Glob;
use crate::stages::build::Built;
use crate::stages::toolchain::Toolchain;
use crate::sys::{Result, fault};

/// The bundle as it is being changed.
struct Prefix {
    tree: Tree,
    site: Utf8PathBuf,
    /// The files whose RECORD rows are out of date.
    changed: BTreeSet<Utf8PathBuf>,
}

pub fn assemble(
    job: &PythonJob,
    built: &Built,
    toolchain: &Toolchain,
    policy: &Policy,
    staging: &Utf8Path,
) -> Result<Bundle> {
    let site = format!("lib/{}/site-packages", job.pin.versioned_name()).into();
    let mut prefix = Prefix { tree: Tree::scan(&built.binaries)?, site, changed: BTreeSet::new() };
    let tools = steps::Tools {
        toolchain,
        policy,
        installed: &built.binaries,
        headers: format!("include/{}", job.pin.versioned_name()),
        staging,
    };
    for step in &job.recipe.steps {
        steps::apply(&mut prefix, step, &tools)?;
    }
    steps::trim(&mut prefix, &job.recipe.trim)?;
    relocate::apply(&mut prefix, &built.binaries)?;
    let library_path =
        relocate::add_launchers(&mut prefix, &job.recipe.launcher, &job.pin.versioned_name())?;
    records::update(&mut prefix, &job.recipe.overriding)?;
    let mut components = records::components(&prefix)?;
    components.extend(interpreter_components(job));
    let host_needs = HostNeeds { library_path, ..HostNeeds::default() };
    Ok(Bundle {
        tests: Default::default(),
        symbols: Default::default(),
        runtime: Default::default(),
        files: prefix.tree,
        notices: Vec::new(),
        components,
        host_needs,
        date: built.date,
    })
}

fn interpreter_components(job: &PythonJob) -> Vec<Component> {
    let component = |name: &str, version: &str, purl| Component {
        name: name.to_owned(),
        version: Some(version.to_owned()),
        purl,
        ..Component::default()
    };
    let Interpreter::Conda(packages) = &job.pin.from else {
        return vec![component("python", &job.pin.version.to_string(), None)];
    };
    let package_component = |package: &String| {
        let (name, version) = package.rsplit_once('-')?.0.rsplit_once('-')?;
        let purl = format!("pkg:conda/{name}@{version}?channel=conda-forge");
        Some(component(name, version, Some(purl)))
    };
    packages.keys().filter_map(package_component).collect()
}

impl Prefix {
    /// A pattern is relative to site-packages, or to the top of the bundle if it starts with `/`.
    fn matches(&self, pattern: &Glob, path: &Utf8Path) -> bool {
        if pattern.as_str().starts_with('/') {
            pattern.matches(&format!("/{path}"))
        } else {
            path.strip_prefix(&self.site).is_ok_and(|inner| pattern.matches(inner.as_str()))
        }
    }

    /// The paths that match. If there are none, the error names the recipe's `key`.
    fn find(&self, pattern: &Glob, key: &str) -> Result<Vec<Utf8PathBuf>> {
        let found = self.tree.iter().filter(|(path, _)| self.matches(pattern, path));
        let found: Vec<_> = found.map(|(path, _)| path.to_owned()).collect();
        if found.is_empty() {
            return Err(fault!("nothing in the bundle matches {pattern}")
                .help(format!("correct `{key}`, or trim less")));
        }
        Ok(found)
    }

    fn replace(&mut self, path: &Utf8Path, node: Node) {
        self.changed.insert(path.to_owned());
        self.tree.insert(path, node);
    }
}
