use std::num::NonZeroUsize;

use camino::Utf8PathBuf;
use serde_json::json;
use url::Url;

use super::options::{Json, at_least_one};
use crate::delivery::apt::{self, KEYRING, Local, Outcome, PackageVersion, Remote, Request};
use crate::delivery::store;
use crate::formats::types::{Line, Name, Place};
use crate::stages::seal;
use crate::sys::openpgp::Keys;
use crate::sys::{Result, ui};

/// Add Debian packages to a signed apt repository, take them out, or sign it with other keys
#[derive(clap::Args)]
#[command(
    after_help = "Example: crossdock apt dist --out repo --key key.asc --url https://example.org/apt"
)]
pub struct Args {
    /// Release folders, or folders that hold some
    #[arg(value_name = "DIR")]
    folders: Vec<Utf8PathBuf>,
    /// The repository: a folder, or a store, which keeps it as `apt-<channel>`
    #[arg(long, value_name = "REPO")]
    out: Place,
    /// The OpenPGP key to sign with: a secret key file, or a key of your keyring; may be repeated
    #[arg(long = "key", value_name = "KEY", required = true)]
    keys: Vec<String>,
    /// Sign it even if none of these keys has signed it so far; every user must then fetch the new key
    #[arg(long)]
    replace_keys: bool,
    /// Add the package that keeps users' keys up to date [default: once there are two keys]
    #[arg(long)]
    keyring: bool,
    /// Take this package out; `*` in its name stands for any text; may be repeated
    #[arg(long, value_name = "PACKAGE=VERSION")]
    remove: Vec<PackageVersion>,
    /// Keep only the N highest versions of each package
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    keep: Option<NonZeroUsize>,
    /// With no DIR: the channel to change [default: all in a folder, `release` in a store]
    #[arg(long, value_name = "NAME", conflicts_with = "folders")]
    channel: Option<Name>,
    /// Write one folder with no subfolders, as a store always gets
    #[arg(long)]
    flat: bool,
    /// Where users will reach it, for the .sources file [default: as before, else --out itself]
    #[arg(long)]
    url: Option<Url>,
    /// Who publishes it; this also names the keyring package [default: as before, else Crossdock]
    #[arg(long, value_name = "TEXT")]
    origin: Option<Line>,
    /// What it holds [default: as before, else the origin]
    #[arg(long, value_name = "TEXT")]
    label: Option<Line>,
    /// Say what would be added and removed, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    _json: Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let keys = Keys::secret(&self.keys)?;
        let releases = match self.folders.is_empty() {
            true => Vec::new(),
            false => seal::find(&self.folders)?.all_sealed()?,
        };
        let mut suites = apt::packages_of(&releases)?;
        let is_store = matches!(self.out, Place::Store(_));
        let default = "release".parse().ok().filter(|_| is_store && suites.is_empty());
        suites.extend(self.channel.or(default).map(|channel| (channel, Vec::new())));
        let Self { replace_keys, url, origin, label, remove, keep, dry_run, .. } = self;
        let with_keyring = self.keyring;
        let request = &Request {
            keys,
            replace_keys,
            with_keyring,
            url,
            origin,
            label,
            suites,
            remove,
            keep,
            dry_run,
        };
        let outcomes = match &self.out {
            Place::Folder(folder) => Local { folder, flat: self.flat, request }.update()?,
            Place::Store(destination) => {
                let store = &*store::open_for_apt(destination)?;
                let update = |suite| Remote { store, suite }.update(request);
                request.suites.keys().map(update).collect::<Result<_>>()?
            }
        };
        report(&outcomes, dry_run);
        Ok(())
    }
}

fn report(outcomes: &[Outcome], dry_run: bool) {
    let sources = Vec::from_iter(outcomes.iter().map(|outcome| &outcome.sources));
    let keyring = sources.first().map(|path| camino::Utf8Path::new(path).with_file_name(KEYRING));
    ui::json(&json!({ "sources": sources, "keyring": keyring, "suites": outcomes }));
    for Outcome { sources, added, removed, .. } in outcomes {
        if dry_run {
            added.iter().for_each(|entry| ui::out(format!("{entry} would be added")));
            removed.iter().for_each(|entry| ui::out(format!("{entry} would be removed")));
        } else {
            removed.iter().for_each(|entry| ui::step("Removed", entry));
            ui::out(sources);
        }
    }
}
