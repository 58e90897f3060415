//! Plans the jobs of a recipe that has a `[rocm]` table: one for each target and SDK.

mod sdk;
mod targets;

use itertools::Itertools;

use self::sdk::PinnedSdk;
use self::targets::AmdTarget;
use crate::formats::recipe::{RocmSpec, SdkVersion};
use crate::formats::types::Values;
use crate::stages::plan::planner::{Planner, SdkChoice, Variant};
use crate::sys::Result;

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
