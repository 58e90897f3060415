//! Builds a release twice in different environments, and compares the results.

use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

use crate::formats::artifact::{Inventory, View};
use crate::formats::manifest::{Asset, Manifest};
use crate::formats::plan::Plan;
use crate::formats::types::Sha256;
use crate::sys::cache::CacheDir;
use crate::sys::{Cache, Error, Result, exec, files, platform, ui};

struct Round {
    folder: &'static str,
    umask: u32,
    /// The time zone, in POSIX format, which needs no time zone database.
    zone: &'static str,
    /// Added to the number of parallel jobs.
    more_jobs: usize,
}

const ROUNDS: [Round; 2] = [
    Round { folder: "first", umask: 0o022, zone: "UTC0", more_jobs: 0 },
    Round { folder: "second/with a longer path", umask: 0o077, zone: "LINT-14", more_jobs: 1 },
];

pub struct Outcome {
    /// The assets, and then the reports.
    pub files: Vec<Compared>,
    /// Both builds stay in this folder if they differ.
    pub folder: Utf8PathBuf,
}

#[derive(Serialize)]
pub struct Compared {
    pub name: String,
    /// The digest in the first build.
    pub sha256: Sha256,
    /// Where the builds first differ, if they do.
    pub difference: Option<String>,
}

/// `arguments` are the options that make `release` select the jobs of `plan`.
pub fn run(recipe: &str, arguments: &[String], plan: &Plan, cache: &Cache) -> Result<Outcome> {
    let entry = cache.lock(CacheDir::Builds, &format!("repro-{recipe}"))?;
    let folder = entry.path().join("rounds");
    files::remove(&folder)?;
    let mut outs = Vec::new();
    for round in &ROUNDS {
        outs.push(round.release(recipe, arguments, &folder.join(round.folder))?);
    }
    let mut files = Vec::new();
    for release in &plan.releases {
        files.extend(compare(&release.folder_in(&outs[0]), &release.folder_in(&outs[1]))?);
    }
    if files.iter().all(|file| file.difference.is_none()) {
        files::remove(&folder)?;
    }
    Ok(Outcome { files, folder })
}

impl Round {
    /// Runs `release` in a child process, which has its own time zone. Returns the output folder.
    fn release(&self, recipe: &str, arguments: &[String], work: &Utf8Path) -> Result<Utf8PathBuf> {
        let out = work.join("dist");
        let jobs = rayon::current_num_threads() + self.more_jobs;
        ui::step(
            "Round",
            format!("with umask {:03o}, TZ={} and {jobs} jobs", self.umask, self.zone),
        );
        platform::set_umask(self.umask);
        let command = exec::Command::new(exec::own_executable()?)
            .args(["release", recipe, "--out", out.as_str(), "--work", work.as_str()])
            .arg(format!("--jobs={jobs}"))
            .args(arguments);
        // ccache neither reads nor stores results, but still rewrites paths as in a normal release.
        let command = command.env("CCACHE_RECACHE", 1).env("CCACHE_READONLY", 1);
        let running = command.env("TZ", self.zone).start()?;
        running.lines().for_each(ui::log);
        match running.finish(std::time::Duration::MAX)?.exit_code() {
            Some(0) => Ok(out),
            Some(1) => Err(Error::fault("the release failed, so there is nothing to compare")),
            _ => {
                Err(Error::cannot_run("the release could not run, so there is nothing to compare"))
            }
        }
    }
}

fn compare(first: &Utf8Path, second: &Utf8Path) -> Result<Vec<Compared>> {
    let ours = Manifest::read(first)?;
    let theirs = Manifest::read(second)?;
    let mut compared = Vec::new();
    for (one, other) in ours.assets.iter().zip(&theirs.assets) {
        let name = one.file.name.to_string();
        let mut difference = None;
        if one.file.sha256 != other.file.sha256 {
            let list = |folder: &Utf8Path, asset: &Asset| {
                let path = folder.join(asset.entry_point().as_str());
                Inventory::of(&View::open(&path, None)?, &path)
            };
            let inside = list(first, one)?.differences(&list(second, other)?).next().cloned();
            let inside = match (inside, &one.top) {
                (Some(path), Some(top)) => format!("{top}/{}", ui::escape(&path)),
                (Some(path), None) => ui::escape(&path),
                (None, _) => "its headers".to_owned(),
            };
            difference = Some(format!("{inside} of {name}"));
        }
        compared.push(Compared { name, sha256: one.file.sha256, difference });
    }
    for (one, other) in ours.reports.iter().zip(&theirs.reports) {
        let name = one.name.to_string();
        let difference = if one.sha256 == other.sha256 { None } else { Some(name.clone()) };
        compared.push(Compared { name, sha256: one.sha256, difference });
    }
    Ok(compared)
}
