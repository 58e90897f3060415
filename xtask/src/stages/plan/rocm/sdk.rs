//! Plans which ROCm a job is built with.

use std::collections::BTreeMap;

use super::targets::AmdTarget;
use crate::formats::plan::{PlannedSdk, SdkSource};
use crate::formats::recipe::{SdkOrigin, SdkPin, SdkVersion};
use crate::formats::types::{Name, Os, Sha256, Size, Values, Version};
use crate::stages::plan::planner::Planner;
use crate::sys::{Error, Result, cannot_run};

pub type PinnedSdk<'a> = (&'a Name, &'a SdkPin);

impl<'a> Planner<'a> {
    /// The pinned SDKs that the recipe builds with, newest first. There is at least one.
    pub(super) fn sdks(&self, only: Option<&Version>) -> Result<Vec<PinnedSdk<'a>>> {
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
    pub(super) fn has_sdk(&self, pin: &SdkPin) -> bool {
        self.os == Os::Linux || !matches!(pin.from, SdkOrigin::Debian(_))
    }

    pub(super) fn planned_sdk(
        &self,
        (name, pin): PinnedSdk,
        target: &AmdTarget,
    ) -> Result<PlannedSdk> {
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
