//! Plans a Python bundle, and finds its lock.

use super::planner::Planner;
use crate::formats::plan::PythonJob;
use crate::formats::recipe::{Launcher, Python};
use crate::formats::types::{Sha256, Values, Version};
use crate::sys::{Error, Result};

impl Planner<'_> {
    pub fn python(
        &self,
        written: &Python,
        id: &str,
        glibc: &Version,
        values: &Values,
    ) -> Result<PythonJob> {
        let pin = self.pins.python.clone().ok_or_else(|| {
            self.locations
                .error("python", format!("the pin set `{}` has no [python]", self.pins.name))
                .help("pin an interpreter there")
        })?;
        if self.recipe.deb.as_ref().is_some_and(|deb| deb.package.is_some()) {
            return Err(self
                .locations
                .error("deb.package", "a Python bundle cannot be a Debian package")
                .help("remove `deb.package`"));
        }
        let Launcher { modules, options, .. } = &written.launcher;
        if let Some(name) = options.keys().find(|name| !modules.contains_key(*name)) {
            let unknown = Error::unknown("program", name, modules.keys());
            return Err(self.locations.locate("python.launcher.options", unknown));
        }
        let recipe =
            written.filled(values).map_err(|cause| self.locations.error("python", cause))?;
        let platform = format!("{}-{}", self.recipe.toolchain.arch.cpu(), manylinux(glibc));
        let from_source = if recipe.requirement_files.is_empty() {
            None
        } else {
            Some((self.pin.commit, &recipe.requirement_files))
        };
        let for_build = recipe.build.as_ref().map(|build| &build.requirements);
        let mut inputs = Sha256::key(&(
            pin.version.major_minor(),
            &platform,
            &recipe.requirements,
            from_source,
            &recipe.without,
            &recipe.indexes,
            for_build,
        ));
        // Stored locks have this hash. It must not change for a recipe that has no sdists.
        if !recipe.sdists.is_empty() {
            inputs = Sha256::key(&(inputs, &recipe.sdists));
        }
        let (lock, lock_sha256) = self.lock(id, &inputs)?;
        Ok(PythonJob { recipe, pin, platform, lock, inputs, lock_sha256 })
    }

    /// The path and digest of the lock that matches `inputs`, in this pin set or one that it
    /// extends. If there is none, the path at which to write one.
    fn lock(&self, id: &str, inputs: &str) -> Result<(String, Option<Sha256>)> {
        let path = |set: &str| format!("locks/{set}/{id}.txt");
        for file in &self.pins.files {
            let path = path(file.stem());
            // A copied set does not get the built-in lock, since users delete one to renew it.
            if file.is_own && !self.folder.owns(&path) {
                continue;
            }
            if let Some(found) = self.folder.wheel_lock(&path)?.filter(|lock| lock.inputs == inputs)
            {
                return Ok((path, Some(Sha256::of(found.to_string()))));
            }
        }
        Ok((path(&self.pins.name), None))
    }
}

/// The newest manylinux platform that uv knows and that works with `glibc`.
fn manylinux(glibc: &Version) -> String {
    let runs =
        |minor: &u32| format!("2.{minor}").parse().is_ok_and(|needed: Version| needed <= *glibc);
    let known = [17, 28].into_iter().chain(31..=40);
    format!("manylinux_2_{}", known.rev().find(runs).unwrap_or(17))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_glibc_gives_a_platform_that_uv_knows() {
        for (glibc, minor) in [("2.17", 17), ("2.30", 28), ("2.36", 36), ("2.43", 40)] {
            assert_eq!(manylinux(&glibc.parse().unwrap()), format!("manylinux_2_{minor}"));
        }
    }
}
