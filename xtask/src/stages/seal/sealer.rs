//! Writes a release folder. It appears whole, and has a manifest only if every check passed.

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;

use super::documents::{Document, Facts};
use super::find::failure_beside;
use super::merge::Merged;
use super::{JobResult, describe, documents, earlier, evidence, names_in, qualification};
use crate::formats::archive::{Written, parts, sums};
use crate::formats::manifest::{self, Asset, GpuRun, Manifest, Qualification, signatures};
use crate::formats::plan::Release;
use crate::sys::files::LockedFolder;
use crate::sys::openpgp::Keys;
use crate::sys::{Error, Result, Scratch, cannot_run, fault, files, json, redact, ui};

pub struct Sealer<'a> {
    /// Each signs SHA256SUMS.
    pub keys: &'a Keys,
    /// Documents for particular consumers, which are written after the standard ones.
    pub extra_documents: &'a [Document],
}

impl Sealer<'_> {
    /// Refuses to seal `release` into a folder that would lose something by it.
    pub fn check_replaceable(&self, release: &Release, folder: &Utf8Path) -> Result<()> {
        self.require_only_ours(folder)?;
        earlier::require_keys_if_signed(folder, self.keys)?;
        earlier::other_jobs(release, folder).map(drop)
    }

    fn require_only_ours(&self, folder: &Utf8Path) -> Result<()> {
        if !folder.exists() {
            return Ok(());
        }
        let mut foreign = names_in(folder)?;
        if let Ok(earlier) = Qualification::read(folder) {
            let own = [manifest::FILE, Qualification::FILE, sums::FILE, signatures::KEYS];
            let own = Vec::from_iter(self.documents().map(|document| document.name).chain(own));
            let assets = Manifest::read(folder).map(|manifest| manifest.assets).unwrap_or_default();
            foreign.retain(|name| {
                !own.contains(&name.as_str())
                    && assets.iter().flat_map(Asset::companions).all(|file| *file.name != **name)
                    && earlier.test_archives.iter().all(|archive| **archive != **name)
                    && !signatures::is_signature(name)
                    && earlier.assets.iter().all(|asset| {
                        *asset.name != **name
                            && parts::base_of(name) != Some(parts::base_for(&asset.name))
                    })
            });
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
        let (place, _lock) = lock(folder)?;
        self.check_replaceable(release, folder)?;
        let Merged { release: whole, jobs: all } = earlier::with_other_jobs(release, jobs, folder)?;
        let mut manifest = describe::manifest(&whole, &all)?;
        let qualification = qualification::of(&whole, &all, &manifest, None, folder);
        let failures = qualification.all_failures().join("\n");
        if !failures.is_empty() {
            let (recipe, tag) = (&release.recipe, &release.tag);
            let failed = self.write_failure(release, jobs, None, folder)?;
            let remedy =
                "has the assets and report.html, but no manifest, so it cannot be published";
            return Err(fault!("{recipe} {tag} failed its checks\n{failures}")
                .help(format!("{failed} {remedy}")));
        }
        files::replace(&place, |new| {
            files::write(&new.join(Qualification::FILE), json::text(&qualification))?;
            link_files(&all, new, |asset| asset.files().chain(asset.companions()).collect())?;
            self.write_documents(&whole, &mut manifest, &qualification, new)
        })?;
        self.forget_failure(folder)?;
        documents::summary::append(&self.facts(&whole, &manifest, &qualification));
        Ok(manifest)
    }

    /// Leaves the report of a job that failed before it had assets, and gives its error back.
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
            Err(other) => ui::warn(format!("the failure has no report: {other}")),
        }
        error
    }

    /// Writes a folder with a report and no manifest, and returns it. That is beside `folder` if
    /// that has a sealed release, which a failure must not cost.
    fn write_failure(
        &self,
        release: &Release,
        jobs: &[JobResult],
        job_failure: Option<&str>,
        folder: &Utf8Path,
    ) -> Result<Utf8PathBuf> {
        let is_sealed = folder.join(manifest::FILE).exists();
        let failed = if is_sealed { failure_beside(folder) } else { folder.to_owned() };
        self.require_only_ours(&failed)?;
        let manifest = describe::manifest(release, jobs)?;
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
        documents::summary::append(&facts);
        Ok(failed)
    }

    fn forget_failure(&self, folder: &Utf8Path) -> Result<()> {
        let failed = failure_beside(folder);
        let is_failure =
            !failed.join(manifest::FILE).exists() && self.require_only_ours(&failed).is_ok();
        if is_failure { files::remove(&failed) } else { Ok(()) }
    }

    /// Adds runs on hardware to a sound release, and seals it again. `tested` is the manifest that
    /// it had when they began. The folder itself stays, since it may be someone's current one.
    pub fn record(&self, folder: &Utf8Path, tested: Manifest, runs: Vec<GpuRun>) -> Result<()> {
        let (place, _lock) = lock(folder)?;
        let locked = LockedFolder::open(&place)?;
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
        let (release, mut qualification) = (Release::of(&manifest)?, Qualification::read(folder)?);
        evidence::add(&mut qualification, &manifest.assets, runs);

        let scratch = Scratch::new_in(&place)?;
        let new = &scratch.path().join("new");
        files::write(&new.join(Qualification::FILE), json::text(&qualification))?;
        // The provenance, for one, names the machine that built the assets, and not this one.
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

    /// For a folder that an earlier run sealed, and that is still what this run would make.
    pub fn keep(&self, manifest: &Manifest, folder: &Utf8Path) -> Result<()> {
        self.forget_failure(folder)?;
        let (release, qualification) = (Release::of(manifest)?, Qualification::read(folder)?);
        documents::summary::append(&self.facts(&release, manifest, &qualification));
        Ok(())
    }

    /// Writes the documents that the folder lacks, then the manifest, SHA256SUMS and its signatures.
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
        signatures::names(self.keys).try_for_each(|(key, name)| {
            files::write(&folder.join(name), signatures::sign(key, &listing)?)
        })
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

/// Returns where the folder really is. The lock is on the folder above, since a seal replaces this one.
fn lock(folder: &Utf8Path) -> Result<(Utf8PathBuf, LockedFolder)> {
    let place = files::canonical(folder)?;
    let lock = LockedFolder::open(files::parent(&place))?;
    if place.exists() {
        // This finishes the work of a killed `record`.
        LockedFolder::open(&place)?;
    }
    Ok((place, lock))
}

fn link_files(
    jobs: &[JobResult],
    into: &Utf8Path,
    of: fn(&Asset) -> Vec<&manifest::File>,
) -> Result<()> {
    for job in jobs {
        for file in job.assets.iter().flat_map(of) {
            files::link_or_copy(&job.folder.join(&*file.name), &into.join(&*file.name))?;
        }
    }
    Ok(())
}
