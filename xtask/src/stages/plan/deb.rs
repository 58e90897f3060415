//! Plans a Debian package.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::str::FromStr;

use camino::{Utf8Path, Utf8PathBuf};

use super::planner::Planner;
use crate::formats::archive::deb::RUNTIME_SUFFIX;
use crate::formats::plan::{Package, PlannedFile, Release};
use crate::formats::recipe::{Deb, ExtraFile, PackageName, RUN_TIME_VALUES, Relation, Service};
use crate::formats::types::{InnerPath, Name, Sha256, Template, Values};
use crate::sys::{Error, Result, cannot_run};

impl Planner<'_> {
    pub fn package(&self, deb: &Deb, name: &Template, values: &Values) -> Result<Package> {
        let name: PackageName =
            self.checked(self.fill::<String>("deb.package", name, values)?.to_lowercase())?;
        let version = self.debian_version() + &self.local_mark('+');
        let epoch = if deb.epoch == 0 { String::new() } else { format!("{}:", deb.epoch) };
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
        if let Some(completion) = &deb.completion {
            self.require_shipped("deb.completion.program", &completion.program)?;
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
        let mut provides = vec![commands];
        for template in &deb.provides {
            provides.push(self.fill("deb.provides", template, values)?);
        }
        self.check_relations(deb, &provides)?;

        // GitHub would rewrite `~` in the name of an asset.
        let file = |suffix| {
            self.checked(format!("{name}{suffix}_{}_{arch}.deb", version.replace('~', ".")))
        };
        let package = Package {
            file: file("")?,
            runtime: if deb.runtime_package { Some(file(RUNTIME_SUFFIX)?) } else { None },
            symbols: if self.recipe.debug_symbols {
                Some(file(Package::SYMBOLS_SUFFIX)?)
            } else {
                None
            },
            folder: self.checked(format!("usr/lib/{name}"))?,
            name,
            version: format!("{epoch}{version}"),
            changelog: self.changelog(&epoch),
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
            recommends: deb.recommends.clone(),
            replaces: deb.replaces.clone(),
            breaks: deb.breaks.clone(),
            files: deb.files.iter().map(|file| self.extra_file(file)).collect::<Result<_>>()?,
            completion: deb.completion.clone(),
            provides,
            conflicts,
            links,
            manuals: deb.manuals.clone(),
            service: deb
                .service
                .as_ref()
                .map(|service| self.service(service, values))
                .transpose()?,
            lintian_overrides: deb.lintian_overrides.clone(),
            radxa_suites: deb.radxa_suites.clone(),
        };
        self.reject_colliding_files(&package)?;
        Ok(package)
    }

    fn debian_version(&self) -> String {
        self.pin.tag.at_build(self.pin.build).debian_version(self.pin.date, self.pin.revision)
    }

    fn require_shipped(&self, key: &str, program: &Name) -> Result<()> {
        let programs = &self.recipe.bundle.programs;
        if programs.contains(program) {
            return Ok(());
        }
        Err(self.locations.locate(key, Error::unknown("program", program, programs)))
    }

    /// Rejects the forms that dpkg allows only in Depends and Recommends.
    fn check_relations(&self, deb: &Deb, provides: &[Relation]) -> Result<()> {
        for (key, relations) in [
            ("deb.conflicts", &deb.conflicts[..]),
            ("deb.breaks", &deb.breaks),
            ("deb.replaces", &deb.replaces),
            ("deb.provides", provides),
        ] {
            if let Some(choice) = relations.iter().find(|relation| relation.contains('|')) {
                let cause = format!("`{choice}` has alternatives, which this field cannot have");
                return Err(self.locations.error(key, cause).help("list each package separately"));
            }
        }
        match provides.iter().find(|relation| relation.contains(['<', '>'])) {
            Some(range) => Err(self
                .locations
                .error("deb.provides", format!("`{range}` is a range of versions"))
                .help("provide one version, with `=`, or none")),
            None => Ok(()),
        }
    }

    fn service(&self, written: &Service, values: &Values) -> Result<Service> {
        self.require_shipped("deb.service.program", &written.program)?;
        let mut service = written.clone();
        for argument in &mut service.args {
            *argument = self.fill("deb.service.args", argument, values)?;
            if argument.to_string().contains(char::is_control) {
                return Err(self
                    .locations
                    .error(
                        "deb.service.args",
                        format!("{:?} is not one line", argument.to_string()),
                    )
                    .help("write each argument as an item of its own"));
            }
        }
        let Some(test) = &mut service.test else { return Ok(service) };
        let key = "deb.service.test";
        if test.requests.is_empty() && test.expect.is_empty() {
            return Err(self
                .locations
                .error(key, "it expects nothing")
                .help("give it `expect` or `requests`"));
        }
        self.require_one_body("deb.service.test.requests", "service.test", &test.requests)?;
        // The test has no model of its own, and its samples would not be published.
        let deferred =
            RUN_TIME_VALUES.into_iter().filter(|name| !["model", "source"].contains(name));
        let values = values.clone().deferring(deferred);
        let of_requests = test
            .requests
            .iter_mut()
            .flat_map(|request| request.expect.iter_mut().chain(&mut request.upload));
        for template in test.args.iter_mut().chain(&mut test.expect).chain(of_requests) {
            *template = self.fill(key, template, &values)?;
        }
        Ok(service)
    }

    fn extra_file(&self, ExtraFile { from, to }: &ExtraFile) -> Result<PlannedFile> {
        let bytes = self.folder.package_file(from);
        let bytes = bytes.map_err(|error| self.locations.locate("deb.files", error))?;
        Ok(PlannedFile { from: from.clone(), to: to.clone(), sha256: Sha256::of(bytes) })
    }

    fn reject_colliding_files(&self, package: &Package) -> Result<()> {
        let mut taken = package.generated_paths();
        let models = package.service.iter().flat_map(|service| &service.models);
        let files = package.files.iter().map(|file| ("deb.files", &file.to));
        // The folder comes last, since files may go inside it.
        for (key, path) in files.chain(models.map(|folder| ("deb.service.models", folder))) {
            let own = real_path(path.relative());
            let collides = |other: &&String| {
                let other = real_path(other);
                own.starts_with(&other) || (key == "deb.files" && other.starts_with(&own))
            };
            if let Some(other) = taken.iter().find(collides) {
                return Err(self
                    .locations
                    .error(key, format!("{path} collides with the package's /{other}"))
                    .help(format!(
                        "choose another path, such as one in /usr/share/{}",
                        package.name
                    )));
            }
            taken.push(path.relative().to_owned());
        }
        Ok(())
    }

    /// Parses text that is derived from the package name, and reports an error at that key.
    fn checked<T: FromStr<Err: Display>>(&self, text: impl AsRef<str>) -> Result<T> {
        text.as_ref().parse().map_err(|cause| self.locations.error("deb.package", cause))
    }
}

/// On current systems, `/bin`, `/sbin` and `/lib` are links into `/usr`.
fn real_path(path: &str) -> Utf8PathBuf {
    let is_alias = ["bin", "sbin", "lib"].iter().any(|top| Utf8Path::new(path).starts_with(top));
    Utf8Path::new(if is_alias { "usr" } else { "" }).join(path)
}

/// Rejects two packages that own the same command or extra file, and do not conflict. All other
/// paths belong to a command, or contain the package name and so cannot collide.
pub fn reject_shared_paths(release: &Release, all: &[Release]) -> Result<()> {
    let excludes = |one: &Package, other: &Package| {
        one.conflicts
            .iter()
            .any(|each| each.as_str() == other.name.as_str() || other.provides.contains(each))
    };
    let paths = |package: &Package| -> BTreeSet<Utf8PathBuf> {
        let extra = package.files.iter().map(|file| file.to.relative());
        package.links.keys().map(InnerPath::as_str).chain(extra).map(real_path).collect()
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
            if let Some(path) = paths(ours).intersection(&paths(other)).next() {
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
