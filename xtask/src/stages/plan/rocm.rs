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
        for (name, pin) in self.sdks(self.request.rocm.as_ref())? {
            if self.is_optional() && !self.has_sdk(pin) {
                continue;
            }
            for target in self.targets(gpus, Some(&pin.version))? {
                let sdk = Some(choose_sdk(self, (name, pin), &target)?);
                variants.push(Variant { sdk, ..variant(target, Some(pin.full_version())) });
            }
        }
        if variants.is_empty() && !self.is_optional() {
            return Err(cannot_run!("{}: the chosen ROCm is too old for these GPUs", self.name)
                .help("choose another with --rocm or --pins; policy/gpus.toml has `since-rocm`"));
        }
        Ok(variants)
    }

    /// The requested version need not be pinned, because someone else may have published the
    /// release.
    pub fn rocm_variant_serving(&self, gpu: &str) -> Result<Variant> {
        let requested = self.request.rocm.as_ref();
        let version = if let Ok(pinned) = self.sdks(requested) {
            let (_, newest) = pinned[0];
            Some(newest.full_version())
        } else {
            // A recipe that matches no pinned SDK at all is still an error.
            self.sdks(None)?;
            requested.map(|number| SdkVersion { number: number.clone(), nightly: None })
        };
        let target = self.target_serving(gpu, version.as_ref().map(|version| &version.number))?;
        Ok(variant(target, version))
    }

    fn rocm_spec(&self) -> &RocmSpec {
        self.recipe.rocm.as_ref().expect("only a recipe with the table gets here")
    }
}

/// A variant whose SDK is not planned yet.
fn variant(target: AmdTarget, rocm: Option<SdkVersion>) -> Variant {
    let values = rocm.as_ref().map_or_else(Values::default, |version| {
        Values::default().with("rocm", version.number.major_minor()).with("rocm-full", version)
    });
    let rocm = rocm.map(|version| version.number);
    Variant { target: target.name, isas: target.isas, values, rocm, sdk: None }
}

fn choose_sdk(planner: &Planner, sdk: PinnedSdk, target: &AmdTarget) -> Result<SdkChoice> {
    let (_, pin) = sdk;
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

/// The placeholders for a Python bundle: the index of the target's wheels, and the extra for each
/// ISA.
fn wheel_values(planner: &Planner, (name, pin): PinnedSdk, target: &AmdTarget) -> Result<Values> {
    let at_pin = |cause| planner.pins.locations.error(&format!("sdks.{name}.version"), cause);
    let line = planner.policy.rocm.line(&pin.full_version()).map_err(at_pin)?;
    let family = Values::default().with("family", target.sdk_family.as_deref().unwrap_or_default());
    let extras = if line.device_extras {
        target.isas.iter().map(|isa| format!("device-{isa}")).join(",")
    } else {
        String::new()
    };
    Ok(Values::default()
        .with("wheels", line.wheels.fill::<String>(&family).map_err(at_pin)?)
        .with("device-extras", extras))
}

/// An SDK pin with its name.
type PinnedSdk<'a> = (&'a Name, &'a SdkPin);

impl<'a> Planner<'a> {
    /// The pinned SDKs that the recipe builds with, newest first. There is at least one.
    fn sdks(&self, only: Option<&Version>) -> Result<Vec<PinnedSdk<'a>>> {
        let rocm = self.rocm_spec();
        let mut sdks: Vec<PinnedSdk> =
            self.pins.sdks.iter().filter(|(name, _)| rocm.sdks.matches(name)).collect();
        if sdks.is_empty() {
            let what = format!("SDK of the pin set `{}`", self.pins.name);
            let unknown = Error::unknown(&what, rocm.sdks.as_str(), self.pins.sdks.keys());
            return Err(self.locations.locate("rocm.sdks", unknown));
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

    /// Whether an installed SDK, which has no digest, replaces a pinned download.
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
                return Err(cannot_run!(
                    "the pin set `{}` has no ROCm for {}",
                    self.pins.name,
                    self.os
                )
                .help("choose another with --pins, or name an SDK with --rocm-path"));
            }
            SdkOrigin::Debian(root) => (SdkSource::Debian(root.clone()), pin.disk),
            SdkOrigin::Therock(digests) => {
                let (tarball, disk) =
                    self.tarball(&pin.full_version(), digests, target).map_err(|cause| {
                        self.pins.locations.error(&format!("sdks.{name}.version"), cause)
                    })?;
                (tarball, pin.disk.or(disk))
            }
        };
        let written = self.rocm_spec();
        let ships_libraries = written.bundled || !written.always_bundled.is_empty();
        // `licenses_from` names Debian packages, so it applies only to Linux.
        let licenses_from =
            if ships_libraries && self.os == Os::Linux { pin.licenses_from.clone() } else { None };
        Ok(PlannedSdk {
            pin: name.clone(),
            version: pin.version.clone(),
            bundled: written.bundled,
            from,
            disk,
            licenses_from,
            programs: written.programs.clone(),
            always_bundled: written.always_bundled.clone(),
        })
    }

    /// The smallest tarball that supports the target, and the disk space that it needs.
    fn tarball(
        &self,
        version: &SdkVersion,
        digests: &BTreeMap<Name, Sha256>,
        target: &AmdTarget,
    ) -> Result<(SdkSource, Option<Size>), String> {
        let line = self.policy.rocm.line(version)?;
        let key = |family: &Name| format!("{}-{family}", self.os).parse::<Name>();
        let is_resolved = |family: &Name| key(family).is_ok_and(|key| digests.contains_key(&key));
        let mut choices = Vec::new();
        if let Some(family) = &target.sdk_family {
            choices.push((family, line.disk));
        }
        // A thin archive can use either tarball, and the pin may have a digest only for the larger.
        if !self.rocm_spec().bundled
            && let Some(family) = &line.all_isas
        {
            choices.push((family, line.all_isas_disk));
        }
        let resolved = choices.iter().find(|(family, _)| is_resolved(family));
        let &(family, disk) = resolved
            .or(choices.first())
            .ok_or_else(|| format!("ROCm {version} has no tarball with every ISA"))?;
        let values =
            Values::default().with("os", self.os).with("family", family).with("version", version);
        let url = line.tarball.fill(&values)?;
        let key = key(family)?;
        Ok((SdkSource::Therock { url, sha256: digests.get(&key).copied(), key }, disk))
    }
}

/// The GPUs that one archive supports.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct AmdTarget {
    name: Name,
    isas: Vec<Isa>,
    /// The family of the SDK tarball, or `None` if the target needs the tarball with every ISA.
    sdk_family: Option<Name>,
}

const EVERY_ISA: &str = "all";

impl Planner<'_> {
    /// The targets for `gpus`, or all of the recipe's targets if `gpus` is empty. A recipe that
    /// does not bundle ROCm gets one combined target. The recipe's targets that are newer than the
    /// ROCm `version` are left out.
    fn targets(&self, gpus: &[String], version: Option<&Version>) -> Result<Vec<AmdTarget>> {
        let rocm = self.rocm_spec();
        let listed = rocm.targets.iter().map(|target| {
            self.amd_target(target).map_err(|error| self.locations.locate("rocm.targets", error))
        });
        let mut listed = listed.process_results(|targets| targets.unique().collect_vec())?;
        if listed.is_empty() {
            return Err(self
                .locations
                .error("rocm.targets", "it is empty")
                .help("list the families to build for"));
        }
        let is_supported = |target: &AmdTarget| {
            let family = target.isas.first().and_then(|isa| self.policy.gpus.family_of(isa));
            let since = family.and_then(|family| family.since_rocm.as_ref());
            since.zip(version).is_none_or(|(since, version)| since <= version)
        };
        listed.retain(is_supported);
        let asked =
            gpus.iter().map(|gpu| self.amd_target(gpu).map_err(|error| error.within(&self.name)));
        let asked = asked.process_results(|targets| targets.unique().collect_vec())?;
        let mut chosen = if asked.is_empty() { listed.clone() } else { asked };
        chosen.retain(is_supported);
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
        let has_all = isas(&chosen) == isas(&listed);
        Ok(vec![AmdTarget {
            name: name(if has_all { EVERY_ISA.to_owned() } else { names }),
            isas: isas(&chosen),
            sdk_family: chosen[0].sdk_family.clone().filter(|first| {
                chosen.iter().all(|target| target.sdk_family.as_ref() == Some(first))
            }),
        }])
    }

    /// The published target that supports a GPU.
    fn target_serving(&self, gpu: &str, version: Option<&Version>) -> Result<AmdTarget> {
        let wanted = self.amd_target(gpu)?;
        let published = self.targets(&[], version)?;
        let found =
            published.iter().find(|target| wanted.isas.iter().all(|isa| target.isas.contains(isa)));
        found.cloned().ok_or_else(|| {
            let served = published.iter().flat_map(|target| &target.isas).join(", ");
            cannot_run!("{} is not published for {}", self.name, wanted.name)
                .help(format!("it supports {served}; build for another GPU with `release --gpu`"))
        })
    }

    fn amd_target(&self, gpu: &str) -> Result<AmdTarget> {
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
