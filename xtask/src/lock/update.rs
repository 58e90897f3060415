//! `lock --update` and `--follow`: moves source and SDK pins, and updates their revisions so that
//! different bytes never share a tag.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use itertools::Itertools;
use regex::Regex;
use toml_edit::InlineTable;

use super::{edit, resolve, source};
use crate::context::Context;
use crate::formats::plan::{Request, SdkSource};
use crate::formats::recipe::{
    Folder, Origin, Pin, PinSet, RocmLine, SdkIndex, SdkOrigin, SdkVersion, Versions,
};
use crate::formats::types::{Branch, Commit, Date, Name, Os, Revision, UpstreamTag, Values};
use crate::stages::plan;
use crate::sys::exec::git;
use crate::sys::{Cache, Error, Result, Scratch, cannot_run, net, ui};

/// `PIN=TARGET`. The target is parsed later, because its syntax depends on the kind of pin.
#[derive(Clone)]
pub struct Update {
    pub pin: String,
    pub target: String,
}

impl FromStr for Update {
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
    let updates: Vec<Update> = sources.chain(sdks).collect();
    if updates.is_empty() {
        return Err(cannot_run!("no pin of the set `{}` follows a branch or an index", pins.name)
            .help("run `lock --update PIN=branch:NAME` once, or choose another set with --pins"));
    }
    Ok(updates)
}

/// Moves pins of the request's pin set. An SDK moves only to a version that serves the request.
pub fn update(context: &mut Context, request: &Request, updates: &[Update]) -> Result<()> {
    let set = &request.pins;
    let before = context.recipes.pin_set(set)?;
    let mut changed_sdks = BTreeSet::new();
    for Update { pin, target } in updates {
        let pins = context.recipes.pin_set(set)?;
        // If a source and an SDK share a name, the SDK must be written as `sdks.NAME`.
        let source =
            pins.sources.keys().find(|name| name.as_str() == pin.trim_start_matches("sources."));
        let sdk = pins.sdks.keys().find(|name| name.as_str() == pin.trim_start_matches("sdks."));
        match (source, sdk) {
            (Some(name), _) => update_source(context, &pins, name, target)?,
            (_, Some(name)) => {
                if update_sdk(context, &pins, name, target, request)? {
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
    revise_users(context, &before, &changed_sdks)
}

/// Raises the revision of each source that is built with a changed SDK and has not itself moved.
/// The new SDK produces different bytes, which need a new tag.
fn revise_users(
    context: &mut Context,
    before: &PinSet,
    changed_sdks: &BTreeSet<Name>,
) -> Result<()> {
    let Context { recipes, policy, .. } = context;
    let request = Request { pins: before.name.to_string(), ..Request::default() };
    let plan = plan::plan(recipes, policy, &request)?;
    let users =
        plan.jobs().filter(|(_, job)| job.sdk().is_some_and(|sdk| changed_sdks.contains(&sdk.pin)));
    let by_pin =
        users.map(|(release, _)| &release.source).into_grouping_map_by(|source| &source.pin);
    // A recipe may have a higher revision than its pin.
    let highest = by_pin.max_by_key(|_, source| source.revision);
    let after = recipes.pin_set(&before.name)?;
    for (name, source) in highest.into_iter().sorted_by_key(|(name, _)| *name) {
        let (old, new) = (&before.sources[name], &after.sources[name]);
        if (&old.tag, old.date, old.revision) == (&new.tag, new.date, new.revision) {
            let next = source.revision.next();
            edit::table(recipes, &before.name, &["sources", name], |table| {
                edit::set(table, "revision", Some(i64::from(next)));
                if old.date.is_none() {
                    let reason = Some("Build with another version of ROCm.");
                    edit::add_to_changelog(table, changelog_entry(old, next, reason));
                }
            })?;
            ui::step("Revised", format!("{name} to revision {next}, since its SDK has changed"));
        }
    }
    Ok(())
}

/// Moves the pin of a TheRock SDK to a version, or to the newest version in an index. Returns
/// whether the version has changed.
fn update_sdk(
    context: &mut Context,
    pins: &PinSet,
    name: &Name,
    target: &str,
    request: &Request,
) -> Result<bool> {
    let old = &pins.sdks[name];
    let SdkOrigin::Therock(digests) = &old.from else {
        return Err(cannot_run!(
            "the SDK `{name}` of the pin set `{}` does not come from TheRock",
            pins.name
        )
        .help("edit its `version` and `from` by hand"));
    };
    let locations = &context.policy.rocm;
    let index =
        [SdkIndex::Latest, SdkIndex::Nightly].into_iter().find(|index| index.to_string() == target);
    let version = match index {
        Some(index) => {
            // AMD's versions do not all have every family.
            let mut needed = needed_tarballs(context, name, request)?;
            needed.extend(digests.keys().map(Name::to_string));
            newest(&locations.lines, index, &needed)?
        }
        None => target.parse().map_err(|cause| {
            Error::cannot_run(cause).help("give a version, `latest` or `nightly`")
        })?,
    };
    locations.line(&version).map_err(|cause| {
        Error::cannot_run(cause).help("add that ROCm version to policy/rocm.toml")
    })?;
    let is_changed = version != old.full_version();
    edit::table(&mut context.recipes, &pins.name, &["sdks", name], |table| {
        edit::set(table, "follow", index.map(|index| index.to_string()));
        if is_changed {
            edit::set(table, "version", Some(version.number.to_string()));
            edit::set(table, "nightly", version.nightly.map(|date| date.to_string()));
            // The digests belong to the old version's tarballs.
            edit::set(
                table,
                "from",
                Some(InlineTable::from_iter([("therock", InlineTable::new())])),
            );
        }
    })?;
    ui::step("Pinned", format!("{name} at ROCm {version}"));
    Ok(is_changed)
}

/// The keys of the tarballs of the SDK `name` that the requested recipes are built with.
fn needed_tarballs(context: &Context, name: &Name, request: &Request) -> Result<BTreeSet<String>> {
    let plan = plan::plan(&context.recipes, &context.policy, request)?;
    let used = resolve::sdks(context, &plan, request)?.into_iter().filter(|sdk| sdk.pin == *name);
    let keys = used.filter_map(|sdk| match sdk.from {
        SdkSource::Therock { key, .. } => Some(key.to_string()),
        _ => None,
    });
    Ok(keys.collect())
}

/// The newest version that has each tarball in `needed`. AMD uploads a version one family at a
/// time.
fn newest(lines: &[RocmLine], index: SdkIndex, needed: &BTreeSet<String>) -> Result<SdkVersion> {
    let is_nightly = index == SdkIndex::Nightly;
    let mut lines: Vec<&RocmLine> =
        lines.iter().filter(|line| line.nightly == is_nightly).collect();
    lines.sort_by_key(|line| &line.from);
    for line in lines.into_iter().rev() {
        let mut listed = tarballs(line)?.into_iter().rev();
        if let Some((version, _)) = listed.find(|(_, tarballs)| needed.is_subset(tarballs)) {
            return Ok(version);
        }
    }
    Err(cannot_run!(
        "no `{index}` index of policy/rocm.toml lists a version with all the tarballs that the recipes need"
    )
    .help("name a version, or correct the URLs in that file"))
}

/// Reads the index page of a ROCm line. Returns the `<os>-<family>` of each version's tarballs.
fn tarballs(line: &RocmLine) -> Result<BTreeMap<SdkVersion, BTreeSet<String>>> {
    let marks = Values::default()
        .with("os", "<os>")
        .with("family", "<family>")
        .with("version", "<version>");
    let url: String = line.tarball.fill(&marks).map_err(Error::cannot_run)?;
    let (folder, file) = url.rsplit_once('/').unwrap_or_default();
    let (_, page) = net::page(&net::parse_url(&format!("{folder}/"))?)
        .map_err(|error| error.or_help("check the network"))?;
    let name = regex::escape(file)
        .replace("<os>", "(?<os>linux|windows)")
        .replace("<family>", r"(?<family>[\w-]+?)")
        .replace("<version>", r"(?<version>\d+(?:\.\d+)+(?:a\d{8})?)");
    let mut listed = BTreeMap::<_, BTreeSet<_>>::new();
    for found in Regex::new(&name).map_err(Error::cannot_run)?.captures_iter(&page) {
        let part = |name| found.name(name).map_or("", |part| part.as_str());
        if let Some(version) = part("version").parse().ok().filter(|version| line.holds(version)) {
            listed.entry(version).or_default().insert(format!("{}-{}", part("os"), part("family")));
        }
    }
    Ok(listed)
}

/// Where a git pin is moved to.
enum Target {
    /// The newest tag of the pin's own series.
    Latest,
    /// The newest build number, or the newest version.
    LatestOf {
        is_build: bool,
    },
    Tag(UpstreamTag),
    Branch(Branch),
    Commit(Commit),
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':') {
            Some(("branch", name)) => name.parse().map(Self::Branch),
            Some(("commit", digits)) => digits.parse().map(Self::Commit),
            Some(("latest", "build")) => Ok(Self::LatestOf { is_build: true }),
            Some(("latest", "stable")) => Ok(Self::LatestOf { is_build: false }),
            _ if text == "latest" => Ok(Self::Latest),
            _ => text.parse().map(Self::Tag),
        }
    }
}

fn update_source(context: &mut Context, pins: &PinSet, name: &Name, target: &str) -> Result<()> {
    let Context { recipes, cache, .. } = context;
    let old = &pins.sources[name];
    let Origin::Git(url) = &old.from else {
        let remedy = "edit its tag, commit and archive by hand, remove its sha256, and run \
                      `lock --resolve`";
        return Err(
            cannot_run!("`{name}` of the pin set `{}` is not a git source", pins.name).help(remedy)
        );
    };
    let target = target.parse().map_err(|cause| {
        Error::cannot_run(cause).help(
            "give a tag, `latest`, `latest:stable`, `latest:build`, `branch:NAME`, or `commit:` \
             and all 40 digits",
        )
    })?;
    let with_help = |error: Error| error.or_help("check the network");
    let mut new = look_up(old, url, target, cache).map_err(with_help)?;
    let counts_builds = old.tag.is_build()
        || old.build.is_some()
        || recipes.versions(old)?.iter().any(Versions::counts_builds);
    if new.tag.is_build() || !counts_builds {
        new.build = None;
    } else if new.commit != old.commit || old.build.is_none() {
        new.build = Some(build_number(url, &new.commit, cache).map_err(with_help)?);
    }

    let is_same_day = new.date.is_some() && new.date == old.date;
    let is_new_version = !is_same_day && (new.tag != old.tag || new.date != old.date);
    // A nightly pin set must not move the pin of the stable set that it extends.
    let set = match new.date {
        Some(_) => pins.name.to_string(),
        None => edit::owner(recipes, pins, &["sources", name, "tag"])?,
    };
    let set = &set;
    edit::table(recipes, set, &["sources", name], |table| {
        // Nightlies are too many for a changelog.
        if is_new_version && old.date.is_none() && new.date.is_none() {
            edit::add_to_changelog(table, changelog_entry(old, old.revision.into(), None));
        }
        edit::set(table, "tag", Some(new.tag.to_string()));
        edit::set(table, "commit", Some(new.commit.to_string()));
        edit::set(table, "build", new.build.map(i64::from));
        edit::set(table, "date", new.date.map(|date| date.to_string()));
        edit::set(table, "branch", new.branch.as_ref().map(Branch::to_string));
        if is_same_day && new.commit != old.commit {
            // Two commits of one day must not share a tag.
            edit::set(table, "revision", Some(i64::from(old.revision.next())));
        } else if is_new_version {
            // Each version starts at revision 1. Removing the key is not enough if this set would
            // then inherit a revision from the set that it extends.
            let may_inherit = pins.extends.is_some() && old.revision != Revision::default();
            edit::set(table, "revision", if may_inherit { Some(1_i64) } else { None });
        }
    })?;
    if is_new_version {
        restart_revisions(recipes, name, set, &new)?;
    }
    report(name, old, &new);
    if (new.commit, &new.tag, new.build) == (old.commit, &old.tag, old.build) {
        return Ok(());
    }
    source::adapt(context, set, name, url, old).map_err(|error| error.within(name))
}

/// A revision belongs to one version, so it goes from each set that has inherited the new one.
fn restart_revisions(recipes: &mut Folder, name: &Name, moved_set: &str, new: &Pin) -> Result<()> {
    for set in recipes.pin_set_names()?.iter().filter(|set| set.as_str() != moved_set) {
        let pins = recipes.pin_set(set)?;
        let has_moved = pins.lineage.iter().any(|each| each.as_str() == moved_set)
            && pins.sources.get(name).is_some_and(|pin| {
                (&pin.tag, pin.commit, pin.date) == (&new.tag, new.commit, new.date)
                    && pin.revision != Revision::default()
            });
        if has_moved {
            edit::table(recipes, set, &["sources", name], |table| {
                edit::set(table, "revision", None::<i64>)
            })?;
        }
    }
    for recipe in recipes.recipe_names()? {
        let (written, _) = recipes.recipe(&recipe, Os::Linux)?;
        if written.pin == *name && written.revision != Revision::default() {
            ui::warn(format!("remove `revision` from {recipe}, since it was for the old version"));
        }
    }
    Ok(())
}

fn changelog_entry(pin: &Pin, revision: u32, text: Option<&str>) -> InlineTable {
    let mut entry = InlineTable::from_iter([("tag", pin.tag.as_str())]);
    entry.extend(pin.build.map(|number| ("build", i64::from(number))));
    entry.extend((revision > 1).then_some(("revision", i64::from(revision))));
    entry.extend(text.map(|text| ("text", text)));
    entry
}

/// The number of the `b` tag at a commit. Upstream numbers its builds by counting commits, so a
/// commit with no such tag gets the number that it would have.
fn build_number(url: &str, commit: &Commit, cache: &Cache) -> Result<u32> {
    let scratch = Scratch::new_in(cache.root())?;
    git::run(scratch.path(), &["init", "--quiet", "--bare", "--template="])?;
    let last = UpstreamTag::highest_of_series(true, git::tags_before(scratch.path(), url, commit)?);
    let (start, commits) = match &last {
        Some(tag) => (tag.number(), format!("refs/tags/{tag}..{commit}")),
        None => ("0", commit.to_string()),
    };
    let count = git::run(scratch.path(), &["--git-dir=.", "rev-list", "--count", &commits])?;
    let numbers = start.parse::<u32>().ok().zip(count.parse().ok());
    numbers.and_then(|(start, count)| start.checked_add(count)).ok_or_else(|| {
        cannot_run!("the build number of {commit} is too large").help("set `build` by hand")
    })
}

/// Asks the remote repository, and returns the pin as it would be at `target`.
fn look_up(old: &Pin, url: &str, target: Target, cache: &Cache) -> Result<Pin> {
    let missing = |what: String| cannot_run!("{url} has no {what}").help("check its spelling");
    let tagged = |tag: UpstreamTag| {
        let commit = git::remote_tag(url, &tag)?.ok_or_else(|| missing(format!("tag {tag}")))?;
        Ok(Pin { tag, commit, date: None, branch: None, ..old.clone() })
    };
    let (commit, branch) = match target {
        Target::Latest => return tagged(old.tag.newest_of(git::remote_tags(url)?)),
        Target::LatestOf { is_build } => {
            let newest = UpstreamTag::highest_of_series(is_build, git::remote_tags(url)?);
            let form = if is_build { "b7992" } else { "v1.8.4" };
            return tagged(newest.ok_or_else(|| missing(format!("tag like {form}")))?);
        }
        Target::Tag(tag) => return tagged(tag),
        Target::Commit(commit) => (commit, None),
        Target::Branch(name) => {
            let commit = git::remote_branch(url, &name)?;
            (commit.ok_or_else(|| missing(format!("branch {name}")))?, Some(name))
        }
    };
    // Keep the version of an unchanged commit, or a tag that upstream adds later would cause a
    // second release of the same source.
    if commit == old.commit && old.date.is_some() {
        return Ok(Pin { branch, ..old.clone() });
    }
    let scratch = Scratch::new_in(cache.root())?;
    git::run(scratch.path(), &["init", "--quiet", "--bare", "--template="])?;
    let tags = git::tags_before(scratch.path(), url, &commit).map_err(|error| {
        error.help(format!("check the network, and that {url} has the commit {commit}"))
    })?;
    let date = Date::from(git::commit_time(scratch.path(), &commit.to_string())?);
    let tag = old.tag.highest_final(tags).unwrap_or_else(|| old.tag.clone());
    Ok(Pin { tag, commit, date: Some(date), branch, ..old.clone() })
}

fn report(name: &str, old: &Pin, new: &Pin) {
    let version = new.tag.release_version(new.date, Revision::default());
    ui::step("Pinned", format!("{name} at {version}, {}", new.commit));
    match (old.date, new.date) {
        (Some(old), Some(new)) if new < old => ui::warn(format!(
            "the commit of `{name}` is older than the previous one, so existing installs will not upgrade to it"
        )),
        (None, None) if new.tag == old.tag && new.commit != old.commit => ui::warn(format!(
            "{version} now names other source; if it was published, raise the `revision` of `{name}`"
        )),
        _ => {}
    }
    let has_version_specific_settings = !old.patches().is_empty()
        || !old.known_defects.is_empty()
        || !old.cmake.is_empty()
        || old.lacks.is_some();
    if new.commit != old.commit && has_version_specific_settings {
        ui::warn(format!(
            "check that the patches, options, programs and known defects that the pin `{name}` \
             lists itself still apply"
        ));
    }
}
