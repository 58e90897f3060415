//! The plan as the matrices of GitHub Actions.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Job, Plan, Release};
use crate::recipe::Interpreter;

impl Plan {
    /// A row for each job.
    pub fn matrix(&self) -> Value {
        let rows = self.jobs().map(|(release, job)| {
            // The names of its rows in the device matrix, as a pattern.
            let device_code = device_prefix(release, job).map(|prefix| match &job.isas[..] {
                [only] => format!("{prefix}-{only}"),
                isas => format!(
                    "{prefix}-{{{}}}",
                    Vec::from_iter(isas.iter().map(|isa| &**isa)).join(",")
                ),
            });
            let mut row = row(release, job);
            row["job"] = json!(job.id);
            row["tag"] = json!(release.tag);
            row["target"] = json!(job.target);
            // apt does not have it, so the workflow installs it apart.
            let interpreter = job.python.as_ref().map(|python| &python.pin.from);
            let is_conda = matches!(interpreter, Some(Interpreter::Conda(_)));
            row["micromamba"] = json!(if is_conda { "true" } else { "" });
            row["device-code"] = json!(device_code.unwrap_or_default());
            row
        });
        json!({ "include": Vec::from_iter(rows) })
    }

    /// A row for each ISA, however many jobs hold its code.
    pub fn device_matrix(&self) -> Value {
        let mut jobs = Vec::from_iter(self.jobs());
        // A family's SDK is the smaller download.
        jobs.sort_by_key(|(_, job)| !job.carries_rocm());
        let mut rows = BTreeMap::new();
        for (release, job) in jobs {
            let Some((prefix, rocm)) = device_prefix(release, job).zip(job.toolchain.rocm.as_ref())
            else {
                continue;
            };
            for isa in &job.isas {
                let mut row = row(release, job);
                row["job"] = json!(format!("{prefix}-{isa}"));
                row["isa"] = json!(isa);
                row["runner"] = json!(job.device_runner);
                row["rocm"] = json!(rocm.version);
                rows.entry(format!("{prefix}-{isa}")).or_insert(row);
            }
        }
        json!({ "include": Vec::from_iter(rows.into_values()) })
    }
}

fn row(release: &Release, job: &Job) -> Value {
    json!({ "recipe": release.recipe, "os": job.os, "host": job.host(), "runner": job.runner, "image": job.image().to_string() })
}

fn device_prefix(Release { source, .. }: &Release, job: &Job) -> Option<String> {
    let rocm = job.toolchain.rocm.as_ref().filter(|_| !job.device_targets.is_empty())?;
    let version = source.tag.revised(source.revision);
    Some(format!("device-{}-{version}-{}-rocm{}", source.pin, job.os, rocm.version))
}
