//! `lock --update` and `--follow`: what each pin is to become, and the revisions that follow from it.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{edit, sdks, sources};
use crate::formats::plan::Request;
use crate::formats::recipe::{Folder, PinSet};
use crate::formats::types::Name;
use crate::stages::plan;
use crate::sys::{Cache, Error, Result, cannot_run, ui};

/// `PIN=TARGET`, as it was typed. What a target may be depends on the kind of pin.
#[derive(Clone)]
pub struct Update {
    pub pin: String,
    pub target: String,
}

impl std::str::FromStr for Update {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (pin, target) =
            text.split_once('=').ok_or("write it as PIN=TAG, such as whisper=v1.8.4")?;
        Ok(Self { pin: pin.to_owned(), target: target.to_owned() })
    }
}

/// An update for each pin that follows a branch or an index.
pub fn followed(pins: &PinSet) -> Result<Vec<Update>> {
    let sources = pins.sources.iter().filter_map(|(name, pin)| {
        Some(Update {
            pin: format!("sources.{name}"),
            target: format!("branch:{}", pin.branch.as_ref()?),
        })
    });
    let sdks = pins.sdks.iter().filter_map(|(name, pin)| {
        Some(Update { pin: format!("sdks.{name}"), target: pin.follow?.to_string() })
    });
    let updates = Vec::from_iter(sources.chain(sdks));
    if updates.is_empty() {
        return Err(cannot_run!("no pin of the set `{}` follows a branch or an index", pins.name)
            .help("run `lock --update PIN=branch:NAME` once, or choose another set with --pins"));
    }
    Ok(updates)
}

pub fn update(recipes: &mut Folder, set: &str, updates: &[Update], cache: &Cache) -> Result<()> {
    let before = recipes.pin_set(set)?;
    let mut changed_sdks = BTreeSet::new();
    for Update { pin, target } in updates {
        let pins = recipes.pin_set(set)?;
        // A source and an SDK may share a name. It then means the source, unless it starts with `sdks.`.
        let source =
            pins.sources.keys().find(|name| ***name == *pin.trim_start_matches("sources."));
        let sdk = pins.sdks.keys().find(|name| ***name == *pin.trim_start_matches("sdks."));
        match (source, sdk) {
            (Some(name), _) => sources::update(recipes, &pins, name, target, cache)?,
            (_, Some(name)) => {
                if sdks::update(recipes, &pins, name, target)? {
                    changed_sdks.insert(name.clone());
                }
            }
            _ => {
                return Err(Error::unknown(
                    "pin",
                    pin,
                    pins.sources.keys().chain(pins.sdks.keys()).unique(),
                ));
            }
        }
    }
    revise_users(recipes, &before, &changed_sdks)
}

/// Another SDK gives other bytes, which need another tag, even if the source has not moved.
fn revise_users(
    recipes: &mut Folder,
    before: &PinSet,
    changed_sdks: &BTreeSet<Name>,
) -> Result<()> {
    let request = Request { pins: before.name.to_string(), ..Request::default() };
    let plan = plan::plan(recipes, &recipes.policy()?, &request)?;
    let users =
        plan.jobs().filter(|(_, job)| job.sdk().is_some_and(|sdk| changed_sdks.contains(&sdk.pin)));
    for source in users.map(|(release, _)| &release.source).unique_by(|source| &source.pin) {
        let old = &before.sources[&source.pin];
        if (&old.tag, old.date, old.revision) == (&source.tag, source.date, source.revision) {
            let next = old.revision.next();
            edit::table(recipes, &before.name, &["sources", &source.pin], |table| {
                edit::set(table, "revision", Some(i64::from(next)))
            })?;
            ui::step(
                "Revised",
                format!("{} to revision {next}, since its SDK has changed", source.pin),
            );
        }
    }
    Ok(())
}
