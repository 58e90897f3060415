//! Plans which ROCm a job is built with.

use std::collections::BTreeMap;

use super::planner::Planner;
use super::targets::Target;
use super::{Rocm, SdkSource};
use crate::error::{Error, Result};
use crate::recipe::{SdkOrigin, SdkPin};
use crate::types::{Name, Os, Sha256, Size, Values, Version};

pub type PinnedSdk<'a> = (&'a Name, &'a SdkPin);

impl<'a> Planner<'a> {
    /// Newest first. A recipe without ROCm has one `None`.
    pub fn sdks(&self, only: Option<&Version>) -> Result<Vec<Option<PinnedSdk<'a>>>> {
        let Some(rocm) = &self.recipe.rocm else { return Ok(vec![None]) };
        let mut sdks: Vec<PinnedSdk> =
            self.pins.sdks.iter().filter(|(name, _)| rocm.sdks.matches(name)).collect();
        if sdks.is_empty() {
            let unknown = Error::unknown(
                &format!("SDK of the pin set `{}`", self.pins.name),
                &rocm.sdks.to_string(),
                self.pins.sdks.keys(),
            );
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
        Ok(sdks.into_iter().map(Some).collect())
    }

    /// Debian has no ROCm for Windows.
    pub fn has_sdk(&self, sdk: Option<PinnedSdk>) -> bool {
        self.os == Os::Linux || sdk.is_none_or(|(_, pin)| !matches!(pin.from, SdkOrigin::Debian(_)))
    }

    pub fn rocm(&self, (name, pin): PinnedSdk, target: &Target) -> Result<Rocm> {
        let (from, disk) = match &pin.from {
            _ if self.request.uses_installed_sdk => (SdkSource::Installed, None),
            SdkOrigin::Installed => (SdkSource::Installed, None),
            SdkOrigin::Debian(_) if !self.has_sdk(Some((name, pin))) => {
                return Err(Error::cannot_run(format!(
                    "the pin set `{}` has no ROCm for {}",
                    self.pins.name, self.os
                ))
                .help("choose another with --pins, or name an SDK with --rocm-path"));
            }
            SdkOrigin::Debian(root) => (SdkSource::Debian(root.clone()), pin.disk),
            SdkOrigin::Therock(digests) => {
                let (tarball, disk) =
                    self.tarball(&pin.version, digests, target).map_err(|cause| {
                        self.pins.places.error(&format!("sdks.{name}.version"), cause)
                    })?;
                (tarball, pin.disk.or(disk))
            }
        };
        let written = self.recipe.rocm.as_ref().expect("only such a recipe has SDKs");
        let ships_libraries = written.bundled || !written.always_bundled.is_empty();
        Ok(Rocm {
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
        version: &Version,
        digests: &BTreeMap<Name, Sha256>,
        target: &Target,
    ) -> Result<(SdkSource, Option<Size>), String> {
        let line = self.policy.rocm.line(version)?;
        let key = |family: &Name| format!("{}-{family}", self.os).parse::<Name>();
        let is_resolved = |family: &Name| key(family).is_ok_and(|key| digests.contains_key(&key));
        let own = target.sdk_family.as_ref().map(|family| (family, line.disk));
        let whole = line.all_isas.as_ref().map(|family| (family, line.all_isas_disk));
        // For a thin archive either will do, and a pin may have the digest of only the larger.
        let is_thin = self.recipe.rocm.as_ref().is_some_and(|rocm| !rocm.bundled);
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
