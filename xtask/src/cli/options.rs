//! Options that several commands share.

use std::collections::BTreeSet;

use camino::Utf8PathBuf;

use crate::delivery::client::{Wanted, detect};
use crate::formats::plan::{Plan, Request};
use crate::formats::recipe::{Folder, Policy};
use crate::formats::types::{Name, Os, Version};
use crate::stages::plan;
use crate::stages::toolchain::host;
use crate::sys::error::Result;
use crate::sys::openpgp::{self, Key};

#[derive(clap::Args)]
pub struct Recipes {
    /// The folder of recipes [default: ./recipes, else the built-in copy]
    #[arg(id = "recipes", long = "recipes", value_name = "DIR")]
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
    /// Build this checkout in place of the pinned source; the result cannot be published
    #[arg(long, value_name = "DIR")]
    source: Option<Utf8PathBuf>,
}

pub struct Planned {
    pub recipes: Folder,
    pub policy: Policy,
    pub plan: Plan,
}

impl Selection {
    /// What this machine can build.
    pub fn plan(&self, names: Vec<String>) -> Result<Planned> {
        self.plan_as(Request { recipes: names, is_for_this_machine: true, ..Request::default() })
    }

    /// The options that make another run of the tool select the same.
    pub fn arguments(&self) -> Vec<String> {
        fn option(name: &str, value: Option<impl std::fmt::Display>) -> Option<String> {
            value.map(|value| format!("--{name}={value}"))
        }
        let single = [
            option("recipes", self.pins.recipes.folder.as_ref()),
            option("pins", Some(&self.pins.name)),
            option("only", self.only.as_ref()),
            option("os", self.os),
            option("source", self.source.as_ref()),
            option("rocm", self.rocm.as_ref()),
            option("rocm-path", self.rocm_path.as_ref()),
        ];
        single
            .into_iter()
            .chain(self.gpus.iter().map(|gpu| option("gpu", Some(gpu))))
            .flatten()
            .collect()
    }

    pub fn plan_as(&self, request: Request) -> Result<Planned> {
        let recipes = self.pins.recipes.folder()?;
        let policy = recipes.policy()?;
        let request = Request {
            pins: self.pins.name.clone(),
            gpus: self.gpus.clone(),
            os: self.os,
            sdk_version: self.rocm.clone(),
            uses_installed_sdk: self.rocm_path.is_some(),
            only: self.only.clone(),
            checkout: self.source.as_deref().map(crate::stages::source::inspect).transpose()?,
            ..request
        };
        Ok(Planned { plan: plan::plan(&recipes, &policy, &request)?, recipes, policy })
    }
}

#[derive(clap::Args)]
pub struct Tools {
    /// Install missing tools with apt, through sudo unless you are root
    #[arg(long)]
    install_tools: bool,
}

impl Tools {
    pub fn require(&self, programs: &BTreeSet<String>, policy: &Policy) -> Result<()> {
        host::require(programs, &policy.packages, self.install_tools)
    }
}

#[derive(clap::Args)]
pub struct Signing {
    /// Sign SHA256SUMS with this OpenPGP key: a secret key file, or a key of your keyring
    #[arg(long)]
    key: Option<String>,
}

impl Signing {
    pub fn tool(&self) -> Option<String> {
        self.key.as_ref().map(|_| openpgp::TOOL.to_owned())
    }

    pub fn key(&self) -> Result<Option<Key>> {
        self.key.as_deref().map(Key::secret).transpose()
    }
}

/// The machine that an install is for.
#[derive(clap::Args)]
pub struct Machine {
    /// A family, an ISA, a board, or `auto` for this machine's
    #[arg(long, value_name = "G", default_value = detect::AUTO)]
    gpu: String,
    /// This release, even if it is older than the install [default: the latest that serves the machine]
    #[arg(long)]
    tag: Option<Name>,
    #[arg(long, ignore_case = true, default_value_t = crate::sys::platform::OS)]
    os: Os,
    /// The ROCm version [default: the installed one, for a build that has none inside]
    #[arg(long, value_name = "X.Y")]
    rocm: Option<Version>,
    /// The installed ROCm [default: ROCM_PATH, else the usual places]
    #[arg(long, value_name = "DIR")]
    rocm_path: Option<Utf8PathBuf>,
    #[command(flatten)]
    pub recipes: Recipes,
}

impl Machine {
    pub fn wanted<'a>(&'a self, policy: &'a Policy) -> Result<Wanted<'a>> {
        let rocm_path = self.rocm_path.as_deref();
        let is_detected = self.gpu.eq_ignore_ascii_case(detect::AUTO);
        let gpu = match is_detected {
            true => detect::this_machine(rocm_path, policy),
            false => Some(policy.gpus.find(&self.gpu)?.name().to_owned()),
        };
        Ok(Wanted {
            policy,
            gpu,
            os: self.os,
            rocm: self.rocm.clone(),
            rocm_path,
            tag: self.tag.clone(),
            is_target_named: !is_detected || self.os != crate::sys::platform::OS,
        })
    }
}
