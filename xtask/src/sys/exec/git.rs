//! Git, for sources and for the lock.

use std::time::Duration;

use camino::Utf8Path;
use xshell::{Shell, cmd};

use super::Command;
use crate::sys::error::{Error, Result, Retry};
use crate::sys::retry::retrying;
use crate::sys::types::Commit;

/// How long a host may stay silent before it counts as unreachable.
const REACH_LIMIT: Duration = Duration::from_secs(15);
const FETCH_LIMIT: Duration = Duration::from_secs(3600);

/// Set inside a git hook, where they would point every command at the caller's repository.
const REPOSITORY_VARIABLES: [&str; 4] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"];

/// Runs a short command in `folder` and returns its output.
pub fn run(folder: &Utf8Path, arguments: &[&str]) -> Result<String> {
    let shell = Shell::new()?;
    let mut command = super::short_command(cmd!(shell, "git -C {folder} {arguments...}"));
    for name in REPOSITORY_VARIABLES {
        command = command.env_remove(name);
    }
    let output = command.output()?;
    if !output.status.success() {
        let said = super::tail(&String::from_utf8_lossy(&output.stderr));
        return Err(Error::cannot_run(format!(
            "`git {}` failed in {folder}{said}",
            arguments.join(" ")
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}

/// The commit that `tag` names in the repository at `url`, if it has that tag.
pub fn remote_tag(url: &str, tag: &str) -> Result<Option<Commit>> {
    let plain = format!("refs/tags/{tag}");
    let peeled = format!("{plain}^{{}}");
    let listing = ask_remote(&["ls-remote", "--", url, &plain, &peeled], REACH_LIMIT)?;
    let target = |name: &str| {
        let mut rows = listing.lines().filter_map(|line| line.split_once('\t'));
        rows.find(|row| row.1 == name).and_then(|row| row.0.parse().ok())
    };
    // An annotated tag is an object of its own; the peeled row has its commit.
    Ok(target(&peeled).or_else(|| target(&plain)))
}

/// The tags of the repository at `url` that parse as a `T`.
pub fn remote_tags<T: std::str::FromStr>(url: &str) -> Result<Vec<T>> {
    let listing = ask_remote(&["ls-remote", "--tags", "--refs", "--", url], REACH_LIMIT)?;
    Ok(listing.lines().filter_map(|line| line.split_once("refs/tags/")?.1.parse().ok()).collect())
}

/// Fetches one commit, without its history, into the bare `repository`.
pub fn fetch(repository: &Utf8Path, url: &str, commit: &Commit) -> Result<()> {
    let options = [
        "-c",
        "http.lowSpeedLimit=1",
        "-c",
        "http.lowSpeedTime=60",
        "fetch",
        "--depth=1",
        "--no-tags",
    ];
    let (place, wanted) =
        (format!("--git-dir={repository}"), format!("{commit}:refs/heads/pinned"));
    ask_remote(&[&[&*place], &options[..], &["--", url, &wanted]].concat(), FETCH_LIMIT).map(drop)
}

/// git exits with 128 whatever went wrong, so its words tell whether that may pass.
fn ask_remote(arguments: &[&str], limit: Duration) -> Result<String> {
    const BROKEN: [&str; 6] = [
        "returned error: 5",
        "returned error: 429",
        "RPC failed",
        "early EOF",
        "Connection reset",
        "Empty reply",
    ];
    const UNREACHED: [&str; 2] = ["Could not resolve", "Failed to connect"];
    let git = Command::new("git").env("GIT_TERMINAL_PROMPT", 0).env("LC_ALL", "C").args(arguments);
    retrying(|| {
        git.run(limit).map_err(|error| {
            let says = |signs: &[&str]| signs.iter().any(|sign| error.cause().contains(sign));
            let retry = (says(&BROKEN).then_some(Retry::ForMinutes))
                .or(says(&UNREACHED).then_some(Retry::ForSeconds));
            error.with_retry(retry)
        })
    })
}

/// Where a checkout keeps the gitlink of a pin.
pub fn submodule_path(pin: &str) -> String {
    format!("submodules/{pin}")
}
