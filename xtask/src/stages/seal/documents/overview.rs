//! The content that the report, the release notes and the job summary share.

use itertools::Itertools;

use super::Facts;
use crate::formats::archive::{Format, parts};
use crate::formats::manifest::{Asset, AssetKind, AssetReport, CheckResult};
use crate::formats::types::Os;
use crate::sys::ui;

pub struct List {
    pub heading: &'static str,
    pub items: Vec<String>,
    /// Whether it explains why the release failed or is incomplete.
    pub is_verdict: bool,
}

/// The results of the audit's checks, followed by those of the smoke tests.
pub fn check_results(report: &AssetReport) -> Vec<CheckResult> {
    let audit = report.audit.checks.iter().cloned();
    let smoke = report.smoke.iter().map(|each| CheckResult {
        check: format!("{} ({})", each.name, each.runner),
        status: each.status,
        detail: Some(ui::one_line(&each.detail)),
    });
    audit.chain(smoke).collect()
}

/// The lists of failures, warnings and the like that are not empty. GPU results are separate.
pub fn lists(Facts { release, manifest, qualification, .. }: &Facts) -> Vec<List> {
    let reports = || qualification.assets.iter();
    let warnings = reports().flat_map(|report| {
        report.audit.warnings().map(|finding| format!("{}: {}", report.name, finding.message))
    });
    let waived = reports().flat_map(|report| {
        let waived = report.audit.waived.iter();
        waived.map(|each| format!("{}: {}. {}", report.name, each.finding.message, each.reason))
    });
    let mut local = Vec::new();
    if manifest.source.local {
        local
            .push("It was built from a local checkout or SDK, and cannot be published.".to_owned());
    }
    let failures = qualification.all_failures().map(|text| ui::one_line(&text));
    let has_failed = qualification.all_failures().next().is_some();
    let since = release.since_last_good().filter(|_| has_failed);
    let missing = manifest.missing.iter().map(ToString::to_string);
    let defects = qualification.known_defects.iter().map(|text| ui::one_line(text));
    let noted = manifest.components.values().flatten().filter(|each| !each.notes.is_empty());
    let noted = noted.map(|each| format!("{}: {}", each.name, each.notes.join(" "))).unique();
    let mut lists = vec![
        List { heading: "Failures", items: failures.collect(), is_verdict: true },
        List { heading: "What has changed", items: since.into_iter().collect(), is_verdict: true },
        List { heading: "Not a release", items: local, is_verdict: true },
        List {
            heading: "This release is partial, and lacks",
            items: missing.collect(),
            is_verdict: true,
        },
        List { heading: "Known defects", items: defects.collect(), is_verdict: false },
        List { heading: "Warnings", items: warnings.collect(), is_verdict: false },
        List { heading: "Waived", items: waived.collect(), is_verdict: false },
        List { heading: "The SDK's libraries", items: noted.collect(), is_verdict: false },
    ];
    lists.retain(|list| !list.items.is_empty());
    lists
}

pub fn serves(asset: &Asset) -> String {
    let gpus = asset.gpus().join(", ");
    if gpus.is_empty() { asset.target.to_string() } else { gpus }
}

pub fn needs(asset: &Asset) -> String {
    let mut needs = format!("{} {}", asset.os, asset.arch);
    if let Some(glibc) = &asset.glibc {
        needs += &format!(", glibc {glibc}");
    }
    if let Some(rocm) = asset.required_rocm() {
        needs += &format!(", {rocm}");
    }
    needs
}

/// The shell commands that install an asset. Names never need quoting, but a store's path may.
pub fn install_commands(Facts { release, manifest, keys, .. }: &Facts, asset: &Asset) -> String {
    let name = &asset.file.name;
    let recipe = &manifest.recipe;
    let check = "sha256sum -c --ignore-missing SHA256SUMS";
    if asset.kind == AssetKind::Deb {
        let runtime = asset.runtime.as_ref().map(|name| format!(" ./{name}")).unwrap_or_default();
        return format!("{check}\nsudo apt install ./{name}{runtime}");
    }
    let by_hand = match Format::of(name) {
        _ if asset.os == Os::Windows => {
            format!("Get-FileHash {name}; Expand-Archive {name} {recipe}")
        }
        _ if !asset.parts.is_empty() => {
            format!("{check}\ncat {}.part*.tar.gz | tar -xz", parts::base_for(name))
        }
        Ok(Format::Zip) => format!("{check}\nunzip {name} -d {recipe}"),
        _ => format!("{check}\ntar -xf {name}"),
    };
    // If the store's owner is unknown, the `install` command would be incomplete.
    let Some(store) = release.destination.with_known_owner() else { return by_hand };
    let store = store.to_string();
    let store = shlex::try_quote(&store).unwrap_or_default();
    let gpu = asset.gpus().next().map(|gpu| format!(" --gpu {gpu}")).unwrap_or_default();
    let keys: String = keys.iter().map(|key| format!(" --key {}", key.fingerprint())).collect();
    format!(
        "crossdock install {recipe} --from {store} --tag {}{gpu}{keys} --into {recipe}\n# Or, once it is downloaded:\n{by_hand}",
        manifest.tag
    )
}
