//! The generated part of debian/, the source package that builds the boards' packages. debian/rules
//! is written by hand and runs `crossdock release`, so both routes give the same files.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::formats::archive::EARLIEST;
use crate::formats::plan::{Plan, Release};
use crate::formats::recipe::Policy;
use crate::pipeline::needs;
use crate::stages::package::deb::{control, documents};
use crate::stages::toolchain::host;

const SOURCE: &str = "crossdock-engines";

pub fn files(plan: &Plan, policy: &Policy) -> Vec<(String, String)> {
    let for_boards = |release: &&Release| {
        release.jobs.iter().any(|job| !job.target.boards.is_empty() && job.deb.is_some())
    };
    let releases: Vec<&Release> = plan.releases.iter().filter(for_boards).collect();
    let mut packages = Vec::new();
    for &release in &releases {
        packages.extend(release.packages().map(|package| (release, package)));
    }
    let Some((_, first)) = packages.first() else { return Vec::new() };

    let tools: BTreeSet<String> =
        releases.iter().flat_map(|release| needs::tools_of(release)).collect();
    // dpkg refuses `:native` on a package that is Multi-Arch: foreign, and needs it on any other.
    let tools: BTreeSet<String> = tools
        .iter()
        .map(|tool| format!("{0}:native | {0}", host::package_of(tool, &policy.packages)))
        .collect();
    let mut control = format!(
        "# Written by `cargo xtask codegen` from recipes/.\nSource: {SOURCE}\nSection: {}\nPriority: optional\nMaintainer: {}\n\
         Build-Depends: {}\nRules-Requires-Root: no\nStandards-Version: 4.6.2\n",
        first.section,
        first.maintainer,
        tools.into_iter().join(",\n ")
    );
    let mut changes = String::new();
    for (release, package) in &packages {
        control += &format!(
            "\n{}",
            control::paragraph(release, package, &["${elf:Depends}".to_owned()], None)
        );
        changes += &format!("  * Build {} {}.\n", package.name, package.version);
    }
    // Each package has its own version, and the source's version must rise with any of them.
    let version = packages.iter().map(|(_, package)| package.version.replace('-', "+r")).join("+");
    let recipes = releases.iter().map(|release| release.recipe.as_str()).join(" ");
    let changelog = documents::entry(SOURCE, &version, &changes, &first.maintainer, EARLIEST);
    let files = [("control", control), ("changelog", changelog), ("recipes", recipes + "\n")];
    files.map(|(name, text)| (format!("debian/{name}"), text)).into()
}
