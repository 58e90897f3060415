//! report.html: one page with no script, that loads nothing. maud escapes all text.

use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::overview::Cell;
use super::{Facts, commands, overview};
use crate::formats::manifest::{Asset, AssetReport, GpuRun, Share, Status, signatures};
use crate::formats::types::Size;
use crate::sys::ui::escape;

pub fn write(facts: &Facts) -> Option<String> {
    let Facts { manifest, qualification, .. } = facts;
    let (title, source) = (format!("{} {}", manifest.recipe, manifest.tag), &manifest.source);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(include_str!("report.css"))) }
            }
            body {
                h1 { (title) " " span.verdict.(class(qualification.status)) { (qualification.status) } }
                p { (source.project) " " (source.tag) ", commit " code { (source.commit) } ", from " (escape(&source.origin))
                    ". Channel: " (manifest.channel) "." }
                @if qualification.status == Status::Passed { (signature(facts)) }
                @for (heading, items) in overview::lists(facts) {
                    h2 { (heading) }
                    ul { @for item in items { li { (escape(&item)) } } }
                }
                (never_launched(&qualification.gpu_runs))
                @if !source.patches.is_empty() {
                    h2 { "Patches" }
                    ul { @for patch in &source.patches {
                        li { (patch.name) ", SHA-256 " code { (patch.sha256) } }
                    } }
                }
                h2 { "Checks" }
                (grid(&qualification.assets))
                h2 { "Assets" }
                @for asset in &manifest.assets { (section(facts, asset)) }
            }
        }
    };
    Some(page.into_string() + "\n")
}

fn signature(facts: &Facts) -> Markup {
    html! { p {
        @for (key, name) in signatures::names(facts.keys) {
            "SHA256SUMS is signed by the key " code { (key.fingerprint()) } ". To check that, run "
            code { "gpg --verify " (name) " SHA256SUMS" } ". "
        }
        @if facts.keys.is_empty() {
            "This release is not signed."
        }
    } }
}

/// The simulator has shown only that these compile.
fn never_launched(runs: &[GpuRun]) -> Markup {
    let runs =
        runs.iter().filter(|run| run.shared_with.is_none() && !run.kernels_not_launched.is_empty());
    html! { @for run in runs {
        details {
            summary { "Kernels of " (run.asset) " that never ran for " (escape(&run.target)) }
            ul { @for name in &run.kernels_not_launched { li { code { (escape(name)) } } } }
        }
    } }
}

fn class(status: Status) -> String {
    status.to_string().replace(' ', "-")
}

/// A row for each check and a numbered column for each asset, since both have long names.
fn grid(reports: &[AssetReport]) -> Markup {
    let columns = Vec::from_iter(reports.iter().map(overview::cells));
    let checks = columns.iter().flatten().map(|cell| &cell.check).unique().collect_vec();
    let cell = |Cell { status, detail, .. }: &Cell| {
        html! {
            td.(class(*status)) title=(format!("{status}{}", String::from_iter(detail.iter().map(|why| format!(": {}", escape(why)))))) {
                (match status { Status::Passed => "✓", Status::Failed => "✗", Status::NotRun => "–" })
            }
        }
    };
    html! {
        ol { @for report in reports { li { (report.name) } } }
        div.grid { table {
            thead { tr { @for (index, report) in reports.iter().enumerate() {
                th scope="col" title=(report.name) { (index + 1) }
            } td {} } }
            tbody { @for check in &checks {
                tr {
                    @for column in &columns {
                        (column.iter().find(|each| each.check == **check).map_or_else(|| html! { td {} }, cell))
                    }
                    th scope="row" { (escape(check)) }
                }
            } }
        } }
        p { "✓ passed, ✗ failed, – did not run. Point at a mark for the reason. Only archives are run; a package holds the same programs." }
    }
}

fn section(facts: &Facts, asset: &Asset) -> Markup {
    let report = facts.qualification.assets.iter().find(|report| report.name == asset.file.name);
    html! {
        h3 { (asset.file.name) }
        p.facts {
            "Serves " (overview::serves(asset)) ". Needs " (overview::needs(asset)) ". "
            (Size(asset.file.size)) ", and " (Size(asset.unpacked_size)) " unpacked."
            @for file in std::iter::once(&asset.file).chain(&asset.parts) {
                br; "SHA-256 " code { (file.sha256) } @if file.name != asset.file.name { " " (file.name) }
            }
        }
        @if let Some(report) = report { (picture(&report.audit.shares)) }
        @if facts.qualification.status == Status::Passed { pre { (commands::install(facts, asset)) } }
    }
}

fn picture(shares: &[Share]) -> Markup {
    let total = shares.iter().map(|share| share.size).sum::<u64>().max(1);
    let name = |share: &Share| {
        if share.path.is_empty() { "all the rest".to_owned() } else { escape(&share.path) }
    };
    html! {
        div.bar role="img" aria-label="Where the unpacked bytes are" {
            @for (index, share) in shares.iter().enumerate() {
                span.(format!("c{index}")) style=(format!("flex: {}", share.size)) title=(name(share)) {}
            }
        }
        table.legend { @for (index, share) in shares.iter().enumerate() {
            tr {
                td { span.swatch.(format!("c{index}")) {} }
                td.number { (format!("{:.0}%", 100.0 * share.size as f64 / total as f64)) }
                td.number { (Size(share.size)) }
                td { code { (name(share)) } }
            }
        } }
    }
}
