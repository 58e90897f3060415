//! Looks in the unpacked files for proof that a feature was compiled in.

use camino::Utf8Path;
use fs_err as fs;
use itertools::Itertools;
use memchr::memmem;

use super::Outcome;
use crate::formats::plan::TestPlan;
use crate::formats::recipe::{SmokeContent, SourceFiles};
use crate::sys::{Result, fault, files};

/// Fails early if the source lacks the files that a test will look for in the bundle.
pub fn require_sources(plan: TestPlan, source: &Utf8Path) -> Result<()> {
    for content in &plan.smoke.contents {
        let Some(sources) = &content.sources else { continue };
        if names_in(source, sources)?.is_empty() {
            return Err(fault!("the test `{}`: {}", content.name, no_match_message(sources))
                .help("correct its `sources` in `smoke.contents`"));
        }
    }
    Ok(())
}

fn names_in(source: &Utf8Path, sources: &SourceFiles) -> Result<Vec<String>> {
    let folder = source.join(sources.folder.as_str());
    let mut names = if folder.is_dir() { files::list(&folder)? } else { Vec::new() };
    names.retain(|name| sources.names.matches(name));
    names.retain(|name| !sources.except.iter().any(|glob| glob.matches(name)));
    Ok(names)
}

fn no_match_message(sources: &SourceFiles) -> String {
    format!("the source has no {}/{}", sources.folder, sources.names)
}

/// Searches the files in `folders`. Returns `None` if the test needs the source tree and there is
/// none.
pub(super) fn check(
    content: &SmokeContent,
    folders: &[&Utf8Path],
    source: Option<&Utf8Path>,
) -> Result<Option<Outcome>> {
    if content.sources.is_some() && source.is_none() {
        return Ok(None);
    }
    let mut sought: Vec<(String, Vec<u8>)> = Vec::new();
    if let Some(text) = &content.text {
        sought.push((format!("{:?}", text.to_string()), text.to_string().into_bytes()));
    }
    if let (Some(sources), Some(source)) = (&content.sources, source) {
        let from = source.join(sources.folder.as_str());
        let names = names_in(source, sources)?;
        if names.is_empty() {
            return Ok(Some(Err(no_match_message(sources))));
        }
        for name in names {
            sought.push((name.clone(), fs::read(from.join(name))?));
        }
    }

    let all = match sought.as_slice() {
        [(only, _)] => only.clone(),
        many => format!("all {} files", many.len()),
    };
    for folder in folders.iter().dedup().filter(|folder| folder.is_dir()) {
        for name in files::list(folder)?.iter().filter(|name| content.files.matches(name)) {
            let path = folder.join(name);
            if !sought.is_empty() && fs::symlink_metadata(&path)?.is_file() {
                let bytes = fs::read(path)?;
                sought.retain(|(_, needle)| memmem::find(&bytes, needle).is_none());
            }
        }
    }
    let absent: Vec<&str> = sought.iter().map(|(name, _)| name.as_str()).collect();
    let outcome = if absent.is_empty() {
        Ok(format!("{} holds {all}", content.files))
    } else {
        Err(format!("{} lacks {}", content.files, absent.join(", ")))
    };
    Ok(Some(outcome))
}
