//! `apt`: creates and updates a signed apt repository.

use std::fmt;
use std::num::NonZeroUsize;

use camino::Utf8PathBuf;
use serde::Serialize;
use url::Url;

use super::options::{Json, at_least_one};
use super::{keys, output};
use crate::delivery::apt::{self, Outcome, PackageVersion, Repository, Request};
use crate::formats::types::{FolderOrStore, Line, Name};

use crate::sys::{Result, ui};

/// Create or update a signed apt repository
///
/// Adds the Debian packages of releases, removes packages, or signs the repository with other keys.
#[derive(clap::Args)]
#[command(
    after_help = "Example: crossdock apt dist --out repo --key key.asc --url https://example.org/apt"
)]
pub struct AptArgs {
    /// The releases whose packages to add: release folders, or folders that contain them
    #[arg(value_name = "DIR")]
    folders: Vec<Utf8PathBuf>,
    /// The repository: a folder or a store. In a store, it is named `apt-<channel>`
    #[arg(long, value_name = "REPO")]
    out: FolderOrStore,
    /// Sign with this OpenPGP key: a secret key file, `env:NAME` for a key in an environment
    /// variable, or a key in your keyring; may be repeated
    #[arg(long = "key", value_name = "KEY", required = true)]
    keys: Vec<String>,
    /// Sign even if none of these keys has signed the repository before. Every user must then
    /// download the new key
    #[arg(long)]
    replace_keys: bool,
    /// Add a keyring package that keeps users' keys up to date [default: only once there are two
    /// keys]
    #[arg(long)]
    keyring: bool,
    /// Remove this package. `*` in the name matches any text; may be repeated
    #[arg(long, value_name = "PACKAGE=VERSION")]
    remove: Vec<PackageVersion>,
    /// Add packages again that were removed with --remove
    #[arg(long, requires = "folders")]
    restore: bool,
    /// Accept a release that lacks some jobs
    #[arg(long)]
    allow_partial: bool,
    /// Keep only the N highest versions of each package
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    keep: Option<NonZeroUsize>,
    /// Without DIR: the channel to change [default: the only channel of a folder, or `release` in a
    /// store]
    #[arg(long, value_name = "NAME", conflicts_with = "folders")]
    channel: Option<Name>,
    /// Write a flat repository, with no subfolders. A repository in a store is always flat
    #[arg(long)]
    flat: bool,
    /// The URL that users download from, for the .sources file [default: unchanged, or --out for a
    /// new repository]
    #[arg(long, value_parser = public_url)]
    url: Option<Url>,
    /// The publisher's name, which also names the .sources file and the keyring [default: unchanged, or Crossdock
    /// for a new repository]
    #[arg(long, value_name = "TEXT")]
    origin: Option<Line>,
    /// A short description of the repository [default: unchanged, or the origin for a new
    /// repository]
    #[arg(long, value_name = "TEXT")]
    label: Option<Line>,
    /// Show what would be added and removed, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    _json: Json,
}

/// Rejects credentials, because the URL is published in the .sources file and the keyring package.
pub(super) fn public_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| error.to_string())?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(
            "leave out the name and password; users put those in /etc/apt/auth.conf.d".to_owned()
        );
    }
    Ok(url)
}

#[derive(Serialize)]
pub(super) struct AptReport<'a> {
    /// The path or URL of each suite's .sources file.
    sources: Vec<&'a str>,
    keyring: Option<&'a str>,
    suites: &'a [Outcome],
    #[serde(skip)]
    dry_run: bool,
}

impl<'a> AptReport<'a> {
    pub fn new(suites: &'a [Outcome], dry_run: bool) -> Self {
        let sources: Vec<&str> = suites.iter().map(|suite| suite.sources.as_str()).collect();
        let keyring = suites.first().map(|suite| suite.keyring.as_str());
        Self { sources, keyring, suites, dry_run }
    }
}

impl fmt::Display for AptReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.dry_run {
            return self.sources.iter().try_for_each(|sources| writeln!(f, "{sources}"));
        }
        for suite in self.suites {
            for package in &suite.added {
                writeln!(f, "{package} would be added")?;
            }
            for package in &suite.removed {
                writeln!(f, "{package} would be removed")?;
            }
        }
        Ok(())
    }
}

impl AptArgs {
    pub fn run(self) -> Result<()> {
        let keys = keys::secret(&self.keys)?;
        let repository = Repository::open(&self.out, self.flat)?;
        let releases = apt::admit(&self.folders, &repository.destination, self.allow_partial)?;
        let request = Request {
            keys,
            replace_keys: self.replace_keys,
            with_keyring: self.keyring,
            url: self.url,
            origin: self.origin,
            label: self.label,
            releases,
            restore: self.restore,
            channel: self.channel,
            remove: self.remove,
            keep: self.keep,
            dry_run: self.dry_run,
        };
        let suites = update(&repository, &request)?;
        output::print(&AptReport::new(&suites, self.dry_run));
        Ok(())
    }
}

/// Updates the repository, and logs the packages that were removed.
pub(super) fn update(repository: &Repository, request: &Request) -> Result<Vec<Outcome>> {
    let suites = repository.update(request)?;
    if !request.dry_run {
        for package in suites.iter().flat_map(|suite| &suite.removed) {
            ui::step("Removed", package);
        }
    }
    Ok(suites)
}
