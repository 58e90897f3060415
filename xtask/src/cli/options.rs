//! Options that several commands share.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use camino::Utf8PathBuf;
use itertools::chain;

use crate::delivery::client::{Wanted, wanted};
use crate::delivery::diff::Previous;
use crate::formats::manifest::signatures::Trust;
use crate::formats::plan::{Plan, Release, Request};
use crate::formats::recipe::{Folder, Policy};
use crate::formats::types::{Name, Os, Place, Version};
use crate::pipeline::needs;
use crate::stages::plan;
use crate::stages::toolchain::host;
use crate::sys::openpgp::{self, Keys};
use crate::sys::{Cache, Result};

/// `main` acts on it, so a command gives its result in both forms, and one is printed.
#[derive(clap::Args)]
pub struct Json {
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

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
    /// An installed ROCm of the pinned version, to use in place of the pin's download; the result cannot be published, unless the pin says `installed`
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
        let gpus = self.gpus.iter().map(|gpu| option("gpu", Some(gpu)));
        chain(single, gpus).flatten().collect()
    }

    pub fn plan_as(&self, request: Request) -> Result<Planned> {
        let recipes = self.pins.recipes.folder()?;
        let policy = recipes.policy()?;
        let request = Request {
            pins: self.pins.name.clone(),
            gpus: self.gpus.clone(),
            os: self.os,
            rocm: self.rocm.clone(),
            uses_installed_rocm: self.rocm_path.is_some(),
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

    /// The cache, once it is known that this machine can get all that the plan names.
    pub fn prepare(&self, plan: &Plan, policy: &Policy) -> Result<Cache> {
        needs::require_resolved(plan)?;
        self.require(&needs::tools(plan), policy)?;
        let cache = Cache::from_env()?;
        needs::require_disk_for_sdks(plan, cache.root()).map(|()| cache)
    }
}

#[derive(clap::Args)]
pub struct Signing {
    /// Sign SHA256SUMS with this OpenPGP key: a secret key file, or a key of your keyring; may be repeated, the oldest key first
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<String>,
}

impl Signing {
    pub fn tool(&self) -> Option<String> {
        self.keys.first().map(|_| openpgp::TOOL.to_owned())
    }

    pub fn keys(&self) -> Result<Keys> {
        Keys::secret(&self.keys)
    }
}

/// Whose signature a release must have.
#[derive(clap::Args)]
pub struct Verifying {
    /// It must be signed by this key: a key file, a key of your keyring, or the whole fingerprint of a key that the release carries; if repeated, by any [default: the keys that an install remembers, else those that the release carries]
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<String>,
    /// Where gpg is not to be had: check no signature, unless an install remembers a key
    #[arg(long, conflicts_with = "keys")]
    skip_signature: bool,
}

impl Verifying {
    pub fn trust(&self) -> Result<Trust> {
        if self.skip_signature { Ok(Trust::Unchecked) } else { Trust::named(&self.keys) }
    }
}

#[derive(clap::Args)]
pub struct Comparison {
    /// Fail if an asset, a package, an ISA or a program of the earlier release in this folder or store is gone, if it needs a later glibc or CPU, or if less is known of its GPU code; with no value, the recipe's store
    #[arg(long, value_name = "DIR|STORE")]
    previous: Option<Option<Place>>,
    /// With --previous: accept the loss of this asset, package, ISA or program, or `glibc`, `cpu`, `evidence` or `hardware`; may be repeated
    #[arg(long = "waive", value_name = "WHAT", requires = "previous")]
    waivers: Vec<String>,
}

impl Comparison {
    /// What to compare with, if that was asked for. What the plan alone loses is an error here.
    pub fn previous(&self, release: &Release) -> Result<Option<Previous>> {
        let Some(place) = self.previous.clone() else { return Ok(None) };
        let place = place.unwrap_or_else(|| Place::Store(release.destination.clone()));
        let previous = Previous::read(&place, release, &self.waivers)?;
        previous.check_plan(release).map(|()| Some(previous))
    }
}

pub fn at_least_one(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "it must be 1 or more, so that users can still install something")
}

/// The machine that an install is for.
#[derive(clap::Args)]
pub struct Machine {
    /// A family, an ISA, a board, or `auto` for this machine's
    #[arg(long, value_name = "G", default_value = wanted::AUTO)]
    gpu: String,
    /// This release, even if it is older than the install [default: the latest that serves the machine]
    #[arg(long)]
    tag: Option<Name>,
    /// Take prereleases too
    #[arg(long)]
    prerelease: bool,
    /// It need not run on this machine's CPU and C library
    #[arg(long)]
    other_machine: bool,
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
        let is_detected = self.gpu.eq_ignore_ascii_case(wanted::AUTO);
        let gpu = match is_detected {
            true => wanted::detect_gpu(rocm_path, policy),
            false => Some(policy.gpus.find(&self.gpu)?.name().to_owned()),
        };
        Ok(Wanted {
            policy,
            gpu,
            os: self.os,
            rocm: self.rocm.clone(),
            rocm_path,
            tag: self.tag.clone(),
            prerelease: self.prerelease,
            is_for_other_machine: self.other_machine || self.os != crate::sys::platform::OS,
        })
    }
}
