//! Finds a file on the package index that pip is configured to use. `pip download` is not used,
//! because it installs unpinned build tools for an sdist and runs them.

use std::time::Duration;

use regex::Regex;
use url::Url;

use crate::sys::error::{Result, cannot_run};
use crate::sys::exec::Command;
use crate::sys::net;

pub const PIP: &str = "pip3";
const PYTHON: &str = "python3";
const PIP_LIMIT: Duration = Duration::from_secs(60);

pub fn sdist(package: &str, version: &str) -> Result<Url> {
    sdist_on(&index()?, package, version)
}

pub fn sdist_on(index: &str, package: &str, version: &str) -> Result<Url> {
    let what = format!("sdist of version {version}");
    file(index, package, &what, |name| is_sdist(name, package, version))
}

/// Returns the URL of the package's first file whose name `is_wanted` accepts. `what` describes
/// that file in the error message.
pub fn file(
    index: &str,
    package: &str,
    what: &str,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Url> {
    let page = net::parse_url(&format!("{}/{}/", index.trim_end_matches('/'), normalise(package)))?;
    let (base, html) = net::page(&page)?;
    let mut link = find_link(&base, &html, is_wanted).ok_or_else(|| {
        cannot_run!("{} lists no {what}", net::redacted(&page))
            .help("correct the pin, or point pip at an index that has it")
    })?;
    if link.origin() == page.origin() {
        let _ = (link.set_username(page.username()), link.set_password(page.password()));
    }
    Ok(link)
}

/// The index URL from pip's environment or configuration files, else pip's built-in default.
pub fn index() -> Result<String> {
    let settings = Command::new(PIP).args(["config", "list"]).stdout(PIP_LIMIT)?;
    let setting = |section| {
        let mut lines = settings.lines();
        lines.find_map(|line| {
            line.strip_prefix(section)?.strip_prefix(".index-url='")?.strip_suffix('\'')
        })
    };
    if let Some(set) = [":env:", "download", "global"].into_iter().find_map(setting) {
        return Ok(set.to_owned());
    }
    // No pip command prints the default, so read it from pip's source.
    let script = "from pip._internal.models.index import PyPI; print(PyPI.simple_url)";
    let output = Command::new(PYTHON).args(["-c", script]).stdout(PIP_LIMIT);
    let output = output.map_err(|error| {
        error.within("pip's default index is unknown").help("set PIP_INDEX_URL")
    })?;
    Ok(output.trim().to_owned())
}

fn find_link(base: &Url, html: &str, is_wanted: impl Fn(&str) -> bool) -> Option<Url> {
    let href = Regex::new(r#"(?i)href\s*=\s*["']([^"']+)["']"#).expect("a valid pattern");

    let mut links = href
        .captures_iter(html)
        .filter_map(|found| base.join(&found[1].replace("&amp;", "&")).ok());
    links.find(|link| is_wanted(link.path().rsplit('/').next().unwrap_or_default()))
}

fn is_sdist(name: &str, package: &str, version: &str) -> bool {
    // In a link, the `+` of a local version is escaped.
    name.replace("%2B", "+")
        .strip_suffix(&format!("-{version}.tar.gz"))
        .is_some_and(|name| normalise(name) == normalise(package))
}

/// A package's name in the normal form of PEP 503.
pub fn normalise(name: &str) -> String {
    let words: Vec<&str> = name.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
    words.join("-").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn picks_the_sdist_of_exactly_that_version() {
        let base = Url::parse("http://127.0.0.1/simple/a-b/").unwrap();
        let html = r#"<a href="../../f/a_b-1.2-py3-none-any.whl"></a> <a href="/f/a_b-0.1.2.tar.gz"></a>
            <a href="../../f/A_b-1.2.tar.gz#sha256=00"></a>"#;
        let link = find_link(&base, html, |name| is_sdist(name, "a.B", "1.2")).unwrap();
        assert_eq!(link.path(), "/f/A_b-1.2.tar.gz");
        assert_eq!(find_link(&base, html, |name| is_sdist(name, "a-b", "2")), None);
    }
}
