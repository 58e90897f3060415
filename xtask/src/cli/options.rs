//! Options that several commands share.

use camino::Utf8PathBuf;

use crate::error::Result;
use crate::plan::{self, Plan, Request};
use crate::recipe::{Folder, Policy};
use crate::types::{Name, Os, Version};

#[derive(clap::Args)]
pub struct Recipes {
    /// The folder of recipes [default: ./recipes, else the built-in copy]
    #[arg(long = "recipes", value_name = "DIR")]
    folder: Option<Utf8PathBuf>,
}

impl Recipes {
    pub fn folder(&self) -> Result<Folder> {
        Folder::locate(self.folder.as_deref())
    }
}

#[derive(clap::Args)]
pub struct Pins {
    #[command(flatten)]
    pub recipes: Recipes,
    /// The pin set: `release` is the upstream tags, `mirror` needs only package registries
    #[arg(long = "pins", value_name = "NAME", default_value = "release")]
    pub name: String,
}

/// Which jobs to plan.
#[derive(clap::Args)]
pub struct Selection {
    #[command(flatten)]
    pins: Pins,
    /// Only what serves this GPU or board; may be repeated
    #[arg(long = "gpu", value_name = "G")]
    gpus: Vec<String>,
    /// Only the job with this ID
    #[arg(long, value_name = "JOB")]
    only: Option<String>,
    /// Only the jobs for this system
    #[arg(long, ignore_case = true)]
    os: Option<Os>,
    /// Only the jobs for this pinned ROCm version
    #[arg(long, value_name = "X.Y")]
    rocm: Option<Version>,
    /// An installed ROCm of the pinned version, to use in place of the pin's download
    #[arg(long, value_name = "DIR")]
    pub rocm_path: Option<Utf8PathBuf>,
}

pub struct Planned {
    pub recipes: Folder,
    pub policy: Policy,
    pub plan: Plan,
}

impl Selection {
    pub fn plan(&self, names: Vec<String>) -> Result<Planned> {
        self.plan_as(names, None)
    }

    pub fn plan_as(&self, names: Vec<String>, tag: Option<Name>) -> Result<Planned> {
        let recipes = self.pins.recipes.folder()?;
        let policy = recipes.policy()?;
        let request = Request {
            recipes: names,
            pins: self.pins.name.clone(),
            gpus: self.gpus.clone(),
            os: self.os,
            rocm: self.rocm.clone(),
            uses_installed_sdk: self.rocm_path.is_some(),
            tag,
            only: self.only.clone(),
        };
        Ok(Planned { plan: plan::plan(&recipes, &policy, &request)?, recipes, policy })
    }
}
