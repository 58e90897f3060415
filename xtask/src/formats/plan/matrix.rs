//! Converts the plan to GitHub Actions job matrices.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Job, Plan, Release};
use crate::formats::recipe::{InputOrigin, Interpreter};
use crate::formats::types::Os;

impl Plan {
    /// A row for each job.
    pub fn matrix(&self) -> Value {
        let rows = self.jobs().map(|(release, job)| {
            // A glob that matches the job's rows in the device matrix.
            let device_code =
                device_prefix(release, job).map(|prefix| match &job.target.isas[..] {
                    [only] => format!("{prefix}-{only}"),
                    isas => format!("{prefix}-{{{}}}", isas.iter().join(",")),
                });
            let mut row = row(release, job);
            row["job"] = json!(job.id);
            row["tag"] = json!(release.tag);
            if let Some(last_good) = &release.last_good {
                row["last-good"] = json!(last_good.to_string());
            }
            row["target"] = json!(job.target.name);
            row["device-code"] = json!(device_code.unwrap_or_default());
            row["host-code"] = json!(self.shared_host_code(release, job).unwrap_or_default());
            row
        });
        json!({ "include": rows.collect::<Vec<_>>() })
    }

    /// A row for each ISA whose device code must be compiled, even if several jobs share that code.
    pub fn device_matrix(&self) -> Value {
        let mut jobs: Vec<_> = self.jobs().collect();
        // Prefer a job that bundles ROCm, because a single family's SDK is the smaller download.
        jobs.sort_by_key(|(_, job)| !job.build.toolchain.bundles_rocm());
        let mut rows = BTreeMap::new();
        for (release, job) in jobs {
            let Some((prefix, rocm)) = device_prefix(release, job).zip(job.sdk()) else {
                continue;
            };
            for isa in &job.target.isas {
                let mut row = row(release, job);
                row["job"] = json!(format!("{prefix}-{isa}"));
                // The cache is content-addressed, so its key omits the tag and later tags reuse it.
                row["cache"] = json!(format!(
                    "device-{}-{}-rocm{}-{isa}",
                    release.source.pin, job.target.os, rocm.version
                ));
                row["isa"] = json!(isa);
                row["runner"] = json!(job.resources.device_runner);
                row["rocm"] = json!(rocm.version);
                rows.entry(format!("{prefix}-{isa}")).or_insert(row);
            }
        }
        json!({ "include": rows.into_values().collect::<Vec<_>>() })
    }

    /// A row for each combination of source and SDK whose host code several jobs share.
    pub fn host_matrix(&self) -> Value {
        let mut rows = BTreeMap::new();
        // Prefer a job that bundles ROCm, because a single family's SDK is the smaller download.
        for (release, job) in
            self.jobs().sorted_by_key(|(_, job)| !job.build.toolchain.bundles_rocm())
        {
            let Some(name) = self.shared_host_code(release, job) else { continue };
            let mut row = row(release, job);
            row["job"] = json!(name);
            row["only"] = json!(job.id);
            rows.entry(name).or_insert(row);
        }
        json!({ "include": rows.into_values().collect::<Vec<_>>() })
    }

    /// The name of the job's row in the host matrix.
    fn shared_host_code(&self, release: &Release, job: &Job) -> Option<String> {
        let name = host_code(release, job)?;
        let sharers =
            self.jobs().filter(|(release, job)| host_code(release, job).as_ref() == Some(&name));
        if sharers.count() > 1 { Some(name) } else { None }
    }
}

fn row(release: &Release, job: &Job) -> Value {
    let has_input =
        |is: fn(&InputOrigin) -> bool| job.build.inputs.iter().any(|input| is(&input.from));
    let interpreter = job.build.python.as_ref().map(|python| &python.pin.from);
    let uses_conda = matches!(interpreter, Some(Interpreter::Conda(_)))
        || has_input(|from| matches!(from, InputOrigin::Conda(_)))
        || (job.host() == Os::Linux
            && has_input(|from| matches!(from, InputOrigin::Npm { node, .. } if !node.is_empty())));
    let flag = |is_set| if is_set { "true" } else { "" };
    json!({
        "recipe": release.recipe,
        "os": job.target.os,
        "host": job.host(),
        "runner": job.resources.runner,
        "image": job.image().name(),
        // apt lacks these tools or has too old a version, so the workflow installs them separately.
        "micromamba": flag(uses_conda),
        "node": flag(has_input(|from| matches!(from, InputOrigin::Npm { .. }))),
    })
}

/// On Windows each family's SDK brings the compiler, so no host code is shared.
fn host_code(release: &Release, job: &Job) -> Option<String> {
    if job.build.device_targets.is_empty() || job.host() != Os::Linux {
        return None;
    }
    let rocm = job.sdk()?;
    Some(format!("host-{}-{}-rocm{}", release.source.pin, job.target.os, rocm.version))
}

fn device_prefix(Release { source, .. }: &Release, job: &Job) -> Option<String> {
    if job.build.device_targets.is_empty() {
        return None;
    }
    let rocm = job.sdk()?;
    let version = source.tag.release_version(source.date, source.revision);
    Some(format!("device-{}-{version}-{}-rocm{}", source.pin, job.target.os, rocm.version))
}

/// The image of `containers/` that a job runs in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ContainerImage {
    /// Needs no privileges.
    Cross,
    /// Enters Debian roots, which takes user namespaces.
    Rocm,
    /// No image: the job runs on the runner itself.
    Windows,
}

impl ContainerImage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cross => "cross",
            Self::Rocm => "rocm",
            Self::Windows => "windows",
        }
    }
}

impl Job {
    pub fn image(&self) -> ContainerImage {
        if self.host() == Os::Windows {
            ContainerImage::Windows
        } else if self.sdk().is_some() || self.smoke.root.is_some() {
            ContainerImage::Rocm
        } else {
            ContainerImage::Cross
        }
    }
}
