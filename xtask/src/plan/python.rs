//! Plans a Python bundle, and finds its lock.

use super::planner::Planner;
use super::targets::Target;
use super::{PythonJob, Rocm};
use crate::error::Result;
use crate::recipe::Python;
use crate::types::{Sha256, Values, Version};

impl Planner<'_> {
    pub fn python(
        &self,
        written: &Python,
        id: &str,
        glibc: &Version,
        values: &Values,
    ) -> Result<PythonJob> {
        let pin = self.pins.python.clone().ok_or_else(|| {
            self.places
                .error("python", format!("the pin set `{}` has no [python]", self.pins.name))
                .help("pin an interpreter there")
        })?;
        if self.recipe.deb.as_ref().is_some_and(|deb| deb.package.is_some()) {
            return Err(self
                .places
                .error("deb.package", "a Python bundle cannot be a Debian package")
                .help("take it out"));
        }
        let recipe = written.filled(values).map_err(|cause| self.places.error("python", cause))?;
        let platform = format!(
            "{}-manylinux_{}",
            self.recipe.toolchain.arch.cpu(),
            glibc.major_minor().to_string().replace('.', "_")
        );
        let from_source = (!recipe.requirement_files.is_empty())
            .then_some((self.pin.commit, &recipe.requirement_files));
        let for_build = recipe.build.as_ref().map(|build| &build.requirements);
        let inputs = Sha256::key(&(
            pin.version.major_minor(),
            &platform,
            &recipe.requirements,
            from_source,
            &recipe.without,
            &recipe.indexes,
            for_build,
        ));
        let lock = format!("locks/{}/{id}.txt", self.pins.name);
        let found = self.folder.wheel_lock(&lock)?.filter(|found| found.inputs == inputs);
        Ok(PythonJob {
            recipe,
            pin,
            platform,
            lock,
            inputs,
            lock_sha256: found.map(|found| Sha256::of(found.to_string())),
        })
    }

    /// Adds where this ROCm line keeps the target's wheels, and the extra of each of its ISAs.
    pub fn wheel_values(
        &self,
        rocm: Option<&Rocm>,
        target: &Target,
        values: &Values,
    ) -> Result<Values> {
        let Some(rocm) = rocm else { return Ok(values.clone()) };
        let at_pin = |cause| self.pins.places.error(&format!("sdks.{}.version", rocm.pin), cause);
        let line = self.policy.rocm.line(&rocm.version).map_err(at_pin)?;
        let family =
            Values::default().with("family", target.sdk_family.as_deref().unwrap_or_default());
        let extras =
            target.isas.iter().filter(|_| line.device_extras).map(|isa| format!("device-{isa}"));
        Ok(values
            .clone()
            .with("wheels", line.wheels.fill::<String>(&family).map_err(at_pin)?)
            .with("device-extras", Vec::from_iter(extras).join(",")))
    }
}
