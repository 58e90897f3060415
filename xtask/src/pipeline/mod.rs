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
use crate::openpgp::Key;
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
    pub key: Option<&'a Key>,
    pub rocm_path: Option<&'a Utf8Path>,
    /// How many compilers run at once.
    pub parallel: usize,
}

impl Pipeline<'_> {
    pub fn release(&self, release: &Release, folder: &Utf8Path) -> Result<Manifest> {
        // All that can fail in seconds does so before the first long build. The slots stay locked
        // until their assets are in the folder.
        let mut prepared = Vec::new();
        for job in &release.jobs {
            let toolchain = Toolchain::prepare(job, self.rocm_path, self.policy, self.cache)?;
            let slot = Slot::lock(self.cache, release, job, &toolchain, self.policy)?;
            let earlier = slot.earlier_result();
            if let Some(sdk) = toolchain.sdk.as_ref().filter(|_| earlier.is_none()) {
                ui::step(
                    "Probing",
                    format!("ROCm {} (LLVM {}) for {}", sdk.version, sdk.llvm_major, job.target),
                );
                sdk.probe(&job.isas, self.policy, self.cache.root())?;
            }
            prepared.push((job, toolchain, slot, earlier));
        }

        let (mut source, mut results) = (None, Vec::new());
        for (job, toolchain, slot, earlier) in &mut prepared {
            if let Some(result) = earlier.take() {
                ui::step("Fresh", format!("{} {}", job.id, release.tag));
                results.push(result);
                continue;
            }
            if source.is_none() && job.builds_source() {
                source = Some(source::fetch(release, self.recipes, self.cache)?);
            }
            results.push(slot.fill(|out| self.job(release, job, source.as_ref(), toolchain, out))?);
        }
        release::seal(release, &results, folder, self.key)
    }

    fn job(
        &self,
        release: &Release,
        job: &Job,
        source: Option<&Source>,
        toolchain: &Toolchain,
        out: &Utf8Path,
    ) -> Result<JobResult> {
        needs::require_disk(job, self.cache)?;
        let staging = Scratch::beside(out)?;
        let mut around = Surroundings::prepare(job, toolchain.sdk.as_ref(), self.cache)?;
        let Self { recipes, cache, parallel, .. } = *self;
        let built = build::build(&build::Inputs {
            release,
            job,
            source,
            recipes,
            toolchain,
            cache,
            parallel,
        })?;
        let bundle = bundle::assemble(job, &built, toolchain, self.policy, staging.path())?;
        let assets = package::write(release, job, &bundle, self.policy, out)?;
        around.source = Some(built.source.clone());
        let judge = qualify::Judge {
            job,
            needs: &bundle.host_needs,
            policy: self.policy,
            around: &around,
            scratch: staging.path(),
        };
        let reports =
            assets.iter().map(|asset| judge.qualify(asset, out)).collect::<Result<_>>()?;

        let mut tools = toolchain.all_versions();
        tools.insert("crossdock".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
        let components = bundle.components;
        Ok(JobResult {
            id: job.id.clone(),
            folder: out.to_owned(),
            assets,
            reports,
            tools,
            components,
        })
    }
}
