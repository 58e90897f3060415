//! Plans a Debian package.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use itertools::Itertools;

use super::planner::Planner;
use crate::formats::archive::deb::RUNTIME_SUFFIX;
use crate::formats::plan::{Package, Release};
use crate::formats::recipe::{Deb, PackageName, Relation};
use crate::formats::types::{InnerPath, Template, Values};
use crate::sys::{Error, Result, cannot_run};

impl Planner<'_> {
    pub fn package(&self, deb: &Deb, name: &Template, values: &Values) -> Result<Package> {
        let name: PackageName =
            self.checked(self.fill::<String>("deb.package", name, values)?.to_lowercase())?;
        let version =
            self.pin.tag.debian_version(self.pin.date, self.pin.revision) + &self.local_mark('+');
        let arch = self.recipe.toolchain.arch;
        let inner = self.recipe.bundle.folder.iter().map(|folder| format!("{folder}/")).join("");
        let summary =
            deb.summary.as_ref().ok_or_else(|| self.places.error("deb", "it has no `summary`"))?;
        let programs = &self.recipe.bundle.programs;
        if let Some(service) =
            deb.service.as_ref().filter(|service| !programs.contains(&service.program))
        {
            return Err(self.places.locate(
                "deb.service.program",
                Error::unknown("program", &service.program, programs),
            ));
        }
        let mut links = BTreeMap::<InnerPath, String>::new();
        for program in &self.recipe.bundle.programs {
            links.insert(
                self.checked(format!("usr/bin/{program}"))?,
                format!("../lib/{name}/{inner}{program}"),
            );
        }

        // All our builds of a project own the same commands. Each provides and conflicts with one
        // virtual package, so it excludes the others, even those that do not exist yet.
        let commands: Relation =
            self.checked(format!("{}-commands", self.recipe.project.name.to_lowercase()))?;
        let mut conflicts = vec![commands.clone()];
        for (other, paths) in &self.policy.packages.foreign {
            if paths.iter().any(|path| links.keys().any(|link| path.matches(link))) {
                conflicts.push(self.checked(other)?);
            }
        }
        conflicts.extend(deb.conflicts.iter().cloned());

        // GitHub would rewrite `~` in the name of an asset.
        let file = |suffix| {
            self.checked(format!("{name}{suffix}_{}_{arch}.deb", version.replace('~', ".")))
        };
        Ok(Package {
            file: file("")?,
            runtime: deb.runtime_package.then(|| file(RUNTIME_SUFFIX)).transpose()?,
            symbols: self
                .recipe
                .debug_symbols
                .then(|| file(Package::SYMBOLS_SUFFIX))
                .transpose()?,
            folder: self.checked(format!("usr/lib/{name}"))?,
            name,
            version,
            arch,
            maintainer: deb.maintainer.clone(),
            section: deb.section.clone(),
            summary: self.fill("deb.summary", summary, values)?,
            description: deb
                .description
                .iter()
                .map(|text| self.fill("deb.description", text, values))
                .collect::<Result<_>>()?,
            depends: deb.depends.clone(),
            provides: vec![commands],
            conflicts,
            links,
            manuals: deb.manuals.clone(),
            service: deb.service.clone(),
            lintian_overrides: deb.lintian_overrides.clone(),
            radxa_suites: deb.radxa_suites.clone(),
        })
    }

    fn checked<T: FromStr<Err: Display>>(&self, text: impl AsRef<str>) -> Result<T> {
        text.as_ref().parse().map_err(|cause| self.places.error("deb.package", cause))
    }
}

/// Commands, and their manual pages, are the only paths that are not named after their package.
pub fn reject_shared_paths(release: &Release, all: &[Release]) -> Result<()> {
    let excludes = |one: &Package, other: &Package| {
        one.conflicts.iter().any(|each| **each == *other.name || other.provides.contains(each))
    };
    let others = || all.iter().flat_map(Release::packages);
    for ours in release.packages() {
        for other in others().filter(|other| {
            other.name != ours.name
                && other.arch == ours.arch
                && !excludes(ours, other)
                && !excludes(other, ours)
        }) {
            if let Some(path) = ours.links.keys().find(|path| other.links.contains_key(*path)) {
                return Err(cannot_run!(
                    "the packages {} and {} would both own /{path}",
                    ours.name,
                    other.name
                )
                .help(format!("add {} to `deb.conflicts` of {}", other.name, release.recipe)));
            }
        }
    }
    Ok(())
}
