use std::num::NonZeroUsize;

use serde_json::json;

use super::options::{Json, at_least_one};
use crate::delivery::apt::{Repository, Request};
use crate::delivery::channel::{Channel, Signing};
use crate::delivery::store::{self, RemoteRelease, State, Withdrawal};
use crate::formats::types::{Destination, Line, Name, Place};
use crate::sys::openpgp::Keys;
use crate::sys::retry::retrying;
use crate::sys::{Result, platform, ui};

/// List, promote, withdraw, prune or sign what is published
#[derive(clap::Args)]
#[command(
    after_help = "Example: crossdock store prune github:acme/llamacpp-rocm llama-rocm --keep 14"
)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Args)]
struct Where {
    /// github:OWNER/REPO, s3://BUCKET/PREFIX or dir:PATH
    store: Destination,
    recipe: Name,
    #[command(flatten)]
    _json: Json,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show what a store holds, the highest version first
    List {
        /// github:OWNER/REPO, s3://BUCKET/PREFIX or dir:PATH
        store: Destination,
        /// [default: all]
        recipe: Option<Name>,
        #[command(flatten)]
        _json: Json,
    },
    /// Make a prerelease a release; no asset is uploaded again
    Promote {
        #[command(flatten)]
        place: Where,
        tag: Name,
        /// Refuse if an archive's GPU code has computed neither in a simulator nor on hardware
        #[arg(long)]
        if_computed: bool,
    },
    /// Keep everyone from installing a release, for good, and take it out of the store's apt repository
    Withdraw {
        #[command(flatten)]
        place: Where,
        tag: Name,
        /// What `status` tells those who have it
        #[arg(long, value_name = "TEXT")]
        reason: Line,
        /// The keys of the apt repository, as for `apt`; without them, the next `apt` takes the packages out
        #[arg(long = "key", value_name = "KEY")]
        keys: Vec<String>,
        /// Delete an immutable GitHub release with its files, since it cannot be hidden
        #[arg(long)]
        delete: bool,
        /// Make every check, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Delete old releases, but not the last that serves a GPU or a system
    Prune {
        #[command(flatten)]
        place: Where,
        /// How many published versions stay in any case
        #[arg(long, value_name = "N", value_parser = at_least_one)]
        keep: NonZeroUsize,
        /// Say what would be deleted, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Verify every release, and then sign it with exactly these keys
    Sign {
        #[command(flatten)]
        place: Where,
        /// A secret key file, or a key of your keyring; may be repeated
        #[arg(long = "key", value_name = "KEY", required = true)]
        keys: Vec<String>,
        /// Accept a present signature by this public key too, as when it has expired or its secret key is lost
        #[arg(long, value_name = "KEY")]
        signed_by: Vec<String>,
        /// Vouch for this release although it has no signature; may be repeated
        #[arg(long, value_name = "TAG")]
        unsigned: Vec<Name>,
        /// Verify, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

impl Where {
    fn with<T>(&self, dry_run: bool, act: impl FnOnce(&Channel) -> Result<T>) -> Result<T> {
        act(&Channel { store: &*store::open(&self.store)?, recipe: &self.recipe, dry_run })
    }
}

impl Args {
    pub fn run(self) -> Result<()> {
        let verb = |dry_run| if dry_run { "would be" } else { "is" };
        match self.action {
            Action::List { store, recipe, .. } => list(&store, recipe.as_deref())?,
            Action::Promote { place, tag, if_computed } => {
                let changed = place.with(false, |channel| channel.promote(&tag, if_computed))?;
                let (recipe, state) = (&place.recipe, "published");
                ui::json(
                    &json!({ "recipe": recipe, "tag": tag, "state": state, "changed": changed }),
                );
                ui::out(format!(
                    "{recipe} {tag} {} {state}",
                    if changed { "is now" } else { "was already" }
                ));
            }
            Action::Withdraw { place, tag, reason, keys, delete, dry_run } => {
                let keys = Keys::secret(&keys)?;
                let record =
                    place.with(dry_run, |channel| channel.withdraw(&tag, &reason, delete))?;
                let state = State::withdrawn(Some(&record));
                ui::json(&describe(&place.recipe, &tag, &state));
                ui::out(format!("{} {tag} {} {state}", place.recipe, verb(dry_run)));
                withdraw_packages(&place.store, &record, keys, dry_run)?;
            }
            Action::Prune { place, keep, dry_run } => {
                let deleted = place.with(dry_run, |channel| channel.prune(keep))?;
                let rows =
                    deleted.iter().map(|each| describe(&place.recipe, &each.tag, &each.state));
                ui::json(&json!({ "deleted": Vec::from_iter(rows), "dry_run": dry_run }));
                for RemoteRelease { tag, state, .. } in &deleted {
                    ui::out(format!("{} {tag} ({state}) {} deleted", place.recipe, verb(dry_run)));
                }
                if deleted.is_empty() {
                    ui::out("there is nothing to delete");
                }
            }
            Action::Sign { place, keys: names, signed_by, unsigned, dry_run } => {
                let keys = Keys::secret(&names)?;
                let trusted = Keys::public(&[names, signed_by].concat())?;
                let signing = Signing { keys: &keys, trusted: &trusted, unsigned: &unsigned };
                let tags = place.with(dry_run, |channel| channel.sign(&signing))?;
                ui::json(
                    &json!({ "signed": tags, "keys": keys.fingerprints(), "dry_run": dry_run }),
                );
                tags.iter().for_each(|tag| {
                    ui::out(format!("{} {tag} {} signed", place.recipe, verb(dry_run)))
                });
            }
        }
        Ok(())
    }
}

/// Every update of a suite leaves out what its store has withdrawn, so an empty one is enough.
fn withdraw_packages(
    store: &Destination,
    record: &Withdrawal,
    keys: Keys,
    dry_run: bool,
) -> Result<()> {
    let repository = Repository::open(&Place::Store(store.clone()), false)?;
    for channel in retrying(|| repository.suites_offering(record))? {
        if keys.is_empty() {
            let store = platform::quote(&store.to_string());
            ui::warn(format!(
                "apt still offers its packages, since taking them out needs the key; run\n    \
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

fn list(destination: &Destination, recipe: Option<&str>) -> Result<()> {
    // `publish` would create it, but here it can only be misspelt.
    if let Destination::Folder(path) = destination {
        fs_err::read_dir(path)?;
    }
    let store = store::open(destination)?;
    let mut rows = Vec::new();
    for release in retrying(|| store.releases(recipe, &[]))? {
        if release.state == State::Draft {
            continue;
        }
        let RemoteRelease { recipe, tag, state, time, files, .. } = &release;
        let recipe = recipe.as_deref().unwrap_or_default();
        let mut row = describe(recipe, tag, state);
        row["time"] = json!(time.to_string());
        row["size"] = json!(files.values().filter_map(|file| file.size).sum::<u64>());
        rows.push(row);
        ui::out(format!(
            "{} {} {} {state}",
            ui::escape(recipe),
            ui::escape(tag),
            time.strftime("%F")
        ));
    }
    ui::json(&json!({ "releases": rows }));
    Ok(())
}

fn describe(recipe: &str, tag: &str, state: &State) -> serde_json::Value {
    let mut row = json!(state);
    (row["recipe"], row["tag"]) = (json!(recipe), json!(tag));
    row
}
