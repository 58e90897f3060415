//! From a planned release to a sealed folder.

mod finished;
pub mod needs;
mod qualify;

use camino::Utf8Path;

use self::finished::Slot;
use crate::cache::Cache;
use crate::error::Result;
use crate::files::Scratch;
use crate::manifest::Manifest;
use crate::plan::{Job, Release};
use crate::recipe::{Folder, Policy};
use crate::release::{self, JobResult};
use crate::smoke::Surroundings;
use crate::source::{self, Source};
use crate::toolchain::Toolchain;
use crate::{build, bundle, package, ui};

pub struct Pipeline<'a> {
    pub recipes: &'a Folder,
    pub policy: &'a Policy,
    pub cache: &'a Cache,
    /// How many compilers run at once.
    pub parallel: usize,
}

impl Pipeline<'_> {
    pub fn release(&self, release: &Release, folder: &Utf8Path) -> Result<Manifest> {
        let source = source::fetch(release, self.recipes, self.cache)?;
        // The slots stay locked until their assets are in the folder.
        let (mut slots, mut results) = (Vec::new(), Vec::new());
        for job in &release.jobs {
            let toolchain = Toolchain::prepare(job, self.cache)?;
            let slot = Slot::lock(self.cache, release, job, &toolchain, self.policy)?;
            results.push(match slot.earlier_result() {
                Some(result) => {
                    ui::step("Fresh", format!("{} {}", job.id, release.tag));
                    result
                }
                None => slot.fill(|out| self.job(release, job, &source, &toolchain, out))?,
            });
            slots.push(slot);
        }
        release::seal(release, &results, folder)
    }

    fn job(
        &self,
        release: &Release,
        job: &Job,
        source: &Source,
        toolchain: &Toolchain,
        out: &Utf8Path,
    ) -> Result<JobResult> {
        needs::require_disk(job, self.cache)?;
        let staging = Scratch::beside(out)?;
        let built = build::build(release, job, source, toolchain, self.cache, self.parallel)?;
        let bundle = bundle::assemble(job, &built, toolchain, self.policy, staging.path())?;
        let assets = package::write(release, job, &bundle, self.policy, out)?;
        let around = Surroundings {
            sysroot: toolchain.sysroot.as_deref(),
            source: Some(&built.source),
            scratch: staging.path(),
        };
        let reports = assets
            .iter()
            .map(|asset| qualify::qualify(job, asset, out, self.policy, &around))
            .collect::<Result<_>>()?;

        let mut tools = toolchain.versions.clone();
        tools.insert("crossdock".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
        Ok(JobResult { id: job.id.clone(), folder: out.to_owned(), assets, reports, tools })
    }
}
