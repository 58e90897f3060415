//! The report in Markdown, for the job summary of GitHub Actions.

use std::io::Write;

use super::notes::{section, text};
use super::{Facts, commands, overview};
use crate::formats::manifest::Status;
use crate::formats::types::Size;
use crate::sys::ui;

/// A summary that cannot be written must not cost the release.
pub fn append(facts: &Facts) {
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) else {
        return;
    };
    let file = fs_err::OpenOptions::new().create(true).append(true).open(path);
    if let Err(error) = file.and_then(|mut file| file.write_all(markdown(facts).as_bytes())) {
        ui::warn(format!("the job has no summary: {error}"));
    }
}

fn markdown(facts: &Facts) -> String {
    let Facts { manifest, qualification, .. } = facts;
    let mut page = format!("# `{} {}` {}\n", manifest.recipe, manifest.tag, qualification.status);
    for list in overview::lists(facts) {
        page += &section(list.heading, list.items.iter().map(|item| text(item)));
    }
    page += &section("GPU runs", qualification.gpu_runs.iter().map(|run| text(&run.to_string())));
    page += &section("Not tested", qualification.not_tested.iter().map(|limit| text(limit)));
    page += "\n## Checks\n\n| Asset | Passed | Failed | Not run |\n|---|---|---|---|\n";
    for report in &qualification.assets {
        let cells = overview::cells(report);
        let with = |status| {
            Vec::from_iter(
                cells.iter().filter(|cell| cell.status == status).map(|cell| text(&cell.check)),
            )
        };
        let [passed, failed, not_run] = [Status::Passed, Status::Failed, Status::NotRun].map(with);
        let (passed, failed, not_run) = (passed.len(), failed.join(", "), not_run.join(", "));
        page += &format!("| `{}` | {passed} | {failed} | {not_run} |\n", report.name);
    }
    for (asset, report) in manifest.assets.iter().zip(&qualification.assets) {
        let largest = report.audit.shares.iter().filter(|share| !share.path.is_empty()).take(3);
        let largest = Vec::from_iter(
            largest.map(|share| format!("{} ({})", text(&share.path), Size(share.size))),
        );
        let (name, size, sha256) = (&asset.file.name, Size(asset.file.size), asset.file.sha256);
        let (serves, needs) = (overview::serves(asset), overview::needs(asset));
        page += &format!("\n## `{name}`\n\nServes {serves}. Needs {needs}. {size}; ");
        page += &format!("SHA-256 `{sha256}`. Largest inside: {}.\n\n", largest.join(", "));
        if qualification.status == Status::Passed {
            // Indented, since text could end a fence.
            let commands = commands::install(facts, asset);
            page.extend(commands.lines().map(|line| format!("    {}\n", ui::escape(line))));
        }
    }
    page + "\n"
}
