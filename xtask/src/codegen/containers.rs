//! containers/: each image installs what `doctor` asks for, with any pin set, for its recipes.

use std::collections::BTreeSet;

use crate::formats::plan::{ContainerImage, Plan};
use crate::formats::recipe::Policy;
use crate::pipeline::needs;
use crate::stages::toolchain::host;
use crate::sys::openpgp;

/// Every image needs these, for downloads, the compiler cache, signatures and checkouts.
const ALWAYS: [&str; 4] = ["ca-certificates", "ccache", openpgp::TOOL, "git"];

pub fn files<'a>(
    plans: impl Iterator<Item = &'a Plan> + Clone,
    policy: &Policy,
) -> Vec<(String, String)> {
    let list = |image: ContainerImage| {
        let releases = plans
            .clone()
            .flat_map(|plan| &plan.releases)
            .filter(|release| release.jobs.iter().any(|job| job.image() == image));
        let tools: Vec<String> =
            releases.flat_map(needs::tools_of).chain(ALWAYS.map(str::to_owned)).collect();
        let from_apt = tools
            .iter()
            .filter(|tool| policy.packages.elsewhere.keys().all(|other| **other != ***tool));
        let packages: BTreeSet<&str> =
            from_apt.map(|tool| host::package_of(tool, &policy.packages)).collect();
        (
            format!("containers/{}.packages", image.name()),
            packages.into_iter().map(|package| format!("{package}\n")).collect(),
        )
    };
    [ContainerImage::Cross, ContainerImage::Rocm].map(list).into()
}
