//! The Markdown documents: the release notes, and the job summary for GitHub Actions.

use std::io::Write;

use super::{Facts, overview};
use crate::formats::manifest::{Qualification, Status};
use crate::formats::types::Size;
use crate::sys::ui;

pub fn write(Facts { release, manifest, qualification, .. }: &Facts) -> Option<String> {
    let source = &manifest.source;
    let (initial, rest) = source.project.split_at(1);
    let commit = source.commit.to_string();
    let project = text(&source.project);
    let channel = text(&manifest.channel);
    let tag = &source.tag;
    let recipe = &manifest.recipe;
    let mut notes = format!("{project} {tag}, built as `{recipe}` from the {channel} channel.\n\n");
    // Programs that read upstream's nightly notes look for this line, in exactly this form.
    notes += &format!("**{}{rest} Commit Hash**: {}\n", initial.to_uppercase(), &commit[..5]);

    if let Some((last, range)) = release.last_good.as_ref().zip(release.upstream_range()) {
        notes += &format!("\nUpstream's commits since `{}` are `{range}`.\n", last.tag);
    }

    let missing = release.missing.iter().map(|asset| format!("`{}`", asset.name));
    notes += &section("This release is partial, and lacks", missing);
    notes += "\n| Asset | Serves | Needs | Size |\n|---|---|---|---|\n";
    for asset in &manifest.assets {
        let parts = if asset.parts.is_empty() {
            String::new()
        } else {
            format!(" in {} parts", asset.parts.len())
        };
        let name = &asset.file.name;
        let size = Size(asset.file.size);
        let serves = overview::serves(asset);
        let needs = overview::needs(asset);
        notes += &format!("| `{name}` | {serves} | {needs} | {size}{parts} |\n");
    }
    let symbols = manifest.assets.iter().flat_map(|asset| &asset.symbols);
    notes += &section("Debug symbols", symbols.map(|file| format!("`{}`", file.name)));
    let tests = manifest.assets.iter().flat_map(|asset| &asset.tests);
    let title = "Test programs, to unpack over the archive";
    notes += &section(title, tests.map(|file| format!("`{}`", file.name)));
    notes += &section("Known defects", source.known_defects.iter().map(|defect| text(defect)));
    notes += &gpu_sections(qualification);
    notes += &section("Patches", source.patches.iter().map(|patch| format!("`{}`", patch.name)));
    let check = "Check downloads with `sha256sum -c --ignore-missing SHA256SUMS`.";
    Some(format!("{notes}\nThe source is commit `{commit}`. {check}\n"))
}

/// Where the GPU code has run, and what has not been tested.
fn gpu_sections(qualification: &Qualification) -> String {
    let runs = qualification.gpu_runs.iter().map(|run| text(&run.to_string()));
    let limits = qualification.not_tested.iter().map(|limit| text(limit));
    section("GPU runs", runs) + &section("Not tested", limits)
}

/// A heading with a bulleted list, or nothing if there are no items.
fn section(title: &str, items: impl Iterator<Item = String>) -> String {
    let list: String = items.map(|item| format!("- {item}\n")).collect();
    if list.is_empty() { list } else { format!("\n## {title}\n\n{list}") }
}

/// Escapes text as one line that Markdown shows literally.
fn text(plain: &str) -> String {
    let mut escaped = String::new();
    for c in ui::escape(&ui::one_line(plain)).chars() {
        if "\\`*_[]<>|&~#@$".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// Appends to the job summary when running in GitHub Actions. A failure to write it is only a
/// warning.
pub fn append_job_summary(facts: &Facts) {
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) else {
        return;
    };
    let file = fs_err::OpenOptions::new().create(true).append(true).open(path);
    if let Err(error) = file.and_then(|mut file| file.write_all(job_summary(facts).as_bytes())) {
        ui::warn(format!("cannot write the job summary: {error}"));
    }
}

/// Unlike the notes, which list the downloads for users, this tells the packager what failed.
fn job_summary(facts: &Facts) -> String {
    let Facts { manifest, qualification, .. } = facts;
    let mut page = format!("# `{} {}` {}\n", manifest.recipe, manifest.tag, qualification.status);
    for list in overview::lists(facts) {
        page += &section(list.heading, list.items.iter().map(|item| text(item)));
    }
    page += &gpu_sections(qualification);
    page += &checks_table(qualification);
    for (asset, report) in manifest.assets.iter().zip(&qualification.assets) {
        let shares = report.audit.shares.iter().filter(|share| !share.path.is_empty());
        let largest: Vec<String> = shares
            .take(3)
            .map(|share| format!("{} ({})", text(&share.path), Size(share.size)))
            .collect();
        let name = &asset.file.name;
        let size = Size(asset.file.size);
        let sha256 = asset.file.sha256;
        let serves = overview::serves(asset);
        let needs = overview::needs(asset);
        page += &format!("\n## `{name}`\n\nServes {serves}. Needs {needs}. {size}; ");
        page += &format!("SHA-256 `{sha256}`. Largest inside: {}.\n\n", largest.join(", "));
        if qualification.status == Status::Passed {
            // An indented block, because the commands could contain text that ends a fenced one.
            let commands = overview::install_commands(facts, asset);
            page.extend(commands.lines().map(|line| format!("    {}\n", ui::escape(line))));
        }
    }
    page + "\n"
}

fn checks_table(qualification: &Qualification) -> String {
    let mut table =
        "\n## Checks\n\n| Asset | Passed | Failed | Not run |\n|---|---|---|---|\n".to_owned();
    for report in &qualification.assets {
        let results = overview::check_results(report);
        let names_with = |status: Status| -> Vec<String> {
            let matching = results.iter().filter(|result| result.status == status);
            matching.map(|result| text(&result.check)).collect()
        };
        let passed = names_with(Status::Passed).len();
        let failed = names_with(Status::Failed).join(", ");
        let not_run = names_with(Status::NotRun).join(", ");
        table += &format!("| `{}` | {passed} | {failed} | {not_run} |\n", report.name);
    }
    table
}
