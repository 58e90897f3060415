//! Which targets a recipe is built for, given what `--gpu` named.

use itertools::Itertools;

use crate::formats::recipe::{Family, Gpu};
use crate::formats::types::{Isa, Name};
use crate::stages::plan::planner::Planner;
use crate::sys::{Result, cannot_run};

/// What one archive serves.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct AmdTarget {
    pub name: Name,
    pub isas: Vec<Isa>,
    /// The family of the SDK tarball; `None` if it takes the one with every ISA.
    pub sdk_family: Option<Name>,
}

const EVERY_ISA: &str = "all";

impl Planner<'_> {
    /// The targets that serve `gpus`, or all of the recipe's if that is empty.
    pub(super) fn targets(&self, gpus: &[String]) -> Result<Vec<AmdTarget>> {
        let rocm = self.rocm_spec();
        let listed = rocm.targets.iter().map(|target| {
            self.amd(target).map_err(|error| self.places.locate("rocm.targets", error))
        });
        let listed = listed.process_results(|targets| targets.unique().collect_vec())?;
        if listed.is_empty() {
            return Err(self
                .places
                .error("rocm.targets", "it is empty")
                .help("list the families to build for"));
        }
        let asked = gpus.iter().map(|gpu| self.amd(gpu).map_err(|error| error.within(&self.name)));
        let asked = asked.process_results(|targets| targets.unique().collect_vec())?;
        let mut chosen = if asked.is_empty() { listed.clone() } else { asked };
        if self.is_optional() {
            chosen.retain(|target| {
                listed.iter().any(|each| target.isas.iter().all(|isa| each.isas.contains(isa)))
            });
        }
        if rocm.bundled || chosen.is_empty() {
            return Ok(chosen);
        }
        let isas = |targets: &[AmdTarget]| {
            targets.iter().flat_map(|target| target.isas.clone()).sorted().dedup().collect_vec()
        };
        let names = chosen.iter().map(|target| &target.name).join("+");
        let whole = isas(&chosen) == isas(&listed);
        Ok(vec![AmdTarget {
            name: name(if whole { EVERY_ISA.to_owned() } else { names }),
            isas: isas(&chosen),
            sdk_family: chosen[0].sdk_family.clone().filter(|first| {
                chosen.iter().all(|target| target.sdk_family.as_ref() == Some(first))
            }),
        }])
    }

    /// The published target that serves a GPU.
    pub(super) fn target_serving(&self, gpu: &str) -> Result<AmdTarget> {
        let (wanted, published) = (self.amd(gpu)?, self.targets(&[])?);
        let found =
            published.iter().find(|target| wanted.isas.iter().all(|isa| target.isas.contains(isa)));
        found.cloned().ok_or_else(|| {
            let served = published.iter().flat_map(|target| &target.isas).join(", ");
            cannot_run!("{} is not published for {}", self.name, wanted.name)
                .help(format!("it serves {served}; `release --gpu` builds for any other"))
        })
    }

    fn amd(&self, gpu: &str) -> Result<AmdTarget> {
        let of = |gpu: Gpu, family: &Family| AmdTarget {
            name: name(gpu.name()),
            isas: gpu.isas(),
            sdk_family: Some(family.sdk.clone()),
        };
        match self.policy.gpus.find(gpu)? {
            gpu @ (Gpu::Family(family) | Gpu::Isa(_, family)) => Ok(of(gpu, family)),
            Gpu::Board(board, _) => Err(cannot_run!("{board} has no AMD GPU")
                .help("name a family such as gfx120X, or an ISA")),
        }
    }
}

fn name(text: impl ToString) -> Name {
    text.to_string().parse().expect("made of names")
}
