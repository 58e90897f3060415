//! The git commands that fetch sources and update pins.

use std::time::Duration;

use camino::Utf8Path;
use jiff::Timestamp;
use xshell::{Shell, cmd};

use super::Command;
use crate::sys::error::{Result, Retry, cannot_run, fault};
use crate::sys::offline;
use crate::sys::retry::retrying;
use crate::sys::types::Commit;

/// How long a host may stay silent before it counts as unreachable.
const REACH_LIMIT: Duration = Duration::from_secs(15);
const FETCH_LIMIT: Duration = Duration::from_secs(3600);

/// Git sets these inside a hook. They would redirect every command to the hook's repository.
const REPOSITORY_VARIABLES: [&str; 4] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"];

/// Runs a short command in `folder` and returns its output.
pub fn run(folder: &Utf8Path, arguments: &[&str]) -> Result<String> {
    let shell = Shell::new()?;
    let mut command = super::short_command("git", cmd!(shell, "git -C {folder} {arguments...}"));
    for name in REPOSITORY_VARIABLES {
        command = command.env_remove(name);
    }
    let output = command.output()?;
    if !output.status.success() {
        let stderr = super::tail(&String::from_utf8_lossy(&output.stderr));
        return Err(cannot_run!("`git {}` failed in {folder}{stderr}", arguments.join(" ")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}

/// The commit that `tag` names in the repository at `url`, if it has that tag.
pub fn remote_tag(url: &str, tag: &str) -> Result<Option<Commit>> {
    remote_commit(url, &format!("refs/tags/{tag}"))
}

pub fn remote_branch(url: &str, branch: &str) -> Result<Option<Commit>> {
    remote_commit(url, &format!("refs/heads/{branch}"))
}

fn remote_commit(url: &str, reference: &str) -> Result<Option<Commit>> {
    let peeled = format!("{reference}^{{}}");
    let listing = run_remote(url, &["ls-remote"], &[reference, &peeled], REACH_LIMIT)?;
    let target = |name: &str| {
        let mut rows = listing.lines().filter_map(|line| line.split_once('\t'));
        let (hash, _) = rows.find(|(_, listed)| *listed == name)?;
        hash.parse().ok()
    };
    // An annotated tag is an object of its own; the peeled row has its commit.
    Ok(target(&peeled).or_else(|| target(reference)))
}

/// The tags of the repository at `url` that parse as a `T`.
pub fn remote_tags<T: std::str::FromStr>(url: &str) -> Result<Vec<T>> {
    let listing = run_remote(url, &["ls-remote", "--tags", "--refs"], &[], REACH_LIMIT)?;
    Ok(listing.lines().filter_map(|line| line.split_once("refs/tags/")?.1.parse().ok()).collect())
}

/// Fetches one commit, without its history, into the bare `repository`.
pub fn fetch(repository: &Utf8Path, url: &str, commit: &Commit) -> Result<()> {
    fetch_with(repository, url, "--depth=1", &[&format!("{commit}:refs/heads/pinned")])
}

/// Fetches the history of a commit and of all tags, without any files, into the bare `repository`.
/// Returns the tags that the commit descends from.
pub fn tags_before<T: std::str::FromStr>(
    repository: &Utf8Path,
    url: &str,
    commit: &Commit,
) -> Result<Vec<T>> {
    let commit = commit.to_string();
    fetch_with(repository, url, "--filter=tree:0", &[&commit, "refs/tags/*:refs/tags/*"])?;
    let listing = run(repository, &["--git-dir=.", "tag", "--no-column", "--merged", &commit])?;
    Ok(listing.lines().filter_map(|tag| tag.parse().ok()).collect())
}

fn fetch_with(repository: &Utf8Path, url: &str, option: &str, wanted: &[&str]) -> Result<()> {
    let limits = ["-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=60"];
    let git_dir = format!("--git-dir={repository}");
    let command = [&limits[..], &[&git_dir, "fetch", "--no-tags", option]].concat();
    run_remote(url, &command, wanted, FETCH_LIMIT).map(drop)
}

/// When a commit of the bare `repository` was made.
pub fn commit_time(repository: &Utf8Path, commit: &str) -> Result<Timestamp> {
    let seconds = run(
        repository,
        &["--git-dir=.", "log", "-1", "--no-show-signature", "--format=%ct", commit],
    )?;
    let time = seconds.parse().ok().and_then(|seconds| Timestamp::from_second(seconds).ok());
    time.ok_or_else(|| fault!("the commit {commit} has no valid date"))
}

/// Runs a git command that contacts `url`, with retries. git exits with 128 for every error, so
/// only its message tells whether a failure is temporary.
fn run_remote(url: &str, command: &[&str], references: &[&str], limit: Duration) -> Result<String> {
    const CONNECTION_LOST: [&str; 6] = [
        "returned error: 5",
        "returned error: 429",
        "RPC failed",
        "early EOF",
        "Connection reset",
        "Empty reply",
    ];
    const HOST_UNREACHABLE: [&str; 2] = ["Could not resolve", "Failed to connect"];
    if !Utf8Path::new(url).exists() {
        offline::forbid(url)?;
    }
    let git = Command::new("git").env("GIT_TERMINAL_PROMPT", 0).env("LC_ALL", "C");
    let git = git.args(command).args(["--", url]).args(references);
    retrying(|| {
        git.run(limit).map_err(|error| {
            let says = |phrases: &[&str]| phrases.iter().any(|each| error.cause().contains(each));
            let retry = if says(&CONNECTION_LOST) {
                Some(Retry::ForMinutes)
            } else if says(&HOST_UNREACHABLE) {
                Some(Retry::ForSeconds)
            } else {
                None
            };
            error.with_retry(retry)
        })
    })
}

/// The path of a pin's submodule in a checkout.
pub fn submodule_path(pin: &str) -> String {
    format!("submodules/{pin}")
}
