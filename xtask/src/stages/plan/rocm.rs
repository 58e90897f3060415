//! Plans the jobs of a recipe that has a `[rocm]` table: one for each target and SDK.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::planner::{Planner, SdkChoice, Variant};
use crate::formats::plan::{PlannedSdk, SdkSource};
use crate::formats::recipe::{Family, Gpu, RocmSpec, SdkOrigin, SdkPin, SdkVersion};
use crate::formats::types::{Isa, Name, Os, Sha256, Size, Values, Version};
use crate::sys::{Error, Result, cannot_run};

impl Planner<'_> {
    pub fn rocm_variants(&self, gpus: &[String]) -> Result<Vec<Variant>> {
        let mut variants = Vec::new();
        for sdk in self.sdks(self.request.rocm.as_ref())? {
            if self.is_optional() && !self.has_sdk(sdk.1) {
                continue;
            }
            for target in self.targets(gpus)? {
                let choice = Some(choose_sdk(self, sdk, &target)?);
                variants
                    .push(Variant { sdk: choice, ..variant(target, Some(sdk.1.full_version())) });
            }
        }
        Ok(variants)
    }

    /// The requested version need not be pinned, since it may be that of anyone's release.
    pub fn rocm_variant_serving(&self, gpu: &str) -> Result<Variant> {
        let (target, requested) = (self.target_serving(gpu)?, &self.request.rocm);
        let version = match self.sdks(requested.as_ref()) {
            Ok(pinned) => Some(pinned[0].1.full_version()),
            Err(_) => self
                .sdks(None)
                .map(|_| requested.clone().map(|number| SdkVersion { number, nightly: None }))?,
        };
        Ok(variant(target, version))
    }

    fn rocm_spec(&self) -> &RocmSpec {
        self.recipe.rocm.as_ref().expect("only a recipe with the table gets here")
    }
}

fn variant(target: AmdTarget, rocm: Option<SdkVersion>) -> Variant {
    let values = rocm.as_ref().map_or_else(Values::default, |version| {
        Values::default().with("rocm", version.number.major_minor()).with("rocm-full", version)
    });
    let rocm = rocm.map(|version| version.number);
    Variant { target: target.name, isas: target.isas, values, rocm, sdk: None }
}

fn choose_sdk(
    planner: &Planner,
    sdk @ (_, pin): PinnedSdk,
    target: &AmdTarget,
) -> Result<SdkChoice> {
    let spec = planner.rocm_spec();
    let family = target.isas.first().and_then(|isa| planner.policy.gpus.family_of(isa));
    let one_isa =
        AmdTarget { sdk_family: family.map(|family| family.sdk.clone()), ..target.clone() };
    Ok(SdkChoice {
        planned: planner.planned_sdk(sdk, target)?,
        for_one_isa: planner.planned_sdk(sdk, &one_isa)?,
        id_suffix: if spec.bundled {
            String::new()
        } else {
            format!("-rocm{}", pin.version.major_minor())
        },
        glibc: pin.glibc.clone(),
        runtime: pin.runtime.clone(),
        device_targets: spec.device_targets.clone(),
        python_values: match planner.recipe.python {
            Some(_) => wheel_values(planner, sdk, target)?,
            None => Values::default(),
        },
    })
}

/// Where this ROCm line keeps the target's wheels, and the extra of each of its ISAs.
fn wheel_values(planner: &Planner, (name, pin): PinnedSdk, target: &AmdTarget) -> Result<Values> {
    let at_pin = |cause| planner.pins.places.error(&format!("sdks.{name}.version"), cause);
    let line = planner.policy.rocm.line(&pin.full_version()).map_err(at_pin)?;
    let family = Values::default().with("family", target.sdk_family.as_deref().unwrap_or_default());
    let extras =
        target.isas.iter().filter(|_| line.device_extras).map(|isa| format!("device-{isa}"));
    Ok(Values::default()
        .with("wheels", line.wheels.fill::<String>(&family).map_err(at_pin)?)
        .with("device-extras", extras.into_iter().join(",")))
}

// Plans which ROCm a job is built with.

pub type PinnedSdk<'a> = (&'a Name, &'a SdkPin);

impl<'a> Planner<'a> {
    /// The pinned SDKs that the recipe builds with, newest first. There is at least one.
    fn sdks(&self, only: Option<&Version>) -> Result<Vec<PinnedSdk<'a>>> {
        let rocm = self.rocm_spec();
        let mut sdks: Vec<PinnedSdk> =
            self.pins.sdks.iter().filter(|(name, _)| rocm.sdks.matches(name)).collect();
        if sdks.is_empty() {
            let what = format!("SDK of the pin set `{}`", self.pins.name);
            let unknown = Error::unknown(&what, rocm.sdks.as_str(), self.pins.sdks.keys());
            return Err(self.places.locate("rocm.sdks", unknown));
        }
        sdks.sort_by(|a, b| b.1.version.cmp(&a.1.version));
        if let Some(only) = only {
            let pinned: Vec<String> = sdks.iter().map(|(_, pin)| pin.version.to_string()).collect();
            sdks.retain(|(_, pin)| pin.version.starts_with(only));
            if sdks.is_empty() {
                return Err(
                    Error::unknown("ROCm version", &only.to_string(), pinned).within(&self.name)
                );
            }
        }
        Ok(sdks)
    }

    /// Whether an installed SDK, which no digest covers, stands in for one that the pins name.
    pub fn replaces_pinned_sdk(&self) -> bool {
        let Some(rocm) = &self.recipe.rocm else { return false };
        let mut used = self.pins.sdks.iter().filter(|(name, _)| rocm.sdks.matches(name));
        self.request.uses_installed_rocm
            && used.any(|(_, pin)| !matches!(pin.from, SdkOrigin::Installed))
    }

    /// Debian has no ROCm for Windows.
    fn has_sdk(&self, pin: &SdkPin) -> bool {
        self.os == Os::Linux || !matches!(pin.from, SdkOrigin::Debian(_))
    }

    fn planned_sdk(&self, (name, pin): PinnedSdk, target: &AmdTarget) -> Result<PlannedSdk> {
        let (from, disk) = match &pin.from {
            _ if self.request.uses_installed_rocm => (SdkSource::Installed, None),
            SdkOrigin::Installed => (SdkSource::Installed, None),
            SdkOrigin::Debian(_) if !self.has_sdk(pin) => {
                let (pins, os) = (&self.pins.name, self.os);
                return Err(cannot_run!("the pin set `{pins}` has no ROCm for {os}")
                    .help("choose another with --pins, or name an SDK with --rocm-path"));
            }
            SdkOrigin::Debian(root) => (SdkSource::Debian(root.clone()), pin.disk),
            SdkOrigin::Therock(digests) => {
                let (tarball, disk) =
                    self.tarball(&pin.full_version(), digests, target).map_err(|cause| {
                        self.pins.places.error(&format!("sdks.{name}.version"), cause)
                    })?;
                (tarball, pin.disk.or(disk))
            }
        };
        let written = self.rocm_spec();
        let ships_libraries = written.bundled || !written.always_bundled.is_empty();
        Ok(PlannedSdk {
            pin: name.clone(),
            version: pin.version.clone(),
            bundled: written.bundled,
            from,
            disk,
            // The libraries that are named there, and mmdebstrap, are Linux's.
            licenses_from: pin
                .licenses_from
                .clone()
                .filter(|_| ships_libraries && self.os == Os::Linux),
            programs: written.programs.clone(),
            always_bundled: written.always_bundled.clone(),
        })
    }

    /// The smallest tarball that serves the target, and the room that it takes.
    fn tarball(
        &self,
        version: &SdkVersion,
        digests: &BTreeMap<Name, Sha256>,
        target: &AmdTarget,
    ) -> Result<(SdkSource, Option<Size>), String> {
        let line = self.policy.rocm.line(version)?;
        let key = |family: &Name| format!("{}-{family}", self.os).parse::<Name>();
        let is_resolved = |family: &Name| key(family).is_ok_and(|key| digests.contains_key(&key));
        let own = target.sdk_family.as_ref().map(|family| (family, line.disk));
        let whole = line.all_isas.as_ref().map(|family| (family, line.all_isas_disk));
        // For a thin archive either will do, and a pin may have the digest of only the larger.
        let is_thin = !self.rocm_spec().bundled;
        let mut choices = own.into_iter().chain(whole.filter(|_| is_thin));
        let (family, disk) = choices
            .clone()
            .find(|(family, _)| is_resolved(family))
            .or_else(|| choices.next())
            .ok_or_else(|| format!("ROCm {version} has no tarball with every ISA"))?;
        let values =
            Values::default().with("os", self.os).with("family", family).with("version", version);
        let (url, key) = (line.tarball.fill(&values)?, key(family)?);
        Ok((SdkSource::Therock { url, sha256: digests.get(&key).copied(), key }, disk))
    }
}

// Which targets a recipe is built for, given what `--gpu` named.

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
    fn targets(&self, gpus: &[String]) -> Result<Vec<AmdTarget>> {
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
    fn target_serving(&self, gpu: &str) -> Result<AmdTarget> {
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
