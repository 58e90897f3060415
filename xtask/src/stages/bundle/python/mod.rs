//! Makes an installed Python fit to ship. Every change is to the tree; no installed file is
//! touched.

mod launcher;
mod records;
mod relocate;
mod steps;
mod trim;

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
    /// Files whose RECORD rows no longer hold.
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
    trim::apply(&mut prefix, &job.recipe.trim)?;
    relocate::apply(&mut prefix, &built.binaries)?;
    let library_path = launcher::add(&mut prefix, &job.recipe.launcher, &job.pin.versioned_name())?;
    records::mend(&mut prefix, &job.recipe.overriding)?;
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
    let of_package = |package: &String| {
        let (name, version) = package.rsplit_once('-')?.0.rsplit_once('-')?;
        let purl = format!("pkg:conda/{name}@{version}?channel=conda-forge");
        Some(component(name, version, Some(purl)))
    };
    packages.keys().filter_map(of_package).collect()
}

impl Prefix {
    /// Patterns start at site-packages, or with `/` at the top.
    fn matches(&self, pattern: &Glob, path: &Utf8Path) -> bool {
        if pattern.as_str().starts_with('/') {
            pattern.matches(&format!("/{path}"))
        } else {
            path.strip_prefix(&self.site).is_ok_and(|inner| pattern.matches(inner.as_str()))
        }
    }

    /// `key` is the recipe's, for the error when nothing matches.
    fn find(&self, pattern: &Glob, key: &str) -> Result<Vec<Utf8PathBuf>> {
        let found = self.tree.iter().filter(|(path, _)| self.matches(pattern, path));
        let found = Vec::from_iter(found.map(|(path, _)| path.to_owned()));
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
