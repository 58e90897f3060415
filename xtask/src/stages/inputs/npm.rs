//! Builds a project with npm from the packages in its lock file, and collects their licences.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use base64::prelude::*;
use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha512};

use crate::formats::archive::{Tree, read};
use crate::formats::notice::Notice;
use crate::formats::recipe::{NpmLicenses, Variable};
use crate::formats::types::{Arch, InnerPath, Os, Sha256, Template};
use crate::stages::source;
use crate::stages::toolchain::conda;
use crate::sys::cache::CacheDir;
use crate::sys::exec::{self, Environment};
use crate::sys::{
    Cache, Command, Result, Scratch, fault, files, json, offline, pattern, platform, ui,
};

pub const TOOL: &str = "npm";
const LOCK: &str = "package-lock.json";
const TIME_LIMIT: Duration = Duration::from_secs(3600);

/// Freezes the clock, because bundlers write the build time into their output.
const FIXED_TIME: &str = "--import=data:text/javascript,Date.now=()=>946684800000";

/// An npm project in a source tree. `InputOrigin::Npm` describes the fields.
pub struct Project<'a> {
    pub folder: &'a InnerPath,
    pub output: &'a InnerPath,
    pub env: &'a BTreeMap<Variable, Template>,
    pub reads: &'a [InnerPath],
    pub node: &'a BTreeMap<String, Sha256>,
}

/// Whether this machine builds with the pinned Node.js, whose packages are for x86-64 Linux.
pub fn uses_pinned(node: &BTreeMap<String, Sha256>) -> bool {
    !node.is_empty() && platform::OS == Os::Linux && Arch::Amd64.is_host()
}

impl Project<'_> {
    /// Returns the folder that the build wrote. It is cached under a hash of all its inputs.
    pub fn build(&self, source: &Utf8Path, cache: &Cache) -> Result<Utf8PathBuf> {
        require_lock(source, self.folder)?;
        let mut trees = Vec::new();
        let mut digests = Vec::new();
        for folder in [self.folder].into_iter().chain(self.reads) {
            require_folder(source, folder, "reads")?;
            let tree = Tree::scan(&source.join(folder.as_str()))?;
            digests.push(source::digest(&tree)?);
            trees.push((folder, tree));
        }
        let key = Sha256::key(&(digests, self.reads, self.output, self.env, self.node));
        cache.lock(CacheDir::Builds, &format!("npm-{key}"))?.once("output", |kept| {
            let node = Node::prepare(self.node, cache)?;
            ui::step("Building", format!("{} with npm", self.folder));
            let scratch = Scratch::beside(kept)?;
            let copy = scratch.path().join("source");
            for (folder, tree) in &trees {
                fs_err::create_dir_all(copy.join(folder.as_str()))?;
                source::update(tree, &copy.join(folder.as_str()))?;
            }
            let project = copy.join(self.folder.as_str());
            node.download(cache, "ci").folder(&project).run(TIME_LIMIT).map_err(|error| {
                error.help(
                    "check the network, and that Node.js is new enough for the project; the \
                     input's `node` can pin one",
                )
            })?;
            self.run_build(&node, &project, scratch.path())?;
            Ok(fs_err::rename(project.join(self.output.as_str()), kept)?)
        })
    }

    fn run_build(&self, node: &Node, project: &Utf8Path, home: &Utf8Path) -> Result<()> {
        let mut environment: Environment = exec::no_network().into_iter().collect();
        environment.extend(
            [("PATH", node.search_path.as_str()), ("HOME", home.as_str()), ("TZ", "UTC")]
                .map(|(name, value)| (name.to_owned(), value.to_owned())),
        );
        environment
            .extend(self.env.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        let npm = Command::new(&node.npm).only_env(environment).folder(project);
        // npm replaces NODE_OPTIONS with its setting `node-options`, which the project may have set.
        let own = npm.clone().args(["config", "get", "node-options"]).stdout(TIME_LIMIT)?;
        let own = if own.trim() == "null" { "" } else { own.trim() };
        let npm = npm.env("npm_config_node_options", format!("{own} {FIXED_TIME}").trim());
        let mut failure = npm.args(["run", "build"]).output(TIME_LIMIT)?.failure();
        if failure.is_none() && !project.join(self.output.as_str()).is_dir() {
            failure = Some(format!("made no folder {}", self.output));
        }
        match failure {
            Some(failure) => Err(fault!("`npm run build` {failure}")
                .help("correct the input, or use a prebuilt archive")),
            None => Ok(()),
        }
    }
}

fn require_lock(source: &Utf8Path, project: &InnerPath) -> Result<()> {
    if source.join(project.as_str()).join(LOCK).is_file() {
        return Ok(());
    }
    Err(fault!("the source has no {LOCK} in {project}").help("correct the input's `project`"))
}

fn require_folder(source: &Utf8Path, folder: &str, key: &str) -> Result<()> {
    if source.join(folder).is_dir() {
        return Ok(());
    }
    Err(fault!("the source has no folder {folder}").help(format!("correct the input's `{key}`")))
}

/// An installation of Node.js.
struct Node {
    npm: Utf8PathBuf,
    search_path: String,
}

impl Node {
    fn of_this_machine() -> Result<Self> {
        let search_path = std::env::var("PATH").unwrap_or_default();
        Ok(Self { npm: exec::require(TOOL)?, search_path })
    }

    fn prepare(packages: &BTreeMap<String, Sha256>, cache: &Cache) -> Result<Self> {
        if !uses_pinned(packages) {
            return Self::of_this_machine();
        }
        let entry = cache.lock(CacheDir::Roots, &format!("node-{}", Sha256::key(packages)))?;
        let programs = entry.once("root", |root| conda::unpack(packages, root, cache))?.join("bin");
        let inherited = std::env::var("PATH").unwrap_or_default();
        Ok(Self { npm: programs.join(TOOL), search_path: format!("{programs}:{inherited}") })
    }

    /// An npm command that downloads. It uses the user's registry, and runs no scripts of packages.
    fn download(&self, cache: &Cache, command: &str) -> Command {
        Command::new(&self.npm)
            .env("PATH", &self.search_path)
            .args([
                command,
                "--ignore-scripts",
                "--no-audit",
                "--no-fund",
                "--no-update-notifier",
                "--loglevel=error",
            ])
            .arg(format!("--cache={}", cache.root().join("npm")))
            .arg(if offline::is_on() { "--offline" } else { "--prefer-offline" })
    }
}

const MODULES: &str = "node_modules/";
/// npm is a batch file on Windows, where a command has at most 8,191 characters.
const PACKAGES_PER_COMMAND: usize = 100;

// A type-only import matches too, but captures no name.
pattern!(
    IMPORT = r#"\bimport type [^'"]*['"]|(?:\bfrom|\bimport|\brequire|@use|@plugin)[\s(]*['"]((?:@[\w.-]+/)?[\w.-]+)"#
);
pattern!(NEVER_SHIPPED = r"\.(d|spec|test)\.[jt]s$");
pattern!(LICENSE_FILE = r"(?i)^[^/]+/(licen[cs]e|copying|notice)[^/]*$");

#[derive(Deserialize)]
struct Lock {
    /// By the path at which each is installed.
    packages: BTreeMap<String, Package>,
}

#[derive(Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord, Clone)]
struct Package {
    /// The lock has the name only if the package is installed under an alias.
    #[serde(default)]
    name: String,
    #[serde(default)]
    version: String,
    #[serde(default)]
    integrity: String,
    #[serde(default, deserialize_with = "text_or_nothing")]
    license: Option<String>,
    #[serde(default)]
    dependencies: BTreeMap<String, String>,
}

/// Some old packages state their licence as a table.
fn text_or_nothing<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    Ok(serde_json::Value::deserialize(value)?.as_str().map(str::to_owned))
}

/// The licences of the npm packages that end up in a project's output.
///
/// A web project lists its test tools and its libraries together, so only the imports in its code
/// tell them apart. To be safe, every dependency of an imported package counts too.
pub fn collect_licenses(
    spec: &NpmLicenses,
    source: &Utf8Path,
    cache: &Cache,
) -> Result<Vec<Notice>> {
    let project = source.join(spec.project.as_str());
    require_lock(source, &spec.project)?;
    let lock: Lock = files::read_json(&project.join(LOCK))?;
    let mut names = BTreeSet::new();
    let others = spec.other_code.iter().map(ToString::to_string);
    for folder in others.chain([format!("{}/{}", spec.project, spec.code)]) {
        require_folder(source, &folder, "npm-licenses")?;
        names.extend(imports(&source.join(folder))?);
    }
    let installed = lock.packages.keys().filter_map(|path| path.strip_prefix(MODULES));
    names.extend(
        installed.filter(|name| spec.also.iter().any(|also| also.matches(name))).map(str::to_owned),
    );
    let packages: Vec<Package> = lock.closure(&names).into_iter().collect();
    if packages.is_empty() {
        return Err(fault!("no code in {} imports a package of {}", spec.code, LOCK)
            .help("correct `npm-licenses`"));
    }
    let entry =
        cache.lock(CacheDir::Downloads, &format!("npm-licenses-{}", Sha256::key(&packages)))?;
    let file = entry.once("texts.json", |file| {
        files::write(file, json::text(&texts(&packages, file, cache)?))
    })?;
    let texts: Vec<String> = files::read_json(&file)?;
    Ok(packages.into_iter().zip(texts).map(|(package, text)| package.notice(text)).collect())
}

/// The packages that the files in a folder import.
fn imports(folder: &Utf8Path) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for (name, _) in
        Tree::scan(folder)?.files().filter(|(name, _)| !NEVER_SHIPPED.is_match(name.as_str()))
    {
        let text = files::read_lossy(&folder.join(name))?;
        names.extend(
            IMPORT.captures_iter(&text).filter_map(|found| Some(found.get(1)?.as_str().to_owned())),
        );
    }
    Ok(names)
}

impl Lock {
    /// The named packages and their transitive dependencies.
    fn closure(&self, names: &BTreeSet<String>) -> BTreeSet<Package> {
        let mut wanted: Vec<(&str, &String)> = names.iter().map(|name| ("", name)).collect();
        let mut found = BTreeMap::new();
        while let Some((importer, name)) = wanted.pop() {
            // Type declarations leave nothing in the output.
            if name.starts_with("@types/") {
                continue;
            }
            let Some((path, package)) = self.find(importer, name) else { continue };
            let name = if package.name.is_empty() { name } else { &package.name };
            if found.insert(path, Package { name: name.clone(), ..package.clone() }).is_none() {
                wanted.extend(package.dependencies.keys().map(|name| (path.as_str(), name)));
            }
        }
        found.into_values().collect()
    }

    /// Like Node.js, looks in the importing package's folder first, and then in each folder above
    /// it.
    fn find(&self, importer: &str, name: &str) -> Option<(&String, &Package)> {
        Utf8Path::new(importer).ancestors().find_map(|folder| {
            self.packages.get_key_value(format!("{folder}/{MODULES}{name}").trim_start_matches('/'))
        })
    }
}

impl Package {
    fn notice(self, text: String) -> Notice {
        let Self { name, version, license, .. } = self;
        let stated = license.as_deref().unwrap_or("not stated");
        let text = if text.is_empty() {
            format!("{name} has no licence file. Its licence is {stated}.\n")
        } else {
            text
        };
        let purl = Some(format!("pkg:npm/{}@{version}", name.replace('@', "%40")));
        Notice { component: name, version: Some(version), spdx: license, purl, text }
    }
}

/// The licence files of each package, from the tarball whose digest is in the lock.
fn texts(packages: &[Package], beside: &Utf8Path, cache: &Cache) -> Result<Vec<String>> {
    ui::step("Fetching", format!("the licences of {} npm packages", packages.len()));
    let scratch = Scratch::beside(beside)?;
    let node = Node::of_this_machine()?;
    for batch in packages.chunks(PACKAGES_PER_COMMAND) {
        let names = batch.iter().map(|package| format!("{}@{}", package.name, package.version));
        node.download(cache, "pack")
            .arg("--")
            .args(names)
            .folder(scratch.path())
            .run(TIME_LIMIT)?;
    }
    let mut by_integrity = BTreeMap::new();
    for name in files::list(scratch.path())? {
        let tarball = scratch.path().join(name);
        let mut texts = BTreeMap::new();
        read::members(&tarball, &mut |member, content| {
            if member.kind == read::MemberKind::File && LICENSE_FILE.is_match(&member.name) {
                let bytes = files::read_up_to(content, 1 << 20)?;
                texts.insert(member.name, String::from_utf8_lossy(&bytes).replace("\r\n", "\n"));
            }
            Ok(())
        })?;
        let digest = BASE64_STANDARD.encode(Sha512::digest(fs_err::read(&tarball)?));
        by_integrity.insert(format!("sha512-{digest}"), texts.values().join("\n"));
    }
    let text = |Package { name, version, integrity, .. }: &Package| {
        by_integrity.get(integrity).cloned().ok_or_else(|| {
            fault!("{name} {version} does not have the SHA-512 that {} states", LOCK)
                .help("the package was not used; find out why it differs before you trust it")
        })
    };
    packages.iter().map(text).collect()
}
