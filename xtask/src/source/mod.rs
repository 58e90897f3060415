//! Brings a pinned source into the cache, verifies it, and lays it out with its patches applied.

mod git;

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use jiff::Timestamp;
use url::Url;

use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::exec::Command;
use crate::files::Scratch;
use crate::recipe::{Folder, Origin};
use crate::types::{Commit, InnerPath, Name, Sha256};
use crate::{archive, download, plan, pypi, ui};

/// The pin set for networks that reach only package registries.
const MIRROR: &str = "mirror";

/// A source that is in the cache, and is what its pin says.
pub struct Source {
    stored: Stored,
    patches: Vec<(Name, Vec<u8>)>,
}

enum Stored {
    Git { repository: Utf8PathBuf, commit: Commit },
    Archive { file: Utf8PathBuf, folder: Option<InnerPath> },
}

/// The programs that getting this source takes.
pub fn tools(source: &plan::Source) -> impl Iterator<Item = &'static str> {
    let fetcher = match source.from {
        Origin::Git(_) => Some("git"),
        Origin::Pypi { .. } => Some(pypi::PIP),
        Origin::Archive { .. } => None,
    };
    fetcher.into_iter().chain((!source.patches.is_empty()).then_some("patch"))
}

pub fn fetch(release: &plan::Release, recipes: &Folder, cache: &Cache) -> Result<Source> {
    let source = &release.source;
    let stored = match &source.from {
        Origin::Git(url) => git::fetch(source, url, recipes, cache)
            .map(|repository| Stored::Git { repository, commit: source.commit }),
        Origin::Archive { sha256, folder, .. } | Origin::Pypi { sha256, folder, .. } => {
            let sha256 = sha256
                .ok_or_else(|| Error::cannot_run(format!("{} has no digest", source.from)))?;
            download::verified(cache, sha256, || address(&source.from))
                .map(|file| Stored::Archive { file, folder: folder.clone() })
        }
    };
    let stored = stored.map_err(|error| {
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
    Ok(Source { stored, patches: patches.collect::<Result<_>>()? })
}

/// Downloads an archive that has no digest yet, and returns the digest that it turns out to have.
pub fn resolve(origin: &Origin, cache: &Cache) -> Result<Sha256> {
    download::unverified(cache, &address(origin)?)
}

fn address(origin: &Origin) -> Result<Url> {
    match origin {
        Origin::Pypi { package, version, .. } => pypi::sdist(package, version),
        Origin::Git(url) | Origin::Archive { url, .. } => crate::net::address(url),
    }
}

impl Source {
    /// Writes the patched tree to the new folder `into`, and returns the date of the source.
    pub fn extract(&self, into: &Utf8Path) -> Result<Timestamp> {
        let date = match &self.stored {
            Stored::Git { repository, commit } => git::export(repository, commit, into)?,
            Stored::Archive { file, folder } => extract_archive(file, folder.as_deref(), into)?,
        };
        for (name, text) in &self.patches {
            ui::step("Patching", name);
            let scratch = Scratch::beside(into)?;
            let file = scratch.path().join(&**name);
            fs_err::write(&file, text)?;
            let options = [
                "--strip=1",
                "--fuzz=0",
                "--forward",
                "--batch",
                "--no-backup-if-mismatch",
                "--input",
            ];
            let output =
                Command::new("patch").args(options).arg(file).folder(into).output(Duration::MAX)?;
            if let Some(failure) = output.failure() {
                return Err(Error::fault(format!("the patch {name} {failure}"))
                    .help("refresh it for this source, or take it off the pin"));
            }
        }
        Ok(date.max(archive::EARLIEST))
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
    if crate::files::list(into)?.is_empty() {
        return Err(Error::cannot_run(format!(
            "the source archive has nothing in <top folder>/{}",
            folder.unwrap_or_default()
        ))
        .help("correct the pin's `folder`, which starts below the archive's top folder"));
    }
    Ok(date)
}
