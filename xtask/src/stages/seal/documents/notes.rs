//! Release notes, in Markdown.

use std::io::Write;

use super::{Facts, overview};
use crate::formats::manifest::Status;
use crate::formats::types::Size;
use crate::sys::ui;

pub fn write(Facts { release, manifest, qualification, .. }: &Facts) -> Option<String> {
    let source = &manifest.source;
    let (initial, rest) = source.project.split_at(1);
    let commit = source.commit.to_string();
    let (project, channel) = (text(&source.project), text(&manifest.channel));
    let (tag, recipe) = (&source.tag, &manifest.recipe);
    let mut notes = format!("{project} {tag}, built as `{recipe}` from the {channel} channel.\n\n");
    // Programs that read upstream's nightly notes look for this line, in exactly this form.
    notes += &format!("**{}{rest} Commit Hash**: {}\n", initial.to_uppercase(), &commit[..5]);

    let missing = release.missing.iter().map(|asset| format!("`{}`", asset.name));
    notes += &section("This release is partial, and lacks", missing);
    notes += "\n| Asset | Serves | Needs | Size |\n|---|---|---|---|\n";
    for asset in &manifest.assets {
        let parts = if asset.parts.is_empty() {
            String::new()
        } else {
            format!(" in {} parts", asset.parts.len())
        };
        let (name, size) = (&asset.file.name, Size(asset.file.size));
        let (serves, needs) = (overview::serves(asset), overview::needs(asset));
        notes += &format!("| `{name}` | {serves} | {needs} | {size}{parts} |\n");
    }
    let symbols = manifest.assets.iter().flat_map(|asset| &asset.symbols);
    notes += &section("Debug symbols", symbols.map(|file| format!("`{}`", file.name)));
    let tests = manifest.assets.iter().flat_map(|asset| &asset.tests);
    let title = "Test programs, to unpack over the archive";
    notes += &section(title, tests.map(|file| format!("`{}`", file.name)));
    notes += &section("Known defects", source.known_defects.iter().map(|defect| text(defect)));
    notes += &section("GPU runs", qualification.gpu_runs.iter().map(|run| text(&run.to_string())));
    notes += &section("Not tested", qualification.not_tested.iter().map(|each| text(each)));
    notes += &section("Patches", source.patches.iter().map(|patch| format!("`{}`", patch.name)));
    let check = "Check downloads with `sha256sum -c --ignore-missing SHA256SUMS`.";
    Some(format!("{notes}\nThe source is commit `{commit}`. {check}\n"))
}

pub fn section(title: &str, items: impl Iterator<Item = String>) -> String {
    let list: String = items.map(|item| format!("- {item}\n")).collect();
    if list.is_empty() { list } else { format!("\n## {title}\n\n{list}") }
}

/// One line that Markdown shows as it is.
pub fn text(plain: &str) -> String {
    let mut escaped = String::new();
    for c in ui::escape(&ui::one_line(plain)).chars() {
        escaped.extend("\\`*_[]<>|&~#@$".contains(c).then_some('\\').into_iter().chain([c]));
    }
    escaped
}

// The report in Markdown, for the job summary of GitHub Actions.

/// A summary that cannot be written must not cost the release.
pub fn append_job_summary(facts: &Facts) {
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
            let commands = overview::install_commands(facts, asset);
            page.extend(commands.lines().map(|line| format!("    {}\n", ui::escape(line))));
        }
    }
    page + "\n"
}
