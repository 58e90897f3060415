//! Compares two releases or two archives, and formats the differences as text.

mod costs;
mod previous;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Formatter};

use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

use self::costs::CostDiff;
pub use self::previous::Previous;
use crate::formats::archive::{Written, deb, parts};
use crate::formats::manifest::{self, Asset, AssetKind, GpuRun, Qualification};
use crate::formats::recipe::Policy;
use crate::formats::types::{Name, Sha256, Size, Version};
use crate::stages::audit::Profile;
use crate::stages::{seal, smoke};
use crate::sys::ui::escape;
use crate::sys::{Result, cannot_run};

#[derive(Serialize)]
pub struct Diff {
    /// The names of the assets that only one side has.
    pub assets: Changes,
    /// The assets that both sides have, with different contents.
    pub changed: Vec<AssetDiff>,
    pub unchanged: Vec<String>,
}

#[derive(Serialize)]
pub struct Changes {
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

#[derive(Serialize)]
pub struct OldAndNew<T> {
    pub old: T,
    pub new: T,
}

#[derive(Serialize)]
pub struct AssetDiff {
    pub name: OldAndNew<String>,
    pub size: OldAndNew<u64>,
    pub glibc_floor: OldAndNew<Option<Version>>,
    pub isas: Changes,
    pub programs: Changes,
    pub outside_libraries: Changes,
    /// The fields of a Debian package's control file that differ. A missing field has `None`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub control: BTreeMap<String, OldAndNew<Option<String>>>,
    /// The sizes of each file that differs, by path. A missing file has `None`, and a link has 0.
    pub files: BTreeMap<String, OldAndNew<Option<u64>>>,
    /// For each ISA, how the cost of the GPU code differs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gpu_costs: Vec<CostDiff>,
}

pub fn diff(old: &Utf8Path, new: &Utf8Path, policy: &Policy) -> Result<Diff> {
    let olds = artifacts(old)?;
    let news = artifacts(new)?;
    let is_lone = |side: &BTreeMap<String, Artifact>| side.contains_key("");
    if is_lone(&olds) != is_lone(&news) {
        return Err(cannot_run!("only one of {old} and {new} is a release")
            .help("name two release folders, or two archives"));
    }
    let only_in = |one: &BTreeMap<String, Artifact>, other: &BTreeMap<String, Artifact>| {
        one.iter()
            .filter(|(role, _)| !other.contains_key(*role))
            .map(|(_, each)| each.name.clone())
            .collect()
    };
    let assets = Changes { added: only_in(&news, &olds), removed: only_in(&olds, &news) };
    let mut diff = Diff { assets, changed: Vec::new(), unchanged: Vec::new() };
    for (old, new) in olds.iter().filter_map(|(role, old)| Some((old, news.get(role)?))) {
        if old.sha256.is_some() && old.sha256 == new.sha256 {
            diff.unchanged.push(new.name.clone());
        } else {
            diff.changed.push(compare(old, new, policy)?);
        }
    }
    Ok(diff)
}

fn compare(old: &Artifact, new: &Artifact, policy: &Policy) -> Result<AssetDiff> {
    let was = old.profile(policy)?;
    let is = new.profile(policy)?;
    let sizes =
        |path: &String| OldAndNew { old: was.files.size_of(path), new: is.files.size_of(path) };
    Ok(AssetDiff {
        name: OldAndNew { old: old.name.clone(), new: new.name.clone() },
        size: OldAndNew {
            old: old.size.unwrap_or(was.files.size()),
            new: new.size.unwrap_or(is.files.size()),
        },
        files: was.files.differences(&is.files).map(|path| (path.clone(), sizes(path))).collect(),
        control: changed_fields(&old.control()?, &new.control()?),
        isas: Changes::between(&was.isas, &is.isas),
        programs: Changes::between(&was.programs, &is.programs),
        outside_libraries: Changes::between(&was.outside_libraries, &is.outside_libraries),
        glibc_floor: OldAndNew { old: was.glibc_floor, new: is.glibc_floor },
        gpu_costs: new
            .gpu_runs
            .iter()
            .filter_map(|run| CostDiff::between(&old.gpu_runs, run))
            .collect(),
    })
}

fn changed_fields(old: &str, new: &str) -> BTreeMap<String, OldAndNew<Option<String>>> {
    let starts = old.lines().chain(new.lines()).filter(|line| !line.starts_with([' ', '\t']));
    let mut changed = BTreeMap::new();
    for (name, _) in starts.filter_map(|line| line.split_once(':')) {
        let values = OldAndNew { old: deb::field(old, name), new: deb::field(new, name) };
        // The list of files already shows the sizes.
        if values.old != values.new && name != "Installed-Size" {
            changed.insert(name.to_owned(), values);
        }
    }
    changed
}

impl Changes {
    fn between(old: &BTreeSet<String>, new: &BTreeSet<String>) -> Self {
        Self {
            added: new.difference(old).cloned().collect(),
            removed: old.difference(new).cloned().collect(),
        }
    }
}

/// An asset of a release, or a single archive, package or folder.
pub struct Artifact {
    pub name: String,
    path: Utf8PathBuf,
    /// The download size, if the artifact is a single file or has a manifest.
    pub size: Option<u64>,
    pub sha256: Option<Sha256>,
    /// The GPUs that the manifest lists for it, which the audit has verified.
    gpus: Option<Vec<String>>,
    gpu_runs: Vec<GpuRun>,
}

/// Reads one side of a comparison. The artifacts are keyed by job and kind, which stay the same
/// from tag to tag. Anything other than a release gets the empty key.
pub fn artifacts(path: &Utf8Path) -> Result<BTreeMap<String, Artifact>> {
    if path.join(manifest::FILE).is_file() {
        return sealed_artifacts(path);
    }
    if path.join(Qualification::FILE).is_file() {
        return failed_artifacts(path);
    }
    Ok([(String::new(), Artifact::at(path)?)].into())
}

fn role(job: &Name, kind: AssetKind) -> String {
    format!("{job} {kind:?}")
}

fn runs_of(asset: &Name, qualification: &Qualification) -> Vec<GpuRun> {
    qualification.gpu_runs.iter().filter(|run| run.asset == *asset).cloned().collect()
}

fn sealed_artifacts(folder: &Utf8Path) -> Result<BTreeMap<String, Artifact>> {
    let assets = seal::verified_manifest(folder)?.assets;
    let qualification = Qualification::read(folder)?;
    let artifact = |asset: &Asset| Artifact {
        name: asset.file.name.to_string(),
        path: folder.join(asset.entry_point().as_str()),
        size: Some(asset.file.size),
        sha256: Some(asset.file.sha256),
        gpus: Some(asset.gpus().map(str::to_owned).collect()),
        gpu_runs: runs_of(&asset.file.name, &qualification),
    };
    // A runtime package is compared as part of the package that depends on it.
    let is_runtime =
        |asset: &Asset| assets.iter().any(|other| other.runtime.as_ref() == Some(&asset.file.name));
    Ok(assets
        .iter()
        .filter(|asset| !is_runtime(asset))
        .map(|asset| (role(&asset.job, asset.kind), artifact(asset)))
        .collect())
}

/// A release that failed has no manifest, so its plan says what its files are.
fn failed_artifacts(folder: &Utf8Path) -> Result<BTreeMap<String, Artifact>> {
    let qualification = Qualification::read(folder)?;
    let mut artifacts = BTreeMap::new();
    for job in seal::failed_plan(folder)?.jobs {
        let archive = smoke::entry_point(folder, &job.archive).ok();
        let archive = archive.map(|path| (AssetKind::Archive, &job.archive.name, path));
        let package =
            job.deb.as_ref().map(|deb| (AssetKind::Deb, &deb.file, folder.join(deb.file.as_str())));
        for (kind, name, path) in
            archive.into_iter().chain(package).filter(|(.., path)| path.exists())
        {
            let artifact = Artifact {
                name: name.to_string(),
                gpus: Some(job.target.gpus().map(str::to_owned).collect()),
                gpu_runs: runs_of(name, &qualification),
                ..Artifact::at(&path)?
            };
            artifacts.insert(role(&job.id, kind), artifact);
        }
    }
    Ok(artifacts)
}

impl Artifact {
    fn at(path: &Utf8Path) -> Result<Self> {
        let name = path.file_name().unwrap_or(path.as_str()).to_owned();
        let is_whole_file = fs_err::metadata(path)?.is_file() && parts::base_of(&name).is_none();
        let file = if is_whole_file { Some(Written::of_file(path)?) } else { None };
        Ok(Self {
            name,
            path: path.to_owned(),
            size: file.as_ref().map(|file| file.size),
            sha256: file.map(|file| file.sha256),
            gpus: None,
            gpu_runs: Vec::new(),
        })
    }

    /// The control file of a Debian package. It is empty for anything else.
    fn control(&self) -> Result<String> {
        let is_package = self.path.is_file() && self.name.to_lowercase().ends_with(".deb");
        Ok(if is_package { deb::control(&self.path)? } else { String::new() })
    }

    pub fn profile(&self, policy: &Policy) -> Result<Profile> {
        let found = Profile::of(&self.path, policy)?;
        Ok(match &self.gpus {
            Some(gpus) => Profile { isas: gpus.iter().cloned().collect(), ..found },
            None => found,
        })
    }
}

/// The text lists at most this many files. The JSON has them all.
const MAX_FILES: usize = 40;

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Changes { added, removed } = &self.assets;
        for (mark, names) in [('-', removed), ('+', added), ('=', &self.unchanged)] {
            names.iter().try_for_each(|name| writeln!(f, "{mark} {}", escape(name)))?;
        }
        self.changed.iter().try_for_each(|asset| asset.fmt(f))?;
        let added = added.len();
        let removed = removed.len();
        let changed = self.changed.len();
        let same = self.unchanged.len();
        write!(f, "{added} added, {removed} removed, {changed} changed, {same} the same")
    }
}

impl fmt::Display for AssetDiff {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "~ {} -> {}", escape(&self.name.old), escape(&self.name.new))?;
        writeln!(f, "    size: {} -> {}", Size(self.size.old), Size(self.size.new))?;
        let OldAndNew { old, new } = &self.glibc_floor;
        if old != new {
            let floor = |floor: &Option<Version>| {
                floor.as_ref().map_or("none".to_owned(), Version::to_string)
            };
            writeln!(f, "    glibc floor: {} -> {}", floor(old), floor(new))?;
        }
        for (what, Changes { added, removed }) in [
            ("ISAs", &self.isas),
            ("programs", &self.programs),
            ("outside libraries", &self.outside_libraries),
        ] {
            let marked = |mark, names: &[String]| {
                names.iter().map(|name| format!(" {mark}{}", escape(name))).collect::<String>()
            };
            if added.len() + removed.len() > 0 {
                writeln!(f, "    {what}:{}{}", marked('-', removed), marked('+', added))?;
            }
        }
        for (name, OldAndNew { old, new }) in &self.control {
            let [old, new] = [old, new].map(|value| escape(value.as_deref().unwrap_or("none")));
            writeln!(f, "    {}: {old} -> {new}", escape(name))?;
        }
        for costs in &self.gpu_costs {
            for line in costs.lines() {
                writeln!(f, "    {}: {}", escape(&costs.target), escape(&line))?;
            }
        }
        let mut files: Vec<_> = self.files.iter().collect();
        files.sort_by_key(|(_, size)| {
            std::cmp::Reverse(size.old.unwrap_or(0).abs_diff(size.new.unwrap_or(0)))
        });
        for (path, size) in files.iter().take(MAX_FILES) {
            let path = escape(path);
            match (size.old.map(Size), size.new.map(Size)) {
                (Some(old), Some(new)) => writeln!(f, "    ~ {path} ({old} -> {new})"),
                (Some(old), None) => writeln!(f, "    - {path} ({old})"),
                (None, new) => writeln!(f, "    + {path} ({})", new.unwrap_or(Size(0))),
            }?;
        }
        match files.len().saturating_sub(MAX_FILES) {
            0 => Ok(()),
            more => writeln!(f, "    and {more} more files, which --json lists"),
        }
    }
}
