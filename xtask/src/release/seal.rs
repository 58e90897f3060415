//! Writes a release folder. It appears whole, and has a manifest only if every check passed.

use std::collections::BTreeMap;

use camino::Utf8Path;

use super::documents::{self, Facts};
use super::{JobResult, evidence, qualification};
use crate::archive::{Written, parts, sums};
use crate::error::{Error, Result};
use crate::manifest::{self, GpuRun, Manifest, Qualification};
use crate::openpgp::Key;
use crate::plan::Release;
use crate::{files, json, ui};

/// Refuses a folder with files that no release put there, since replacing it would lose them.
pub fn check_replaceable(folder: &Utf8Path) -> Result<()> {
    if !folder.exists() {
        return Ok(());
    }
    let mut foreign = files::list(folder)?;
    if let Ok(earlier) = Qualification::read(folder) {
        let own = [manifest::FILE, Qualification::FILE, sums::FILE, manifest::SIGNATURE];
        let own = [&own[..], &documents::ALL.map(|(name, _)| name)].concat();
        foreign.retain(|name| {
            !own.contains(&name.as_str())
                && earlier.assets.iter().all(|asset| {
                    *asset.name != **name
                        && parts::base_of(name) != Some(parts::base_for(&asset.name))
                })
        });
    }
    if foreign.is_empty() {
        return Ok(());
    }
    Err(Error::cannot_run(format!(
        "{folder} holds files that are not part of a release: {}",
        foreign.join(", ")
    ))
    .help("move them, or choose another --out"))
}

pub fn seal(
    release: &Release,
    jobs: &[JobResult],
    folder: &Utf8Path,
    key: Option<&Key>,
) -> Result<Manifest> {
    let (manifest, failures) = write(release, jobs, None, folder, key)?;
    failures.is_empty().then_some(manifest).ok_or_else(|| {
        Error::fault(format!(
            "{} {} failed its checks\n{}",
            release.recipe,
            release.tag,
            failures.join("\n")
        ))
        .help(format!(
            "{folder} has the assets and report.html, but no manifest, so it cannot be published"
        ))
    })
}

/// Leaves the report of a job that failed before it had assets, and gives its error back.
pub fn report_failure(
    release: &Release,
    finished: &[JobResult],
    error: Error,
    folder: &Utf8Path,
) -> Error {
    match write(release, finished, Some(error.cause()), folder, None) {
        Ok(_) => ui::step("Reported", format!("the failure in {}", folder.join(manifest::REPORT))),
        Err(other) => ui::warn(format!("the failure has no report: {other}")),
    }
    error
}

/// Also returns every failure. With any, the folder gets a report but no manifest.
fn write(
    release: &Release,
    jobs: &[JobResult],
    job_failure: Option<&str>,
    folder: &Utf8Path,
    key: Option<&Key>,
) -> Result<(Manifest, Vec<String>)> {
    check_replaceable(folder)?;
    let mut manifest = describe(release, jobs)?;
    let qualification = qualification::of(release, jobs, &manifest, job_failure, folder);
    let failures = Vec::from_iter(qualification.all_failures());
    files::replace(folder, |new| {
        files::write(&new.join(Qualification::FILE), json::text(&qualification))?;
        for job in jobs {
            for name in job.assets.iter().flat_map(manifest::Asset::files).map(|file| &*file.name) {
                files::link_or_copy(&job.folder.join(name), &new.join(name))?;
            }
        }
        if !failures.is_empty() {
            let report = documents::report::write(&Facts {
                release,
                manifest: &manifest,
                qualification: &qualification,
                key: None,
            });
            return files::write(&new.join(manifest::REPORT), report.unwrap_or_default());
        }
        write_documents(release, &mut manifest, &qualification, key, new)
    })?;
    documents::summary::append(&Facts {
        release,
        manifest: &manifest,
        qualification: &qualification,
        key,
    });
    Ok((manifest, failures))
}

/// Adds runs on hardware to a sound release, and seals it again. The assets stay as they are.
pub fn record(
    folder: &Utf8Path,
    mut manifest: Manifest,
    runs: Vec<GpuRun>,
    key: Option<&Key>,
) -> Result<()> {
    let (release, mut qualification) = (Release::of(&manifest)?, Qualification::read(folder)?);
    evidence::add(&mut qualification, &manifest.assets, runs);
    files::replace(folder, |new| {
        files::write(&new.join(Qualification::FILE), json::text(&qualification))?;
        // The provenance, for one, names the machine that built the assets, and not this one.
        let rewritten = [Qualification::FILE, manifest::REPORT, manifest::NOTES];
        for file in manifest.files().filter(|file| !rewritten.contains(&&*file.name)) {
            files::link_or_copy(&folder.join(&*file.name), &new.join(&*file.name))?;
        }
        manifest.reports.clear();
        write_documents(&release, &mut manifest, &qualification, key, new)
    })
}

/// For a folder that an earlier run sealed.
pub fn summarise(
    release: &Release,
    manifest: &Manifest,
    folder: &Utf8Path,
    key: Option<&Key>,
) -> Result<()> {
    documents::summary::append(&Facts {
        release,
        manifest,
        qualification: &Qualification::read(folder)?,
        key,
    });
    Ok(())
}

/// The manifest, but for its reports.
fn describe(release: &Release, jobs: &[JobResult]) -> Result<Manifest> {
    let source = &release.source;
    let mut gpus = BTreeMap::<_, Vec<_>>::new();
    for asset in jobs.iter().flat_map(|job| &job.assets) {
        asset
            .gpus()
            .for_each(|gpu| gpus.entry(gpu.to_owned()).or_default().push(asset.file.name.clone()));
    }
    Ok(Manifest {
        gpus,
        schema: manifest::SCHEMA,
        recipe: release.recipe.clone(),
        tag: release.tag.clone(),
        channel: release.channel.clone(),
        partial: release.partial,
        missing: release.missing.iter().map(|asset| asset.name.clone()).collect(),
        source: manifest::Source {
            project: release.project.name.clone(),
            tag: source.tag.clone(),
            commit: source.commit,
            revision: source.revision,
            origin: match release
                .jobs
                .first()
                .filter(|job| !job.builds_source())
                .and_then(|job| job.python.as_ref())
            {
                Some(python) => format!("its makers' wheel, as {} locks it", python.lock),
                None => source.from.to_string(),
            },
            local: source.from.is_local(),
            patches: source.patches.clone(),
            known_defects: release.known_defects.clone(),
        },
        assets: jobs.iter().flat_map(|job| job.assets.clone()).collect(),
        reports: Vec::new(),
        tools: jobs.iter().map(|job| (job.id.clone(), job.tools.clone())).collect(),
        components: jobs.iter().map(|job| (job.id.clone(), job.components.clone())).collect(),
        plan: serde_json::to_value(release).map_err(Error::cannot_run)?,
    })
}

/// Ends with SHA256SUMS and its signature. A document that is in the folder already is kept.
fn write_documents(
    release: &Release,
    manifest: &mut Manifest,
    qualification: &Qualification,
    key: Option<&Key>,
    folder: &Utf8Path,
) -> Result<()> {
    let describe = |name: &str| manifest::File::new(name, Written::of_file(&folder.join(name))?);
    manifest.reports.push(describe(Qualification::FILE)?);
    for (name, write) in documents::ALL {
        let path = folder.join(name);
        if !path.exists()
            && let Some(text) = write(&Facts { release, manifest, qualification, key })
        {
            files::write(&path, text)?;
        }
        if path.exists() {
            manifest.reports.push(describe(name)?);
        }
    }
    files::write(&folder.join(manifest::FILE), json::text(&manifest))?;
    let itself = describe(manifest::FILE)?;
    sums::write(
        folder,
        &manifest
            .files()
            .chain([&itself])
            .map(|file| (file.name.to_string(), file.sha256))
            .collect(),
    )?;
    key.map(|key| key.sign_file(&folder.join(sums::FILE))).transpose().map(drop)
}
