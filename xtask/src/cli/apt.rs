use std::num::NonZeroUsize;

use camino::Utf8PathBuf;
use serde_json::json;
use url::Url;

use super::options::{Json, at_least_one};
use crate::delivery::apt::{self, KEYRING, Outcome, PackageVersion, Repository, Request};
use crate::formats::types::{Line, Name, Place};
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
    /// Add packages again that --remove has taken out
    #[arg(long, requires = "folders")]
    restore: bool,
    /// Take a release that lacks some jobs
    #[arg(long)]
    allow_partial: bool,
    /// Keep only the N highest versions of each package
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    keep: Option<NonZeroUsize>,
    /// With no DIR: the channel to change [default: a folder's only one, `release` in a store]
    #[arg(long, value_name = "NAME", conflicts_with = "folders")]
    channel: Option<Name>,
    /// Write one folder with no subfolders, as a store always gets
    #[arg(long)]
    flat: bool,
    /// Where users will reach it, for the .sources file [default: as before, else --out itself]
    #[arg(long, value_parser = public_url)]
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
        let repository = Repository::open(&self.out, self.flat)?;
        let releases = apt::admit(&self.folders, &repository.destination, self.allow_partial)?;
        let Self {
            replace_keys, url, origin, label, restore, channel, remove, keep, dry_run, ..
        } = self;
        let outcomes = repository.update(&Request {
            keys,
            replace_keys,
            with_keyring: self.keyring,
            url,
            origin,
            label,
            releases,
            restore,
            channel,
            remove,
            keep,
            dry_run,
        })?;
        report(&outcomes, dry_run);
        Ok(())
    }
}

/// It is published, in the .sources file and the keyring package.
fn public_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| error.to_string())?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(
            "leave out the name and password; users put those in /etc/apt/auth.conf.d".to_owned()
        );
    }
    Ok(url)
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
