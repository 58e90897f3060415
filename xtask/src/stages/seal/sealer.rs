//! Writes a release folder atomically. The folder has a manifest only if every check passed.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;

use super::documents::{self, Document, Facts};
use super::merge::Merged;
use super::{JobResult, earlier, failure_beside, names_in, qualification};
use crate::formats::archive::{Written, parts, sums};
use crate::formats::manifest::{self, Asset, GpuRun, Manifest, Qualification, signatures};
use crate::formats::plan::Release;
use crate::sys::files::{self, LockedFolder};
use crate::sys::openpgp::Keys;
use crate::sys::{Error, Result, Scratch, cannot_run, fault, json, redact, ui};

pub struct Sealer<'a> {
    /// The keys that sign SHA256SUMS.
    pub keys: &'a Keys,
    /// Documents for particular consumers, which are written after the standard ones.
    pub extra_documents: &'a [Document],
}

impl Sealer<'_> {
    /// Fails if sealing `release` into `folder` would destroy a user's file, a signature or another
    /// job.
    pub fn check_replaceable(&self, release: &Release, folder: &Utf8Path) -> Result<()> {
        self.require_only_release_files(folder)?;
        earlier::require_keys_if_signed(folder, self.keys)?;
        earlier::other_jobs(release, folder).map(drop)
    }

    fn require_only_release_files(&self, folder: &Utf8Path) -> Result<()> {
        if !folder.exists() {
            return Ok(());
        }
        let mut foreign = names_in(folder)?;
        if let Ok(earlier) = Qualification::read(folder) {
            let own = [manifest::FILE, Qualification::FILE, sums::FILE, signatures::KEYS];
            let own: Vec<_> = self.documents().map(|document| document.name).chain(own).collect();
            let assets = Manifest::read(folder).map(|manifest| manifest.assets).unwrap_or_default();
            let companions = || assets.iter().flat_map(Asset::companions);
            let is_release_file = |name: &str| {
                own.contains(&name)
                    || companions().any(|file| file.name == name)
                    || earlier.test_archives.iter().any(|archive| archive == name)
                    || signatures::is_signature(name)
                    || earlier.assets.iter().any(|asset| {
                        asset.name == name
                            || parts::base_of(name) == Some(parts::base_for(&asset.name))
                    })
            };
            foreign.retain(|name| !is_release_file(name));
        }
        if foreign.is_empty() {
            return Ok(());
        }
        Err(cannot_run!(
            "{folder} holds files that are not part of a release: {}",
            foreign.join(", ")
        )
        .help("move them, or choose another --out"))
    }

    pub fn seal(
        &self,
        release: &Release,
        jobs: &[JobResult],
        folder: &Utf8Path,
    ) -> Result<Manifest> {
        let release = &release.published();
        let (real_path, _lock) = lock(folder)?;
        self.check_replaceable(release, folder)?;
        let Merged { release: whole, jobs: all } = earlier::with_other_jobs(release, jobs, folder)?;
        let mut manifest = describe(&whole, &all)?;
        let qualification = qualification::of(&whole, &all, &manifest, None, folder);
        let failures = qualification.all_failures().join("\n");
        if !failures.is_empty() {
            let recipe = &release.recipe;
            let tag = &release.tag;
            let failed = self.write_failure(release, jobs, None, folder)?;
            let remedy =
                "has the assets and report.html, but no manifest, so it cannot be published";
            return Err(fault!("{recipe} {tag} failed its checks\n{failures}")
                .help(format!("{failed} {remedy}")));
        }
        files::replace(&real_path, |new| {
            files::write(&new.join(Qualification::FILE), json::text(&qualification))?;
            link_files(&all, new, |asset| asset.files().chain(asset.companions()).collect())?;
            self.write_documents(&whole, &mut manifest, &qualification, new)
        })?;
        self.remove_old_failure(folder)?;
        documents::notes::append_job_summary(&self.facts(&whole, &manifest, &qualification));
        Ok(manifest)
    }

    /// Writes a report for a job that failed before it had assets, and returns the job's error.
    pub fn report_failure(
        &self,
        release: &Release,
        finished: &[JobResult],
        error: Error,
        folder: &Utf8Path,
    ) -> Error {
        let cause = redact::credentials(error.cause());
        let written = lock(folder).and_then(|_lock| {
            self.write_failure(&release.published(), finished, Some(&cause), folder)
        });
        match written {
            Ok(failed) => {
                ui::step("Reported", format!("the failure in {}", failed.join(manifest::REPORT)))
            }
            Err(other) => ui::warn(format!("cannot write a report of the failure: {other}")),
        }
        error
    }

    /// Writes a folder that has a report and no manifest, and returns its path. If `folder` holds a
    /// sealed release, the report goes beside it, so that a failure never destroys a good release.
    fn write_failure(
        &self,
        release: &Release,
        jobs: &[JobResult],
        job_failure: Option<&str>,
        folder: &Utf8Path,
    ) -> Result<Utf8PathBuf> {
        let is_sealed = folder.join(manifest::FILE).exists();
        let failed = if is_sealed { failure_beside(folder) } else { folder.to_owned() };
        self.require_only_release_files(&failed)?;
        let manifest = describe(release, jobs)?;
        let mut qualification = qualification::of(release, jobs, &manifest, job_failure, folder);
        let tests = manifest.assets.iter().flat_map(|asset| &asset.tests);
        qualification.test_archives = tests.map(|file| file.name.clone()).collect();
        let facts = self.facts(release, &manifest, &qualification);
        files::replace(&files::canonical(&failed)?, |new| {
            files::write(&new.join(Qualification::FILE), json::text(&qualification))?;
            link_files(jobs, new, |asset| asset.files().chain(&asset.tests).collect())?;
            files::write(
                &new.join(manifest::REPORT),
                documents::report::write(&facts).unwrap_or_default(),
            )
        })?;
        documents::notes::append_job_summary(&facts);
        Ok(failed)
    }

    fn remove_old_failure(&self, folder: &Utf8Path) -> Result<()> {
        let failed = failure_beside(folder);
        let is_failure = !failed.join(manifest::FILE).exists()
            && self.require_only_release_files(&failed).is_ok();
        if is_failure { files::remove(&failed) } else { Ok(()) }
    }

    /// Adds hardware runs to a verified release, and seals it again. `tested` is the manifest from
    /// when the runs began. The folder is updated in place, because it may be the working folder.
    pub fn record(&self, folder: &Utf8Path, tested: Manifest, runs: Vec<GpuRun>) -> Result<()> {
        let (real_path, _lock) = lock(folder)?;
        let locked = LockedFolder::open(&real_path)?;
        earlier::require_keys_if_signed(folder, self.keys)?;
        let mut manifest = Manifest::read(folder)?;
        let digest = |manifest: &Manifest, run: &GpuRun| {
            let asset = manifest.assets.iter().find(|asset| asset.file.name == run.asset);
            asset.map(|asset| asset.file.sha256)
        };
        if let Some(run) = runs.iter().find(|run| digest(&tested, run) != digest(&manifest, run)) {
            return Err(cannot_run!("{} was released again while it was tested", run.asset)
                .help("test it again; nothing was recorded"));
        }
        let release = Release::of(&manifest)?;
        let mut qualification = Qualification::read(folder)?;
        qualification::add_gpu_runs(&mut qualification, &manifest.assets, runs);

        let scratch = Scratch::new_in(&real_path)?;
        let new = &scratch.path().join("new");
        files::write(&new.join(Qualification::FILE), json::text(&qualification))?;
        // The other documents are copied. The provenance, for example, must keep naming the machine
        // that built the assets.
        let rewritten = [manifest::REPORT, manifest::NOTES];
        for name in self.documents().map(|document| document.name) {
            if !rewritten.contains(&name) && folder.join(name).exists() {
                fs_err::copy(folder.join(name), new.join(name))?;
            }
        }
        manifest.reports.clear();
        self.write_documents(&release, &mut manifest, &qualification, new)?;
        let mut obsolete = names_in(folder)?;
        obsolete.retain(|name| signatures::is_signature(name) || name == signatures::KEYS);
        locked.swap(new, &obsolete)
    }

    /// Finishes a run whose folder was sealed earlier and is still up to date.
    pub fn keep(&self, manifest: &Manifest, folder: &Utf8Path) -> Result<()> {
        self.remove_old_failure(folder)?;
        let release = Release::of(manifest)?;
        let qualification = Qualification::read(folder)?;
        documents::notes::append_job_summary(&self.facts(&release, manifest, &qualification));
        Ok(())
    }

    /// Writes the documents that the folder lacks, then the manifest, SHA256SUMS and its
    /// signatures.
    fn write_documents(
        &self,
        release: &Release,
        manifest: &mut Manifest,
        qualification: &Qualification,
        folder: &Utf8Path,
    ) -> Result<()> {
        let describe =
            |name: &str| manifest::File::new(name, Written::of_file(&folder.join(name))?);
        manifest.reports.extend(manifest.assets.iter().flat_map(Asset::companions).cloned());
        manifest.reports.push(describe(Qualification::FILE)?);
        for Document { name, write } in self.documents() {
            let path = folder.join(name);
            if !path.exists()
                && let Some(text) = write(&self.facts(release, manifest, qualification))
            {
                files::write(&path, text)?;
            }
            if path.exists() {
                manifest.reports.push(describe(name)?);
            }
        }
        if !self.keys.is_empty() {
            files::write(&folder.join(signatures::KEYS), self.keys.armors()?.concat())?;
            manifest.reports.push(describe(signatures::KEYS)?);
        }
        files::write(&folder.join(manifest::FILE), json::text(&manifest))?;
        let itself = describe(manifest::FILE)?;
        let listed =
            manifest.files().chain([&itself]).map(|file| (file.name.to_string(), file.sha256));
        sums::write(folder, &listed.collect())?;
        let listing = fs_err::read(folder.join(sums::FILE))?;
        for (key, name) in signatures::names(self.keys) {
            files::write(&folder.join(name), signatures::sign(key, &listing)?)?;
        }
        Ok(())
    }

    fn facts<'a>(
        &'a self,
        release: &'a Release,
        manifest: &'a Manifest,
        qualification: &'a Qualification,
    ) -> Facts<'a> {
        Facts { release, manifest, qualification, keys: self.keys }
    }

    fn documents(&self) -> impl Iterator<Item = &Document> {
        documents::STANDARD.iter().chain(self.extra_documents)
    }
}

/// Returns the folder's canonical path and a lock. The lock is on the parent, because sealing
/// replaces the folder itself.
fn lock(folder: &Utf8Path) -> Result<(Utf8PathBuf, LockedFolder)> {
    let real_path = files::canonical(folder)?;
    let lock = LockedFolder::open(files::parent(&real_path))?;
    if real_path.exists() {
        // Opening the folder completes the update of a `record` that was killed.
        LockedFolder::open(&real_path)?;
    }
    Ok((real_path, lock))
}

fn link_files(
    jobs: &[JobResult],
    into: &Utf8Path,
    files_of: fn(&Asset) -> Vec<&manifest::File>,
) -> Result<()> {
    for job in jobs {
        for file in job.assets.iter().flat_map(files_of) {
            files::link_or_copy(
                &job.folder.join(file.name.as_str()),
                &into.join(file.name.as_str()),
            )?;
        }
    }
    Ok(())
}

/// The manifest of a release's jobs. Its list of reports is empty, because those are written later.
pub fn describe(release: &Release, jobs: &[JobResult]) -> Result<Manifest> {
    let source = &release.source;
    let mut gpus = BTreeMap::<_, Vec<_>>::new();
    for asset in jobs.iter().flat_map(|job| &job.assets) {
        for gpu in asset.gpus() {
            gpus.entry(gpu.to_owned()).or_default().push(asset.file.name.clone());
        }
    }
    let prebuilt_job = release.jobs.first().filter(|job| !job.builds_source());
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
            origin: match prebuilt_job.and_then(|job| job.build.python.as_ref()) {
                Some(python) => format!("its makers' wheel, as {} locks it", python.lock),
                None => source.from.to_string(),
            },
            local: release.local || source.from.is_local(),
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
