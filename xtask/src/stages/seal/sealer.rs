//! Writes a release folder. It appears whole, and has a manifest only if every check passed.

use camino::Utf8Path;

use super::documents::{Document, Facts};
use super::{JobResult, describe, documents, evidence, qualification};
use crate::formats::archive::{Written, parts, sums};
use crate::formats::manifest::{self, Asset, GpuRun, Manifest, Qualification, signatures};
use crate::formats::plan::Release;
use crate::sys::openpgp::Keys;
use crate::sys::{Error, Result, cannot_run, fault, files, json, redact, ui};

pub struct Sealer<'a> {
    /// Each signs SHA256SUMS.
    pub keys: &'a Keys,
    /// Documents for particular consumers, which are written after the standard ones.
    pub extra_documents: &'a [Document],
}

impl Sealer<'_> {
    /// Refuses a folder with files that no release put there, since replacing it would lose them.
    pub fn check_replaceable(&self, folder: &Utf8Path) -> Result<()> {
        if !folder.exists() {
            return Ok(());
        }
        let mut foreign = files::list(folder)?;
        if let Ok(earlier) = Qualification::read(folder) {
            let own = [manifest::FILE, Qualification::FILE, sums::FILE, signatures::KEYS];
            let own = Vec::from_iter(self.documents().map(|document| document.name).chain(own));
            let assets = Manifest::read(folder).map(|manifest| manifest.assets).unwrap_or_default();
            foreign.retain(|name| {
                !own.contains(&name.as_str())
                    && assets.iter().flat_map(Asset::companions).all(|file| *file.name != **name)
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
        let (manifest, failures) = self.write(release, jobs, None, folder)?;
        if failures.is_empty() {
            return Ok(manifest);
        }
        let (Release { recipe, tag, .. }, failures) = (release, failures.join("\n"));
        let remedy = "has the assets and report.html, but no manifest, so it cannot be published";
        Err(fault!("{recipe} {tag} failed its checks\n{failures}")
            .help(format!("{folder} {remedy}")))
    }

    /// Leaves the report of a job that failed before it had assets, and gives its error back.
    pub fn report_failure(
        &self,
        release: &Release,
        finished: &[JobResult],
        error: Error,
        folder: &Utf8Path,
    ) -> Error {
        match self.write(release, finished, Some(error.cause()), folder) {
            Ok(_) => {
                ui::step("Reported", format!("the failure in {}", folder.join(manifest::REPORT)))
            }
            Err(other) => ui::warn(format!("the failure has no report: {other}")),
        }
        error
    }

    /// Returns the manifest and every failure. With any failure, the folder gets a report but no
    /// manifest.
    fn write(
        &self,
        release: &Release,
        jobs: &[JobResult],
        job_failure: Option<&str>,
        folder: &Utf8Path,
    ) -> Result<(Manifest, Vec<String>)> {
        self.check_replaceable(folder)?;
        let release = &release.published();
        let job_failure = job_failure.map(redact::credentials);
        let job_failure = job_failure.as_deref();
        let mut manifest = describe::manifest(release, jobs)?;
        let qualification = qualification::of(release, jobs, &manifest, job_failure, folder);
        let failures = Vec::from_iter(qualification.all_failures());
        files::replace(folder, |new| {
            files::write(&new.join(Qualification::FILE), json::text(&qualification))?;
            for job in jobs {
                let companions =
                    job.assets.iter().flat_map(Asset::companions).filter(|_| failures.is_empty());
                for name in job
                    .assets
                    .iter()
                    .flat_map(Asset::files)
                    .chain(companions)
                    .map(|file| &*file.name)
                {
                    files::link_or_copy(&job.folder.join(name), &new.join(name))?;
                }
            }
            if !failures.is_empty() {
                let report =
                    documents::report::write(&self.facts(release, &manifest, &qualification));
                return files::write(&new.join(manifest::REPORT), report.unwrap_or_default());
            }
            self.write_documents(release, &mut manifest, &qualification, new)
        })?;
        documents::summary::append(&self.facts(release, &manifest, &qualification));
        Ok((manifest, failures))
    }

    /// Adds runs on hardware to a sound release, and seals it again. The assets stay as they are.
    pub fn record(
        &self,
        folder: &Utf8Path,
        mut manifest: Manifest,
        runs: Vec<GpuRun>,
    ) -> Result<()> {
        let (release, mut qualification) = (Release::of(&manifest)?, Qualification::read(folder)?);
        evidence::add(&mut qualification, &manifest.assets, runs);
        files::replace(folder, |new| {
            files::write(&new.join(Qualification::FILE), json::text(&qualification))?;
            // The provenance, for one, names the machine that built the assets, and not this one.
            let rewritten =
                [Qualification::FILE, manifest::REPORT, manifest::NOTES, signatures::KEYS];
            for file in manifest.files().filter(|file| !rewritten.contains(&&*file.name)) {
                files::link_or_copy(&folder.join(&*file.name), &new.join(&*file.name))?;
            }
            manifest.reports.clear();
            self.write_documents(&release, &mut manifest, &qualification, new)
        })
    }

    /// Writes the job summary for a folder that an earlier run sealed.
    pub fn summarise(
        &self,
        release: &Release,
        manifest: &Manifest,
        folder: &Utf8Path,
    ) -> Result<()> {
        let release = &release.published();
        documents::summary::append(&self.facts(release, manifest, &Qualification::read(folder)?));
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
        if self.keys.len() > 1 {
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
