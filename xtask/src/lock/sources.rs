//! Moves a git pin to a tag, a branch or a commit.

use std::str::FromStr;

use super::edit;
use crate::formats::recipe::{Folder, InputOrigin, Origin, Pin, PinSet};
use crate::formats::types::{Branch, Commit, Date, Name, Revision, UpstreamTag};
use crate::sys::exec::git;
use crate::sys::{Cache, Error, Result, Scratch, cannot_run, ui};

enum Target {
    Latest,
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
            _ if text == "latest" => Ok(Self::Latest),
            _ => text.parse().map(Self::Tag),
        }
    }
}

pub fn update(
    recipes: &mut Folder,
    pins: &PinSet,
    name: &Name,
    target: &str,
    cache: &Cache,
) -> Result<()> {
    let old = &pins.sources[name];
    let Origin::Git(url) = &old.from else {
        return Err(cannot_run!("`{name}` of the pin set `{}` is not a git source", pins.name)
.help("edit its tag, commit and archive by hand, take out its sha256, and run `lock --resolve`"));
    };
    let target = target.parse().map_err(|cause| {
        Error::cannot_run(cause)
            .help("give a tag, `latest`, `branch:NAME`, or `commit:` and all 40 digits")
    })?;
    let new =
        look_up(old, url, target, cache).map_err(|error| error.or_help("check the network"))?;

    let revision = if new.date.is_some() && new.date == old.date && new.commit != old.commit {
        // Two commits of one day must not share a tag.
        Some(Some(old.revision.next()))
    } else if (&new.tag, new.date) != (&old.tag, old.date)
        && (new.date.is_none() || new.date != old.date)
    {
        // A revision counts the releases of one version. A set that extends another would inherit it.
        Some((pins.extends.is_some() && old.revision != Revision::default()).then_some(1))
    } else {
        None
    };
    // A nightly must not move the stable pin that its set extends.
    let set = match new.date {
        Some(_) => &pins.name,
        None => edit::nearest(recipes, pins, &["sources", name, "tag"])?,
    };
    edit::table(recipes, set, &["sources", name], |table| {
        edit::set(table, "tag", Some(new.tag.to_string()));
        edit::set(table, "commit", Some(new.commit.to_string()));
        edit::set(table, "date", new.date.map(|date| date.to_string()));
        edit::set(table, "branch", new.branch.as_ref().map(Branch::to_string));
        if let Some(revision) = revision {
            edit::set(table, "revision", revision.map(i64::from));
        }
    })?;
    if new.tag != old.tag {
        forget_digests_of_inputs(recipes, set, name, old)?;
    }
    report(name, old, &new);
    Ok(())
}

/// An input that is named after the tag is now another file. Its address is written in `set` too,
/// since a set that it extends keeps the old tag and the old digest.
fn forget_digests_of_inputs(recipes: &mut Folder, set: &str, name: &str, pin: &Pin) -> Result<()> {
    for (input, spec) in &pin.inputs {
        let InputOrigin::Archive { url, folder, .. } = &spec.from else { continue };
        if url.mentions(Pin::UPSTREAM_TAG) {
            edit::table(
                recipes,
                set,
                &["sources", name, "inputs", input, "from", "archive"],
                |table| {
                    edit::set(table, "url", Some(url.to_string()));
                    edit::set(table, "folder", folder.as_ref().map(ToString::to_string));
                    edit::set(table, "sha256", None::<String>);
                },
            )?;
            ui::warn(format!(
                "the input `{input}` of `{name}` has no digest for this tag; run `lock --resolve`"
            ));
        }
    }
    Ok(())
}

/// The pin as it would be at `target`.
fn look_up(old: &Pin, url: &str, target: Target, cache: &Cache) -> Result<Pin> {
    let missing = |what: String| cannot_run!("{url} has no {what}").help("check its spelling");
    let tagged = |tag: UpstreamTag| {
        let commit = git::remote_tag(url, &tag)?.ok_or_else(|| missing(format!("tag {tag}")))?;
        Ok(Pin { tag, commit, date: None, branch: None, ..old.clone() })
    };
    let (commit, branch) = match target {
        Target::Latest => return tagged(old.tag.newest_of(git::remote_tags(url)?)),
        Target::Tag(tag) => return tagged(tag),
        Target::Commit(commit) => (commit, None),
        Target::Branch(name) => {
            let commit = git::remote_branch(url, &name)?;
            (commit.ok_or_else(|| missing(format!("branch {name}")))?, Some(name))
        }
    };
    // A tag that upstream adds later must not give the same source a second release.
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
            "the commit of `{name}` is older than the one before it, so users of that one will not be offered it"
        )),
        (None, None) if new.tag == old.tag && new.commit != old.commit => ui::warn(format!(
            "{version} now names other source; if it was published, raise the `revision` of `{name}`"
        )),
        _ => {}
    }
    if new.commit != old.commit
        && !(old.patches.is_empty()
            && old.known_defects.is_empty()
            && old.cmake.is_empty()
            && old.inputs.is_empty()
            && old.lacks.is_empty())
    {
        ui::warn(format!(
            "check that the patches, options, inputs, programs and known defects of `{name}` still apply"
        ));
    }
}
