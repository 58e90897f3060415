//! Writes a release folder. It appears whole, and has a manifest only if every check passed.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;

use super::documents::{self, Facts};
use super::{JobResult, evidence};
use crate::archive::{Written, parts, sums};
use crate::error::{Error, Result};
use crate::manifest::{self, AssetReport, GpuRun, Manifest, Qualification, Status};
use crate::openpgp::Key;
use crate::plan::Release;
use crate::{files, json};

const NO_WINDOWS: &str = "The Windows programs ran under Wine, and not on Windows itself.";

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
    check_replaceable(folder)?;
    let reports: Vec<AssetReport> = jobs.iter().flat_map(|job| job.reports.clone()).collect();
    let failures: Vec<String> = reports.iter().flat_map(AssetReport::failures).collect();
    let stubs = release.jobs.iter().flat_map(|job| &job.smoke.stubs);
    let stubbed: BTreeSet<String> =
        stubs.map(|stub| format!("{} was a stub that reports no device.", stub.library)).collect();
    let stand_ins = jobs.iter().flat_map(|job| &job.components).filter(|each| each.stand_in);
    let stand_ins =
        stand_ins.map(|each| format!("{} is a stand-in, so this cannot be published.", each.name));
    let under_wine = release.jobs.iter().any(|job| job.os != job.host());
    let mut gpu_runs = Vec::from_iter(jobs.iter().flat_map(|job| job.gpu_runs.clone()));
    gpu_runs.extend(evidence::recorded(folder, &reports));
    let mut qualification = Qualification {
        schema: manifest::SCHEMA,
        recipe: release.recipe.clone(),
        tag: release.tag.clone(),
        status: if failures.is_empty() { Status::Passed } else { Status::Failed },
        gpu_tested: false,
        gpu_runs: Vec::new(),
        not_tested: stubbed
            .into_iter()
            .chain(stand_ins)
            .chain(under_wine.then(|| NO_WINDOWS.to_owned()))
            .collect(),
        known_defects: release.known_defects.clone(),
        assets: reports,
    };
    let mut manifest = describe(release, jobs)?;
    evidence::add(&mut qualification, &manifest.assets, gpu_runs);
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
            });
            return files::write(&new.join(manifest::REPORT), report.unwrap_or_default());
        }
        write_documents(release, &mut manifest, &qualification, new)?;
        key.map(|key| key.sign_file(&new.join(sums::FILE))).transpose().map(drop)
    })?;
    documents::summary::append(&Facts {
        release,
        manifest: &manifest,
        qualification: &qualification,
    });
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
        write_documents(&release, &mut manifest, &qualification, new)?;
        key.map(|key| key.sign_file(&new.join(sums::FILE))).transpose().map(drop)
    })
}

/// For a folder that an earlier run sealed.
pub fn summarise(release: &Release, manifest: &Manifest, folder: &Utf8Path) -> Result<()> {
    documents::summary::append(&Facts {
        release,
        manifest,
        qualification: &Qualification::read(folder)?,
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

/// A document that is in the folder already is kept.
fn write_documents(
    release: &Release,
    manifest: &mut Manifest,
    qualification: &Qualification,
    folder: &Utf8Path,
) -> Result<()> {
    let describe = |name: &str| manifest::File::new(name, Written::of_file(&folder.join(name))?);
    manifest.reports.push(describe(Qualification::FILE)?);
    for (name, write) in documents::ALL {
        let path = folder.join(name);
        if !path.exists()
            && let Some(text) = write(&Facts { release, manifest, qualification })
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
    )
}
