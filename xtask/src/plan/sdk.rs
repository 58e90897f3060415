//! Plans which ROCm a job is built with.

use super::planner::Planner;
use super::targets::Target;
use super::{Rocm, SdkSource};
use crate::error::{Error, Result};
use crate::recipe::{SdkOrigin, SdkPin};
use crate::types::{Name, Os, Values, Version};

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
        let from = match &pin.from {
            _ if self.request.uses_installed_sdk => SdkSource::Installed,
            SdkOrigin::Installed => SdkSource::Installed,
            SdkOrigin::Debian(_) if !self.has_sdk(Some((name, pin))) => {
                return Err(Error::cannot_run(format!(
                    "the pin set `{}` has no ROCm for {}",
                    self.pins.name, self.os
                ))
                .help("choose another with --pins, or name an SDK with --rocm-path"));
            }
            SdkOrigin::Debian(root) => SdkSource::Debian(root.clone()),
            SdkOrigin::Therock(digests) => {
                let at_pin = |cause| self.pins.places.error(&format!("sdks.{name}.version"), cause);
                let line = self.policy.rocm.line(&pin.version).map_err(at_pin)?;
                let family = target.sdk_family.as_ref().or(line.all_isas.as_ref());
                let family = family.ok_or_else(|| {
                    at_pin(format!("ROCm {} has no tarball with every ISA", pin.version))
                })?;
                let values = Values::default()
                    .with("os", self.os)
                    .with("family", family)
                    .with("version", &pin.version);
                let key: Name = format!("{}-{family}", self.os).parse().map_err(at_pin)?;
                SdkSource::Therock {
                    url: line.tarball.fill(&values).map_err(at_pin)?,
                    sha256: digests.get(&key).copied(),
                    key,
                }
            }
        };
        let bundled = self.recipe.rocm.as_ref().is_some_and(|rocm| rocm.bundled);
        Ok(Rocm { pin: name.clone(), version: pin.version.clone(), bundled, from })
    }
}
