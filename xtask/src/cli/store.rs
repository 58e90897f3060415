//! `store`: lists and changes the releases that are already published.

use std::fmt;
use std::num::NonZeroUsize;

use jiff::Timestamp;
use serde::Serialize;

use super::options::{Json, at_least_one};
use super::{keys, output};
use crate::delivery::apt::{Repository, Request};
use crate::delivery::channel::{Channel, Signing};
use crate::delivery::store::{self, State, Withdrawal};
use crate::formats::types::{Destination, FolderOrStore, Line, Name};
use crate::sys::openpgp::Keys;
use crate::sys::retry::retrying;
use crate::sys::{Result, cannot_run, platform, ui};

/// List, promote, withdraw, prune or sign published releases
#[derive(clap::Args)]
#[command(
    after_help = "Example: crossdock store prune github:acme/llamacpp-rocm llama-rocm --keep 14"
)]
pub struct StoreArgs {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Args)]
struct ChannelArgs {
    /// The store: github:OWNER/REPO, s3://BUCKET/PREFIX or dir:PATH
    store: Destination,
    /// The recipe whose releases to change
    recipe: Name,
    #[command(flatten)]
    _json: Json,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the releases in a store, the highest version first
    List {
        /// The store: github:OWNER/REPO, s3://BUCKET/PREFIX or dir:PATH
        store: Destination,
        /// The recipe whose releases to list [default: all]
        recipe: Option<Name>,
        #[command(flatten)]
        _json: Json,
    },
    /// Write the index that lets a web server serve a folder store. Every command that changes the
    /// store does this too
    Index {
        /// The store's folder
        #[arg(value_name = "DIR")]
        folder: FolderOrStore,
    },
    /// Turn a prerelease into a release, without uploading anything again
    Promote {
        #[command(flatten)]
        channel: ChannelArgs,
        /// The prerelease's tag
        tag: Name,
        /// Promote only if the GPU code of every archive has computed correct results, in a
        /// simulator or on hardware
        #[arg(long)]
        if_computed: bool,
    },
    /// Permanently stop installs of a release, and remove it from the store's apt repository
    Withdraw {
        #[command(flatten)]
        channel: ChannelArgs,
        /// The release's tag
        tag: Name,
        /// The reason that `status` shows to users who have installed the release
        #[arg(long, value_name = "TEXT")]
        reason: Line,
        /// The keys of the apt repository, as for `apt`. Without them, the packages stay until the
        /// next `apt`
        #[arg(long = "key", value_name = "KEY")]
        keys: Vec<String>,
        /// Delete an immutable GitHub release and its files, because such a release cannot be
        /// hidden
        #[arg(long)]
        delete: bool,
        /// Run every check, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Delete old releases, except the last one for each GPU and operating system
    Prune {
        #[command(flatten)]
        channel: ChannelArgs,
        /// Always keep the N latest published versions
        #[arg(long, value_name = "N", value_parser = at_least_one)]
        keep: NonZeroUsize,
        /// Show what would be deleted, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Verify every release, and then replace its signatures with ones by these keys
    Sign {
        #[command(flatten)]
        channel: ChannelArgs,
        /// Sign with this OpenPGP key: a secret key file, `env:NAME` for a key in an environment
        /// variable, or a key in your keyring; may be repeated
        #[arg(long = "key", value_name = "KEY", required = true)]
        keys: Vec<String>,
        /// Also accept existing signatures by this public key, for example if it has expired or its
        /// secret key is lost
        #[arg(long, value_name = "KEY")]
        signed_by: Vec<String>,
        /// Sign this release even though it has no signature to verify; may be repeated
        #[arg(long, value_name = "TAG")]
        unsigned: Vec<Name>,
        /// Verify, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

impl StoreArgs {
    pub fn run(self) -> Result<()> {
        match self.action {
            Action::List { store, recipe, .. } => output::print(&list(&store, recipe.as_deref())?),
            Action::Index { folder } => index(folder)?,
            Action::Promote { channel, tag, if_computed } => {
                output::print(&promote(&channel.store, &channel.recipe, &tag, if_computed)?);
            }
            Action::Withdraw { channel, tag, reason, keys, delete, dry_run } => {
                let keys = keys::secret(&keys)?;
                let ChannelArgs { store, recipe, .. } = &channel;
                let record = with_channel(store, recipe, dry_run, |channel| {
                    channel.withdraw(&tag, &reason, delete)
                })?;
                let release = StoredRelease {
                    recipe: recipe.to_string(),
                    tag: tag.to_string(),
                    state: State::withdrawn(Some(&record)),
                };
                output::print(&Withdrawn { release, dry_run });
                withdraw_packages(store, &record, keys, dry_run)?;
            }
            Action::Prune { channel, keep, dry_run } => {
                output::print(&prune(&channel.store, &channel.recipe, keep, dry_run)?);
            }
            Action::Sign { channel, keys: names, signed_by, unsigned, dry_run } => {
                let keys = keys::secret(&names)?;
                let trusted = keys::public(&[names, signed_by].concat())?;
                let signing = Signing { keys: &keys, trusted: &trusted, unsigned: &unsigned };
                let ChannelArgs { store, recipe, .. } = &channel;
                let signed =
                    with_channel(store, recipe, dry_run, |channel| channel.sign(&signing))?;
                output::print(&Signed { recipe, signed, keys: keys.fingerprints(), dry_run });
            }
        }
        Ok(())
    }
}

fn with_channel<T>(
    destination: &Destination,
    recipe: &Name,
    dry_run: bool,
    action: impl FnOnce(&Channel) -> Result<T>,
) -> Result<T> {
    let store = store::open(destination)?;
    action(&Channel { store: store.as_ref(), recipe, dry_run })
}

fn index(folder: FolderOrStore) -> Result<()> {
    let destination = match folder {
        FolderOrStore::Folder(path) => Destination::Folder(path.into_string()),
        FolderOrStore::Store(destination) => destination,
    };
    if destination.is_remote() || list(&destination, None)?.releases.is_empty() {
        return Err(cannot_run!("{destination} is not a folder with releases")
            .help("name the folder that you passed to `publish --to dir:PATH`"));
    }
    store::open(&destination)?.locked(false, || Ok(()))
}

fn is_or_would_be(dry_run: bool) -> &'static str {
    if dry_run { "would be" } else { "is" }
}

/// The fields that the JSON of several actions has for a release.
#[derive(Serialize)]
pub(super) struct StoredRelease {
    recipe: String,
    tag: String,
    #[serde(flatten)]
    state: State,
}

#[derive(Serialize)]
struct Listing {
    releases: Vec<ListedRelease>,
}

#[derive(Serialize)]
struct ListedRelease {
    #[serde(flatten)]
    release: StoredRelease,
    #[serde(serialize_with = "as_text")]
    time: Timestamp,
    size: u64,
}

fn as_text<S: serde::Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for ListedRelease { release, time, .. } in &self.releases {
            let StoredRelease { recipe, tag, state } = release;
            let date = time.strftime("%F");
            writeln!(f, "{} {} {date} {state}", ui::escape(recipe), ui::escape(tag))?;
        }
        Ok(())
    }
}

fn list(destination: &Destination, recipe: Option<&str>) -> Result<Listing> {
    // `publish` creates a missing folder, but here a missing folder can only be a typo.
    if let Destination::Folder(path) = destination {
        fs_err::read_dir(path)?;
    }
    let store = store::open(destination)?;
    let mut releases = Vec::new();
    for remote in retrying(|| store.releases(recipe, &[]))? {
        if remote.state == State::Draft {
            continue;
        }
        releases.push(ListedRelease {
            time: remote.time,
            size: remote.files.values().filter_map(|file| file.size).sum(),
            release: StoredRelease {
                recipe: remote.recipe.unwrap_or_default(),
                tag: remote.tag,
                state: remote.state,
            },
        });
    }
    Ok(Listing { releases })
}

#[derive(Serialize)]
pub(super) struct Promoted {
    #[serde(flatten)]
    release: StoredRelease,
    changed: bool,
}

impl fmt::Display for Promoted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let StoredRelease { recipe, tag, state } = &self.release;
        let verb = if self.changed { "is now" } else { "was already" };
        write!(f, "{recipe} {tag} {verb} {state}")
    }
}

pub(super) fn promote(
    store: &Destination,
    recipe: &Name,
    tag: &Name,
    if_computed: bool,
) -> Result<Promoted> {
    let changed = with_channel(store, recipe, false, |channel| channel.promote(tag, if_computed))?;
    let release =
        StoredRelease { recipe: recipe.to_string(), tag: tag.to_string(), state: State::Published };
    Ok(Promoted { release, changed })
}

#[derive(Serialize)]
struct Withdrawn {
    #[serde(flatten)]
    release: StoredRelease,
    #[serde(skip)]
    dry_run: bool,
}

impl fmt::Display for Withdrawn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let StoredRelease { recipe, tag, state } = &self.release;
        write!(f, "{recipe} {tag} {} {state}", is_or_would_be(self.dry_run))
    }
}

/// Removes the packages of a withdrawn release from the store's apt repository. Every update of a
/// suite drops the withdrawn packages, so an update that adds nothing is enough.
fn withdraw_packages(
    store: &Destination,
    record: &Withdrawal,
    keys: Keys,
    dry_run: bool,
) -> Result<()> {
    let repository = Repository::open(&FolderOrStore::Store(store.clone()), false)?;
    for channel in retrying(|| repository.suites_offering(record))? {
        if keys.is_empty() {
            let store = platform::quote(&store.to_string());
            ui::warn(format!(
                "apt still offers its packages, because removing them needs the key; run\n    \
                 crossdock apt --out {store} --channel {channel} --key KEY"
            ));
            continue;
        }
        let request = Request {
            keys: keys.clone(),
            channel: Some(channel.clone()),
            dry_run,
            ..Request::default()
        };
        repository.update(&request)?;
        let verb = if dry_run { "would be" } else { "are" };
        ui::out(format!("its packages {verb} out of the apt repository of `{channel}`"));
    }
    Ok(())
}

#[derive(Serialize)]
pub(super) struct Pruned {
    pub deleted: Vec<StoredRelease>,
    dry_run: bool,
}

impl fmt::Display for Pruned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.deleted.is_empty() {
            return write!(f, "there is nothing to delete");
        }
        for StoredRelease { recipe, tag, state } in &self.deleted {
            writeln!(f, "{recipe} {tag} ({state}) {} deleted", is_or_would_be(self.dry_run))?;
        }
        Ok(())
    }
}

pub(super) fn prune(
    store: &Destination,
    recipe: &Name,
    keep: NonZeroUsize,
    dry_run: bool,
) -> Result<Pruned> {
    let mut deleted = Vec::new();
    for remote in with_channel(store, recipe, dry_run, |channel| channel.prune(keep))? {
        let recipe = recipe.to_string();
        deleted.push(StoredRelease { recipe, tag: remote.tag, state: remote.state });
    }
    Ok(Pruned { deleted, dry_run })
}

#[derive(Serialize)]
struct Signed<'a> {
    #[serde(skip)]
    recipe: &'a Name,
    /// The tags of the releases.
    signed: Vec<String>,
    /// The fingerprints of the keys.
    keys: Vec<&'a str>,
    dry_run: bool,
}

impl fmt::Display for Signed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for tag in &self.signed {
            writeln!(f, "{} {tag} {} signed", self.recipe, is_or_would_be(self.dry_run))?;
        }
        Ok(())
    }
}
