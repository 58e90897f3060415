//! The commands that manage an install: `install`, `status` and `uninstall`.

use std::collections::BTreeSet;
use std::fmt;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

use super::options::{Json, Machine, Verifying};
use super::output;
use crate::delivery::client::{self, Receipt, State};
use crate::formats::types::{Destination, Name};
use crate::sys::{Cache, Result, fault, files, retry, ui};

/// Install, upgrade or repair the right release for this machine
#[derive(clap::Args)]
#[command(
    after_help = "Example: crossdock install llama-rocm --from github:acme/llamacpp-rocm --into ~/llama --key acme.asc"
)]
pub struct InstallArgs {
    /// The recipe whose release to install
    recipe: String,
    /// The store to download from: github:OWNER/REPO, s3://BUCKET/PREFIX, dir:PATH, or the
    /// https:// or http:// address at which a folder store is served
    #[arg(long, value_name = "SOURCE")]
    from: Destination,
    /// The folder to install into: a new or empty folder, or an earlier install
    #[arg(long, value_name = "DIR")]
    into: Utf8PathBuf,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    verifying: Verifying,
    #[command(flatten)]
    _json: Json,
}

#[derive(Serialize)]
struct Installed<'a> {
    recipe: &'a Name,
    tag: &'a Name,
    target: &'a Name,
    asset: &'a Name,
    path: &'a Utf8Path,
    changed: bool,
    /// In bytes.
    downloaded: u64,
}

impl fmt::Display for Installed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { recipe, tag, target, path, .. } = self;
        let verb = if self.changed { "is now" } else { "was already" };
        write!(f, "{recipe} {tag} for {target} {verb} installed in {path}")
    }
}

impl InstallArgs {
    pub fn run(self) -> Result<()> {
        let policy = self.machine.recipes.policy()?;
        let wanted = self.machine.wanted(&policy)?;
        let trust = self.verifying.trust()?;
        let from = match self.from {
            // The receipt stores this path, and `status` may run in another working directory.
            Destination::Folder(path) => {
                Destination::Folder(files::utf8(fs_err::canonicalize(path)?)?.into_string())
            }
            remote => remote,
        };
        let install = client::Install {
            recipe: &self.recipe,
            from: &from,
            wanted: &wanted,
            trust: &trust,
            cache: &Cache::from_env()?,
        };
        let client::Outcome { receipt, changed, downloaded } = install.run(&self.into)?;
        output::print(&Installed {
            recipe: &receipt.recipe,
            tag: &receipt.tag,
            target: &receipt.asset.target,
            asset: &receipt.asset.file.name,
            path: &self.into,
            changed,
            downloaded,
        });
        Ok(())
    }
}

/// Check whether an install is intact and up to date
///
/// Exits with 1 if an update is required or nothing is installed, and with 2 if the store cannot
/// be read. An optional update exits with 0.
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock status ~/llama")]
pub struct StatusArgs {
    /// The folder of the install
    #[arg(value_name = "DIR")]
    folder: Utf8PathBuf,
    /// The store to check for updates [default: the store that it was installed from]
    #[arg(long, value_name = "SOURCE")]
    from: Option<Destination>,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    _json: Json,
}

/// The names are `None` if nothing is installed.
#[derive(Serialize)]
struct Status<'a> {
    state: State,
    reason: String,
    recipe: Option<&'a Name>,
    tag: Option<&'a Name>,
    target: Option<&'a Name>,
}

impl fmt::Display for Status<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(recipe), Some(tag)) = (self.recipe, self.tag) {
            write!(f, "{recipe} {tag} ")?;
        }
        write!(f, "{}: {}", self.state, self.reason)
    }
}

impl StatusArgs {
    pub fn run(self) -> Result<()> {
        retry::make_interactive();
        let policy = self.machine.recipes.policy()?;
        let receipt = Receipt::read(&self.folder)?;
        let mut wanted = self.machine.wanted(&policy)?;
        let (state, reason) = match &receipt {
            None => (State::NotInstalled, format!("{} has no {}", self.folder, Receipt::FILE)),
            Some(receipt) => {
                // The install may be for another machine, in which case no GPU is detected here.
                if wanted.gpu.is_none() {
                    wanted.gpu.clone_from(&receipt.gpu);
                    wanted.is_for_other_machine |= receipt.other_machine;
                }
                if receipt.asset.needs_rocm && wanted.system_rocm().is_err() {
                    ui::warn("no installed ROCm was found, and this build needs one");
                    wanted.rocm.clone_from(&receipt.asset.rocm);
                }
                let from = self.from.as_ref().unwrap_or(&receipt.from);
                client::status(&self.folder, receipt, &wanted, from)?
            }
        };
        output::print(&Status {
            state,
            reason,
            recipe: receipt.as_ref().map(|receipt| &receipt.recipe),
            tag: receipt.as_ref().map(|receipt| &receipt.tag),
            target: receipt.as_ref().map(|receipt| &receipt.asset.target),
        });
        match state {
            State::Installed | State::UpdateAvailable => Ok(()),
            State::NotInstalled | State::UpdateRequired => {
                Err(fault!("{} does not hold a usable install for this machine", self.folder)
                    .help("run `install`"))
            }
        }
    }
}

/// Remove the files of an install, and keep any others
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock uninstall ~/llama")]
pub struct UninstallArgs {
    /// The folder of the install
    #[arg(value_name = "DIR")]
    folder: Utf8PathBuf,
    /// List the files that would be removed, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    _json: Json,
}

#[derive(Serialize)]
struct Uninstalled<'a> {
    recipe: &'a Name,
    tag: &'a Name,
    path: &'a Utf8Path,
    files: BTreeSet<Utf8PathBuf>,
    dry_run: bool,
    /// Whether the folder still exists, because it has files of the user's.
    #[serde(skip)]
    folder_remains: bool,
}

impl fmt::Display for Uninstalled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.dry_run {
            for file in &self.files {
                writeln!(f, "{} would be removed", self.path.join(file))?;
            }
            return Ok(());
        }
        write!(f, "{} {} is removed from {}", self.recipe, self.tag, self.path)?;
        if self.folder_remains {
            write!(f, ", which stays with all else that it holds")?;
        }
        Ok(())
    }
}

impl UninstallArgs {
    pub fn run(self) -> Result<()> {
        let receipt = client::uninstall(&self.folder, self.dry_run)?;
        output::print(&Uninstalled {
            recipe: &receipt.recipe,
            tag: &receipt.tag,
            path: &self.folder,
            files: receipt.owned_paths().files,
            dry_run: self.dry_run,
            folder_remains: self.folder.exists(),
        });
        Ok(())
    }
}
