//! Brings a pinned source into the cache, verifies it, and lays it out with its patches applied.

mod git;
mod local;

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use jiff::Timestamp;
use url::Url;

pub use self::local::{digest, inspect, update};
use crate::context::Context;
use crate::formats::recipe::{Folder, Origin};
use crate::formats::types::{Commit, InnerPath, Name, Sha256};
use crate::formats::{archive, plan};
use crate::sys::{Command, Error, Result, Scratch, cannot_run, download, fault, files, pypi, ui};

/// The pin set for networks that reach only package registries.
const MIRROR: &str = "mirror";

/// A source that is in the cache, and is what its pin says.
pub struct FetchedSource {
    location: Location,
    patches: Vec<(Name, Vec<u8>)>,
}

enum Location {
    Git { repository: Utf8PathBuf, commit: Commit },
    Archive { file: Utf8PathBuf, folder: Option<InnerPath> },
    Local { path: Utf8PathBuf, digest: Sha256 },
}

/// The programs that getting this source takes.
pub fn tools(source: &plan::PlannedSource) -> impl Iterator<Item = &'static str> {
    let fetcher = match source.from {
        Origin::Git(_) => Some("git"),
        Origin::Pypi { .. } => Some(pypi::PIP),
        Origin::Archive { .. } | Origin::Local { .. } => None,
    };
    fetcher.into_iter().chain((!source.patches.is_empty()).then_some(PATCH_TOOL))
}

pub fn fetch(context: &Context, release: &plan::Release) -> Result<FetchedSource> {
    let Context { recipes, cache, .. } = context;
    let source = &release.source;
    let location = match &source.from {
        Origin::Local { path, digest } => {
            Ok(Location::Local { path: path.clone(), digest: *digest })
        }
        Origin::Git(url) => git::fetch(context, source, url)
            .map(|repository| Location::Git { repository, commit: source.commit }),
        Origin::Archive { sha256, folder, .. } | Origin::Pypi { sha256, folder, .. } => {
            let sha256 = sha256.ok_or_else(|| cannot_run!("{} has no digest", source.from))?;
            download::verified(cache, sha256, || address(&source.from, recipes))
                .map(|file| Location::Archive { file, folder: folder.clone() })
        }
    };
    let location = location.map_err(|error| {
        let other = if *release.pins == *MIRROR {
            ""
        } else {
            "; on one that reaches only package registries, use `--pins mirror`"
        };
        error
            .or_help(format!("check the network{other}"))
            .within(format!("source `{}`", source.pin))
    })?;
    let patches =
        source.patches.iter().map(|patch| Ok((patch.name.clone(), recipes.patch(&patch.name)?)));
    Ok(FetchedSource { location, patches: patches.collect::<Result<_>>()? })
}

/// Downloads an archive that has no digest yet, and returns the digest that it turns out to have.
pub fn resolve(context: &Context, origin: &Origin) -> Result<Sha256> {
    download::unverified(&context.cache, &address(origin, &context.recipes)?)
}

fn address(origin: &Origin, recipes: &Folder) -> Result<Url> {
    match origin {
        Origin::Pypi { package, version, .. } => pypi::sdist(package, version),
        other => archive_address(&other.to_string(), recipes),
    }
}

/// `written` is a URL, or a path from the folder of recipes.
pub fn archive_address(written: &str, recipes: &Folder) -> Result<Url> {
    if written.contains(':') {
        return crate::sys::net::address(written);
    }
    let file = fs_err::canonicalize(recipes.path(written)).map_err(|error| {
        Error::from(error).help("write a URL in full, or a path from the folder of recipes")
    })?;
    Url::from_file_path(file).map_err(|()| cannot_run!("{written} has no URL"))
}

impl FetchedSource {
    /// Writes the patched tree to the new folder `into`, and returns the date of the source.
    pub fn extract(&self, into: &Utf8Path) -> Result<Timestamp> {
        let date = match &self.location {
            Location::Git { repository, commit } => git::export(repository, commit, into)?,
            Location::Archive { file, folder } => extract_archive(file, folder.as_deref(), into)?,
            Location::Local { path, digest } => {
                local::copy(path, *digest, into).map(|()| archive::EARLIEST)?
            }
        };
        for (name, text) in &self.patches {
            apply_patch(name, text, into, self.is_local())?;
        }
        if !self.is_local() {
            remove_escaping_symlinks(into, into)?;
        }
        Ok(date.max(archive::EARLIEST))
    }

    /// Only a local checkout can have changed since it was last extracted.
    pub fn is_local(&self) -> bool {
        matches!(self.location, Location::Local { .. })
    }
}

fn extract_archive(file: &Utf8Path, folder: Option<&str>, into: &Utf8Path) -> Result<Timestamp> {
    let date = archive::unpack(file, into, |name| {
        let mut inner = name.split_once('/')?.1;
        if let Some(folder) = folder {
            inner = inner.strip_prefix(folder)?.strip_prefix('/')?;
        }
        // A shallow history would give the build a wrong number.
        inner.split('/').all(|part| part != ".git").then_some(inner)
    })?;
    if crate::sys::files::list(into)?.is_empty() {
        return Err(cannot_run!(
            "the source archive has nothing in <top folder>/{}",
            folder.unwrap_or_default()
        )
        .help("correct the pin's `folder`, which starts below the archive's top folder"));
    }
    Ok(date)
}

// Applies a pin's patches, exactly.

const PATCH_TOOL: &str = "patch";

/// A local checkout `may_have_it` already.
fn apply_patch(name: &str, text: &[u8], tree: &Utf8Path, may_have_it: bool) -> Result<()> {
    let scratch = Scratch::beside(tree)?;
    let file = scratch.path().join(name);
    fs_err::write(&file, text)?;
    let failure = |options: &[&str]| {
        let patch =
            Command::new(PATCH_TOOL).args(["--strip=1", "--fuzz=0", "--no-backup-if-mismatch"]);
        let patch = patch.args(["--input", file.as_str()]);
        patch.args(options).folder(tree).output(Duration::MAX).map(|output| output.failure())
    };
    if may_have_it && failure(&["--reverse", "--force", "--dry-run"])?.is_none() {
        ui::step("Found", format!("{name} in the checkout"));
        return Ok(());
    }
    ui::step("Patching", name);
    failure(&["--forward", "--batch"])?.map_or(Ok(()), |failure| {
        Err(fault!("the patch {name} {failure}")
            .help("refresh it for this source, or take it off the pin"))
    })
}

// Keeps the files of the build machine out of a source tree.

/// Removes each symlink under `folder` that leads out of `tree`. No digest covers what it would
/// lead to, so a build that needs one must fail, and on every machine alike.
pub fn remove_escaping_symlinks(folder: &Utf8Path, tree: &Utf8Path) -> Result<()> {
    let top = files::canonical(tree)?;
    let mut escaping = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        if !entry.path_is_symlink() {
            continue;
        }
        let link = files::utf8(entry.into_path())?;
        let target = fs_err::read_link(&link)?;
        let end = files::canonical(files::parent(&link).as_std_path().join(&target))?;
        if target.has_root() || !end.starts_with(&top) {
            escaping.push(link);
        }
    }
    for link in escaping {
        let name = ui::escape(link.strip_prefix(tree).unwrap_or(&link).as_str());
        ui::warn(format!("the symlink {name} is left out, since it leads out of the source"));
        files::remove(&link)?;
    }
    Ok(())
}
