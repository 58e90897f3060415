//! Downloads a pinned source into the cache, verifies it, and extracts it with its patches applied.

mod git;
mod local;
mod patch;

use camino::{Utf8Path, Utf8PathBuf};
use jiff::Timestamp;
use url::Url;

pub use self::git::export_commit;
pub use self::local::{digest, inspect, update};
pub use self::patch::{PatchState, no_longer_needed, try_patch};
use crate::context::Context;
use crate::formats::recipe::{Folder, Origin};
use crate::formats::types::{Commit, InnerPath, Name, Sha256};
use crate::formats::{archive, plan};
use crate::sys::{Error, Result, cannot_run, download, files, pypi, ui};

/// The pin set for networks that reach only package registries.
const MIRROR: &str = "mirror";

/// A source that is available on this machine, and matches its pin.
pub struct FetchedSource {
    location: Location,
    patches: Vec<(Name, Vec<u8>)>,
}

enum Location {
    Git { repository: Utf8PathBuf, commit: Commit },
    Archive { file: Utf8PathBuf, folder: Option<InnerPath> },
    Local { path: Utf8PathBuf, digest: Sha256 },
}

/// The programs that are needed to fetch and patch this source.
pub fn tools(source: &plan::PlannedSource) -> impl Iterator<Item = &'static str> {
    let fetcher = match source.from {
        Origin::Git(_) => Some("git"),
        Origin::Pypi { .. } => Some(pypi::PIP),
        Origin::Archive { .. } | Origin::Local { .. } => None,
    };
    let patcher = if source.patches.is_empty() { None } else { Some(patch::TOOL) };
    fetcher.into_iter().chain(patcher)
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
            download::verified(cache, sha256, || url_of(&source.from, recipes))
                .map(|file| Location::Archive { file, folder: folder.clone() })
        }
    };
    let location = location.map_err(|error| {
        let other = if release.pins == MIRROR {
            ""
        } else {
            "; if it reaches only package registries, use `--pins mirror`"
        };
        error
            .or_help(format!("check the network{other}"))
            .within(format!("source `{}`", source.pin))
    })?;
    let patches =
        source.patches.iter().map(|patch| Ok((patch.name.clone(), recipes.patch(&patch.name)?)));
    Ok(FetchedSource { location, patches: patches.collect::<Result<_>>()? })
}

/// Downloads an archive that has no digest yet, and returns its digest.
pub fn resolve(context: &Context, origin: &Origin) -> Result<Sha256> {
    download::unverified(&context.cache, &url_of(origin, &context.recipes)?)
}

fn url_of(origin: &Origin, recipes: &Folder) -> Result<Url> {
    match origin {
        Origin::Pypi { package, version, .. } => pypi::sdist(package, version),
        other => archive_url(&other.to_string(), recipes),
    }
}

/// `written` is a URL, or a path relative to the folder of recipes.
pub fn archive_url(written: &str, recipes: &Folder) -> Result<Url> {
    if written.contains(':') {
        return crate::sys::net::parse_url(written);
    }
    let file = fs_err::canonicalize(recipes.path(written)).map_err(|error| {
        Error::from(error).help("write a full URL, or a path relative to the folder of recipes")
    })?;
    Url::from_file_path(file).map_err(|()| cannot_run!("{written} cannot be turned into a URL"))
}

impl FetchedSource {
    /// Writes the patched tree to the new folder `into`, and returns the date of the source.
    pub fn extract(&self, into: &Utf8Path) -> Result<Timestamp> {
        let date = match &self.location {
            Location::Git { repository, commit } => git::export(repository, commit, into)?,
            Location::Archive { file, folder } => extract_archive(file, folder.as_deref(), into)?,
            Location::Local { path, digest } => {
                local::copy(path, *digest, into)?;
                archive::EARLIEST
            }
        };
        for (name, text) in &self.patches {
            patch::apply(name, text, into, self.is_local())?;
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
        // A project would compute a wrong build number from a shallow git history.
        if inner.split('/').any(|part| part == ".git") { None } else { Some(inner) }
    })?;
    if files::list(into)?.is_empty() {
        return Err(cannot_run!(
            "the source archive has nothing in <top folder>/{}",
            folder.unwrap_or_default()
        )
        .help("correct the pin's `folder`, which is relative to the archive's top folder"));
    }
    Ok(date)
}

/// Removes each symlink under `folder` that points outside `tree`. No digest covers the target of
/// such a link, so a build that needs it must fail in the same way on every machine.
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
        ui::warn(format!("the symlink {name} is left out, because it points outside the source"));
        files::remove(&link)?;
    }
    Ok(())
}
