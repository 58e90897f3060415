//! Plans a Debian package.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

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
        let upstream = self.pin.tag.at_build(self.pin.build);
        let version =
            upstream.debian_version(self.pin.date, self.pin.revision) + &self.local_mark('+');
        let arch = self.recipe.toolchain.arch;
        let inner = self
            .recipe
            .bundle
            .folder
            .as_ref()
            .map(|folder| format!("{folder}/"))
            .unwrap_or_default();
        let summary = deb
            .summary
            .as_ref()
            .ok_or_else(|| self.locations.error("deb", "it has no `summary`"))?;
        let programs = &self.recipe.bundle.programs;
        if let Some(service) = &deb.service
            && !programs.contains(&service.program)
        {
            return Err(self.locations.locate(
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

        // All builds of a project install the same commands. Each provides and conflicts with one
        // virtual package, which makes them mutually exclusive, including builds that are added
        // later.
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
            runtime: if deb.runtime_package { Some(file(RUNTIME_SUFFIX)?) } else { None },
            symbols: if self.recipe.debug_symbols {
                Some(file(Package::SYMBOLS_SUFFIX)?)
            } else {
                None
            },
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

    /// Parses text that is derived from the package name, and reports an error at that key.
    fn checked<T: FromStr<Err: Display>>(&self, text: impl AsRef<str>) -> Result<T> {
        text.as_ref().parse().map_err(|cause| self.locations.error("deb.package", cause))
    }
}

/// Rejects two packages that own the same command and do not conflict. All other paths, except the
/// manual pages of commands, contain the package name and so cannot collide.
pub fn reject_shared_paths(release: &Release, all: &[Release]) -> Result<()> {
    let excludes = |one: &Package, other: &Package| {
        one.conflicts
            .iter()
            .any(|each| each.as_str() == other.name.as_str() || other.provides.contains(each))
    };
    for ours in release.packages() {
        for other in all.iter().flat_map(Release::packages) {
            let can_be_installed_together = other.name != ours.name
                && other.arch == ours.arch
                && !excludes(ours, other)
                && !excludes(other, ours);
            if !can_be_installed_together {
                continue;
            }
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
