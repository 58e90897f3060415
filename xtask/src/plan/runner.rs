//! Where in CI a job runs.

use std::fmt;

use super::Job;
use super::planner::Planner;
use crate::error::Result;
use crate::types::{Name, Os, Size};

/// GitHub stops a job after six hours.
const MOST_MINUTES: u32 = 6 * 60;

/// One of containers/, or none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Image {
    /// Needs no privileges.
    Cross,
    /// Enters Debian roots, which takes user namespaces.
    Rocm,
    /// The runner itself.
    Windows,
}

impl Job {
    pub fn image(&self) -> Image {
        if self.host() == Os::Windows {
            Image::Windows
        } else if self.toolchain.rocm.is_some() || self.smoke.root.is_some() {
            Image::Rocm
        } else {
            Image::Cross
        }
    }
}

impl Planner<'_> {
    /// The first that has the disk, and the cores to finish in time with no compiler cache.
    pub fn runner(&self, disk: Size, isas: usize) -> Result<Name> {
        let minutes = self.recipe.cpu_minutes.saturating_mul(isas.max(1) as u32);
        let fits = self.policy.runners.runners.iter().find(|runner| {
            runner.os == self.recipe.toolchain.compiler.host()
                && runner.disk >= disk
                && minutes <= runner.cores.saturating_mul(MOST_MINUTES)
        });
        fits.map_or("self-hosted", |runner| &runner.label)
            .parse()
            .map_err(|cause| self.places.error("disk", cause))
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cross => "cross",
            Self::Rocm => "rocm",
            Self::Windows => "windows",
        })
    }
}
