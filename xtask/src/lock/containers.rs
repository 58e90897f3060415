//! containers/: each image installs what `doctor` asks for, with any pin set, for its recipes.

use std::collections::BTreeSet;

use crate::openpgp;
use crate::pipeline::needs;
use crate::plan::{Image, Plan};
use crate::recipe::Policy;
use crate::toolchain::host;

/// For downloads, the compiler cache, signatures and checkouts.
const ALWAYS: [&str; 4] = ["ca-certificates", "ccache", openpgp::TOOL, "git"];

pub fn files<'a>(
    plans: impl Iterator<Item = &'a Plan> + Clone,
    policy: &Policy,
) -> Vec<(String, String)> {
    let list = |image: Image| {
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
            format!("containers/{image}.packages"),
            packages.into_iter().map(|package| format!("{package}\n")).collect(),
        )
    };
    [Image::Cross, Image::Rocm].map(list).into()
}
