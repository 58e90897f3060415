//! Options that several commands share.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use camino::Utf8PathBuf;
use itertools::chain;

use super::keys;
use crate::context::Context;
use crate::delivery::client::{Wanted, wanted};
use crate::delivery::diff::Previous;
use crate::delivery::last_good;
use crate::formats::manifest::signatures::Trust;
use crate::formats::plan::{LastGood, Plan, Release, Request};
use crate::formats::recipe::{Folder, Policy};
use crate::formats::types::{FolderOrStore, Name, Os, Version};
use crate::pipeline::needs;
use crate::stages::toolchain::host;
use crate::stages::{plan, source};
use crate::sys::openpgp::{self, Keys};
use crate::sys::{Result, platform, ui};

/// `main` acts on this flag, so most commands never read it.
#[derive(clap::Args)]
pub struct Json {
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Recipes {
    /// The folder of recipes. Files that it lacks come from the built-in recipes [default:
    /// ./recipes if it exists]
    #[arg(id = "recipes", long = "recipes", value_name = "DIR")]
    folder: Option<Utf8PathBuf>,
}

impl Recipes {
    pub fn folder(&self) -> Result<Folder> {
        Folder::locate(self.folder.as_deref())
    }

    pub fn policy(&self) -> Result<Policy> {
        self.folder()?.policy()
    }

    pub fn context(&self, rocm_path: Option<Utf8PathBuf>) -> Result<Context> {
        let recipes = self.folder()?;
        let policy = recipes.policy()?;
        Context::new(recipes, policy, rocm_path)
    }
}

#[derive(clap::Args)]
pub struct Pins {
    #[command(flatten)]
    recipes: Recipes,
    /// The pin set to use: `release` builds upstream's tags, and `mirror` downloads only from
    /// package registries [default: `default` if the recipes have such a set, otherwise `release`]
    #[arg(long = "pins", value_name = "NAME")]
    name: Option<String>,
}

impl Pins {
    /// The recipes, and the name of the chosen pin set.
    pub fn open(&self) -> Result<(Folder, String)> {
        let folder = self.recipes.folder()?;
        folder.warn_if_behind()?;
        // A workflow passes an empty value for an input that is not set.
        let named = self.name.as_deref().filter(|name| !name.is_empty());
        let name = named.unwrap_or(folder.default_pins()).to_owned();
        Ok((folder, name))
    }
}

/// The options that choose which jobs to plan.
#[derive(clap::Args)]
pub struct Selection {
    #[command(flatten)]
    pins: Pins,
    /// Select only the jobs for this GPU family, ISA or board; may be repeated
    #[arg(long = "gpu", value_name = "G")]
    gpus: Vec<String>,
    /// Select only the job with this ID, as `plan` shows it
    #[arg(long, value_name = "JOB")]
    only: Option<String>,
    /// Select only the jobs for this operating system
    #[arg(long, ignore_case = true)]
    os: Option<Os>,
    /// Select only the jobs for this pinned ROCm version
    #[arg(long, value_name = "X.Y")]
    rocm: Option<Version>,
    /// Use this installed ROCm, which must have the pinned version, instead of downloading one. The
    /// result can be published only if the pin says `installed`
    #[arg(long, value_name = "DIR")]
    rocm_path: Option<Utf8PathBuf>,
    /// Build this checkout instead of the pinned source. The result cannot be published
    #[arg(long, value_name = "DIR")]
    pub source: Option<Utf8PathBuf>,
}

/// A plan, with the settings that it was made from.
pub struct Planned {
    pub plan: Plan,
    pub policy: Policy,
    recipes: Folder,
    rocm_path: Option<Utf8PathBuf>,
}

impl Planned {
    /// Opens the cache, for a command that goes on to download or build.
    pub fn with_context(self) -> Result<(Plan, Context)> {
        Ok((self.plan, Context::new(self.recipes, self.policy, self.rocm_path)?))
    }

    /// Like `with_context`, but first checks that this machine can download all that the plan
    /// needs.
    pub fn prepare(self, tools: &Tools) -> Result<(Plan, Context)> {
        needs::require_resolved(&self.plan)?;
        tools.require(&needs::tools(&self.plan), &self.policy)?;
        let (plan, context) = self.with_context()?;
        needs::require_disk_for_sdks(&plan, context.cache.root())?;
        Ok((plan, context))
    }
}

impl Selection {
    /// Plans the selected jobs that this machine can build.
    pub fn plan(&self, names: Vec<String>) -> Result<Planned> {
        self.plan_as(Request { recipes: names, is_for_this_machine: true, ..Request::default() })
    }

    /// Plans `request`, narrowed by these options.
    pub fn plan_as(&self, request: Request) -> Result<Planned> {
        let (recipes, pins) = self.pins.open()?;
        let policy = recipes.policy()?;
        let request = Request {
            pins,
            gpus: self.gpus.clone(),
            os: self.os,
            rocm: self.rocm.clone(),
            uses_installed_rocm: self.rocm_path.is_some(),
            only: self.only.clone(),
            checkout: self.source.as_deref().map(source::inspect).transpose()?,
            ..request
        };
        let plan = plan::plan(&recipes, &policy, &request)?;
        let warnings = plan.releases.iter().flat_map(|release| &release.warnings);
        warnings.cloned().for_each(ui::warn_once);
        Ok(Planned { plan, policy, recipes, rocm_path: self.rocm_path.clone() })
    }

    /// The arguments that make a child process of the tool select the same jobs.
    pub fn arguments(&self) -> Vec<String> {
        fn option(name: &str, value: Option<impl std::fmt::Display>) -> Option<String> {
            value.map(|value| format!("--{name}={value}"))
        }
        let single = [
            option("recipes", self.pins.recipes.folder.as_ref()),
            option("pins", self.pins.name.as_ref()),
            option("only", self.only.as_ref()),
            option("os", self.os),
            option("source", self.source.as_ref()),
            option("rocm", self.rocm.as_ref()),
            option("rocm-path", self.rocm_path.as_ref()),
        ];
        let gpus = self.gpus.iter().map(|gpu| option("gpu", Some(gpu)));
        chain(single, gpus).flatten().collect()
    }
}

#[derive(clap::Args)]
pub struct Tools {
    /// Install missing tools with apt, using sudo unless you are root
    #[arg(long)]
    pub install_tools: bool,
}

impl Tools {
    pub fn require(&self, programs: &BTreeSet<String>, policy: &Policy) -> Result<()> {
        host::require(programs, &policy.packages, self.install_tools)
    }
}

#[derive(clap::Args)]
pub struct Signing {
    /// Sign SHA256SUMS with this OpenPGP key: a secret key file, `env:NAME` for a key in an
    /// environment variable, or a key in your keyring. May be repeated, with the oldest key first
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<String>,
}

impl Signing {
    /// The program that signing needs, if any key was given.
    pub fn tool(&self) -> Option<String> {
        if self.keys.is_empty() { None } else { Some(openpgp::TOOL.to_owned()) }
    }

    pub fn keys(&self) -> Result<Keys> {
        keys::secret(&self.keys)
    }
}

/// The options that say which signature a release must have.
#[derive(clap::Args)]
pub struct Verifying {
    /// Require a signature by this key: a key file, `env:NAME` for a key in an environment
    /// variable, a key in your keyring, or the full fingerprint of a key that the release includes.
    /// If repeated, any one of the keys is enough [default: the keys saved by an earlier install,
    /// otherwise the keys that the release includes]
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<String>,
    /// Do not check signatures, for a machine without gpg. Keys saved by an earlier install are
    /// still checked
    #[arg(long, conflicts_with = "keys")]
    skip_signature: bool,
}

impl Verifying {
    pub fn trust(&self) -> Result<Trust> {
        if self.skip_signature {
            return Ok(Trust::Unchecked);
        }
        keys::trust(&self.keys)
    }
}

#[derive(clap::Args)]
pub struct Comparison {
    /// Compare with the previous release in this folder or store. Fail if an asset, package, ISA or
    /// program is gone, if a newer glibc or CPU is needed, or if the GPU code was tested less
    /// [default without a value: the recipe's store]
    #[arg(long, value_name = "DIR|STORE")]
    previous: Option<Option<FolderOrStore>>,
    /// With --previous: accept the loss of this asset, package, ISA or program, or a regression in
    /// `glibc`, `cpu`, `evidence`, `hardware` or `instructions`. May be repeated, or list several
    /// with spaces between
    #[arg(long = "waive", value_name = "WHAT", requires = "previous")]
    waivers: Vec<String>,
}

impl Comparison {
    /// Reads the release to compare with, if `--previous` was given. It fails if the plan already
    /// shows that something would be lost.
    pub fn previous(&self, release: &Release) -> Result<Option<Previous>> {
        let Some(location) = self.location(release) else { return Ok(None) };
        let waivers = self.waivers.iter().flat_map(|list| list.split_whitespace());
        let waivers: Vec<String> = waivers.map(str::to_owned).collect();
        let previous = Previous::read(&location, release, &waivers)?;
        previous.check_plan(release)?;
        Ok(Some(previous))
    }

    /// The latest earlier release, if `--previous` was given and has one.
    pub fn last_good(&self, release: &Release) -> Result<Option<LastGood>> {
        self.location(release).map_or(Ok(None), |location| last_good::find(&location, release))
    }

    fn location(&self, release: &Release) -> Option<FolderOrStore> {
        let named = self.previous.clone()?;
        Some(named.unwrap_or_else(|| FolderOrStore::Store(release.destination.clone())))
    }
}

/// Parses the value of `--keep`.
pub fn at_least_one(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "it must be 1 or more, so that users can still install something")
}

/// The options that describe the operating system and the ROCm that an asset must suit.
#[derive(clap::Args)]
pub struct System {
    /// The operating system
    #[arg(long, ignore_case = true, default_value_t = platform::OS)]
    pub os: Os,
    /// The ROCm version [default: the installed version, for a build that does not bundle ROCm;
    /// `resolve` takes the newest pinned version]
    #[arg(long, value_name = "X.Y")]
    pub rocm: Option<Version>,
    /// The folder of the installed ROCm [default: $ROCM_PATH, otherwise the standard locations]
    #[arg(long, value_name = "DIR")]
    pub rocm_path: Option<Utf8PathBuf>,
}

/// The options that describe the machine that an install is for.
#[derive(clap::Args)]
pub struct Machine {
    /// The GPU family, ISA or board, or `auto` to detect this machine's
    #[arg(long, value_name = "G", default_value = wanted::AUTO)]
    gpu: String,
    /// Choose this release, even if it is older than the installed one [default: the latest that
    /// supports the machine]
    #[arg(long)]
    tag: Option<Name>,
    /// Consider prereleases too
    #[arg(long)]
    prerelease: bool,
    /// The install is for another machine, so do not check this machine's CPU and C library
    #[arg(long)]
    other_machine: bool,
    #[command(flatten)]
    system: System,
    #[command(flatten)]
    pub recipes: Recipes,
}

impl Machine {
    pub fn wanted<'a>(&'a self, policy: &'a Policy) -> Result<Wanted<'a>> {
        let rocm_path = self.system.rocm_path.as_deref();
        let gpu = if self.gpu.eq_ignore_ascii_case(wanted::AUTO) {
            wanted::detect_gpu(rocm_path, policy)
        } else {
            Some(policy.gpus.find(&self.gpu)?.name().to_owned())
        };
        Ok(Wanted {
            policy,
            gpu,
            os: self.system.os,
            rocm: self.system.rocm.clone(),
            rocm_path,
            tag: self.tag.clone(),
            prerelease: self.prerelease,
            is_for_other_machine: self.other_machine || self.system.os != platform::OS,
        })
    }
}
