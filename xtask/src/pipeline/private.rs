//! Searches a job's archives for the build machine's paths and passwords. The compiler remaps the
//! paths that it writes, but an option or a script of the project can embed one anywhere.

use std::io::{self, Read};

use camino::Utf8Path;
use memchr::memmem::Finder;

use crate::formats::archive::read;
use crate::formats::artifact::finding;
use crate::formats::manifest::{AssetKind, CheckResult, Finding, Status};
use crate::formats::plan::{Job, Release};
use crate::stages::seal::JobResult;
use crate::sys::{Cache, Error, Result, json, platform, redact, variable};

const CHECK: &str = "private";
const BUFFER: usize = 1 << 18;

/// A string that no asset may contain.
struct Private {
    finder: Finder<'static>,
    /// Describes the string in messages, without revealing it.
    what: &'static str,
}

/// Adds the result to the report of the job's archive. The Debian packages have the same files, so
/// they are not searched.
pub fn check(release: &Release, job: &Job, cache: &Cache, result: &mut JobResult) -> Result<()> {
    let texts = private_texts(release, job, cache);
    for (asset, report) in result.assets.iter().zip(&mut result.reports) {
        if asset.kind != AssetKind::Archive {
            continue;
        }
        let companions = asset.symbols.iter().chain(&asset.tests).map(|file| &file.name);
        let mut found = Vec::new();
        for name in [asset.entry_point()].into_iter().chain(companions) {
            let path = result.folder.join(name.as_str());
            found.extend(search(&path, &texts).map_err(|error| Error::from(error).within(name))?);
        }
        let status = if found.is_empty() { Status::Passed } else { Status::Failed };
        report.audit.checks.push(CheckResult { check: CHECK.to_owned(), status, detail: None });
        if !found.is_empty() {
            let leaks = finding::list(found.iter().map(|(path, what)| format!("{what} in {path}")));
            let remedy = "keep `{source}` and URLs with a password out of the options that \
                          are compiled in, or patch the project so that it does not record them";
            let error = finding::error(found, format!("it would publish {leaks}"), remedy);
            report.audit.findings.push(Finding { check: CHECK.to_owned(), ..error });
        }
    }
    Ok(())
}

fn private_texts(release: &Release, job: &Job, cache: &Cache) -> Vec<Private> {
    let mut texts = Vec::new();
    for folder in cache.folders() {
        for spelling in [folder.to_string(), platform::for_cmake(folder.as_str())] {
            texts.push((spelling, "the path of the builder's cache"));
        }
    }
    let remote_ccache = variable("CCACHE_REMOTE_STORAGE").unwrap_or_default();
    let with_urls = json::text(&(&release.source, &job.build, remote_ccache));
    texts.extend(redact::credentials_in(&with_urls).map(|secret| (secret, "a password")));
    texts.sort();
    texts.dedup();
    let private =
        |(text, what): (String, _)| Private { finder: Finder::new(&text).into_owned(), what };
    texts.into_iter().map(private).collect()
}

/// The name of each member that contains one of `texts`, with the description of that text.
fn search(archive: &Utf8Path, texts: &[Private]) -> io::Result<Vec<(String, &'static str)>> {
    let mut found = Vec::new();
    let mut buffer = Vec::with_capacity(2 * BUFFER);
    read::members(archive, &mut |member, content| {
        let what = match &member.kind {
            read::MemberKind::Symlink(target) => {
                first_in(&mut target.as_bytes(), texts, &mut buffer)?
            }
            _ => first_in(content, texts, &mut buffer)?,
        };
        if let Some(what) = what {
            found.push((member.name, what));
        }
        Ok(())
    })?;
    Ok(found)
}

fn first_in(
    content: &mut dyn Read,
    texts: &[Private],
    buffer: &mut Vec<u8>,
) -> io::Result<Option<&'static str>> {
    let longest = texts.iter().map(|text| text.finder.needle().len()).max().unwrap_or(0);
    buffer.clear();
    while content.take(BUFFER as u64).read_to_end(buffer)? > 0 {
        if let Some(text) = texts.iter().find(|text| text.finder.find(buffer).is_some()) {
            return Ok(Some(text.what));
        }
        // Keep the end of the buffer, because a match may span two reads.
        buffer.drain(..buffer.len().saturating_sub(longest));
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_found_across_reads() {
        let texts = [Private { finder: Finder::new("secret"), what: "it" }];
        for start in BUFFER - 7..=BUFFER {
            let bytes = [&vec![0; start][..], b"secret"].concat();
            let found = |mut bytes: &[u8]| first_in(&mut bytes, &texts, &mut Vec::new()).unwrap();
            assert_eq!((found(&bytes), found(&bytes[..start + 5])), (Some("it"), None));
        }
    }
}
