//! Release notes, in Markdown.

use super::{Facts, overview};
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
