//! The package lists in containers/. Each image gets the tools that its recipes need with any pin
//! set.

use std::collections::BTreeSet;

use crate::formats::plan::{ContainerImage, Plan};
use crate::formats::recipe::Policy;
use crate::pipeline::needs;
use crate::stages::toolchain::host;
use crate::sys::openpgp;

/// Every image needs these, for downloads, the compiler cache, signatures and checkouts.
const ALWAYS: [&str; 4] = ["ca-certificates", "ccache", openpgp::TOOL, "git"];

pub fn files(plans: &[Plan], policy: &Policy) -> Vec<(String, String)> {
    let mut files = Vec::new();
    for image in [ContainerImage::Cross, ContainerImage::Rocm] {
        let path = format!("containers/{}.packages", image.name());
        files.push((path, package_list(image, plans, policy)));
    }
    files
}

/// The Debian packages of one image, one on each line.
fn package_list(image: ContainerImage, plans: &[Plan], policy: &Policy) -> String {
    let mut tools: Vec<String> = ALWAYS.map(str::to_owned).into();
    for release in plans.iter().flat_map(|plan| &plan.releases) {
        if release.jobs.iter().any(|job| job.image() == image) {
            tools.extend(needs::tools_of(release));
        }
    }
    let mut packages = BTreeSet::new();
    for tool in &tools {
        let is_in_apt = !policy.packages.elsewhere.contains_key(tool.as_str());
        if is_in_apt {
            packages.insert(host::package_of(tool, &policy.packages));
        }
    }
    packages.into_iter().map(|package| format!("{package}\n")).collect()
}
