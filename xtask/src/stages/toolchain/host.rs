//! Programs of the build machine: which are missing, and how to get them.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::formats::recipe::Packages;
use crate::formats::types::Os;
use crate::sys::{Result, cannot_run, exec, platform, ui};

/// The Debian package that holds a program.
pub fn package_of<'a>(program: &'a str, known: &'a Packages) -> &'a str {
    known.tools.get(program).map_or(program, |package| package.as_str())
}

/// Succeeds if every program is on PATH, after installing the missing ones if `install` allows.
pub fn require(programs: &BTreeSet<String>, known: &Packages, install: bool) -> Result<()> {
    let missing = || {
        programs.iter().map(String::as_str).filter(|name| exec::find(name).is_none()).collect_vec()
    };
    let absent = missing();
    if absent.is_empty() {
        return Ok(());
    }
    if let Some((name, how)) =
        known.elsewhere.iter().find(|(name, _)| absent.contains(&name.as_ref()))
    {
        return Err(
            cannot_run!("missing tools: {}; apt has no {name}", absent.join(", ")).help(how)
        );
    }
    if platform::OS == Os::Windows {
        return Err(cannot_run!("missing tools: {}", absent.join(", "))
            .help("install them, and add their folders to PATH"));
    }
    let packages: BTreeSet<&str> =
        absent.iter().map(|program| package_of(program, known)).collect();
    let packages: Vec<&str> = packages.into_iter().collect();
    let commands = apt_commands(&packages, platform::is_root());
    let by_hand = commands.each_ref().map(|words| words.join(" ")).join(" && ");
    if !install {
        return Err(cannot_run!("missing tools: {}", absent.join(", "))
            .help(format!("add --install-tools, or run: {by_hand}")));
    }

    ui::step("Installing", packages.join(" "));
    let [update, installation] = commands.map(|words| {
        // In our own process group, so that sudo can ask for a password.
        let apt = duct::cmd(words[0], &words[1..]).env("DEBIAN_FRONTEND", "noninteractive");
        apt.full_env(exec::variables_for(words[0])).stdout_to_stderr()
    });
    // One broken third-party source fails the update, even though Debian's own lists were fetched.
    if let Err(error) = update.run() {
        ui::warn(format!("the package lists may be out of date: {error}"));
    }
    installation.run().map_err(|error| {
        cannot_run!("cannot install the tools: {error}")
            .help(format!("on Debian or Ubuntu, run: {by_hand}"))
    })?;
    match missing().as_slice() {
        [] => Ok(()),
        still => Err(cannot_run!("installed, but not on PATH: {}", still.join(", "))
            .help("add /usr/bin to PATH")),
    }
}

fn apt_commands<'a>(packages: &[&'a str], is_root: bool) -> [Vec<&'a str>; 2] {
    let apt: &[&str] = if is_root { &["apt-get"] } else { &["sudo", "apt-get"] };
    [
        [apt, &["update"]].concat(),
        [apt, &["install", "-y", "--no-install-recommends"], packages].concat(),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_root_goes_without_sudo() {
        let install = |is_root| apt_commands(&["cmake"], is_root)[1].join(" ");
        assert_eq!(install(true), "apt-get install -y --no-install-recommends cmake");
        assert_eq!(install(false), "sudo apt-get install -y --no-install-recommends cmake");
    }
}
