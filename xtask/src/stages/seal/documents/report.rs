//! report.html: one page that has no script and loads nothing. maud escapes all text.
//!
//! It starts with what a reader came for: the verdict, the GPU results and the downloads. Checks
//! that passed or do not apply are folded away.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Facts;
use super::overview::{self, List};
use crate::formats::manifest::{
    Asset, AssetReport, CheckResult, GpuRun, Share, Status, signatures,
};
use crate::formats::types::Size;
use crate::sys::ui::escape;

pub fn write(facts: &Facts) -> Option<String> {
    let Facts { manifest, qualification, .. } = facts;
    let title = format!("{} {}", manifest.recipe, manifest.tag);
    let source = &manifest.source;
    let lists = overview::lists(facts);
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
                @for list in lists.iter().filter(|list| list.is_verdict) { (list_section(list)) }
                h2 { "GPU results" }
                (gpu_results(facts))
                h2 { "Downloads" }
                @if qualification.status == Status::Passed { (signature(facts)) }
                @for asset in &manifest.assets { (download(facts, asset)) }
                @for list in lists.iter().filter(|list| !list.is_verdict) { (list_section(list)) }
                h2 { "Checks" }
                @for report in &qualification.assets { (checks(report)) }
                @if !source.patches.is_empty() {
                    h2 { "Patches" }
                    ul { @for patch in &source.patches {
                        li { (patch.name) ", SHA-256 " code { (patch.sha256) } }
                    } }
                }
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

fn list_section(list: &List) -> Markup {
    html! {
        h2 { (list.heading) }
        ul { @for item in &list.items { li { (escape(item)) } } }
    }
}

fn gpu_results(Facts { qualification, .. }: &Facts) -> Markup {
    let runs = &qualification.gpu_runs;
    html! {
        ul {
            @for run in runs { li { (escape(&run.to_string())) (details_of(run)) } }
            @for limit in &qualification.not_tested { li { (escape(limit)) } }
        }
        @if runs.is_empty() && qualification.not_tested.is_empty() { p { "No GPU code has run." } }
    }
}

fn details_of(run: &GpuRun) -> Markup {
    let counts = run.instructions.iter().map(|(test, count)| format!("{test}: {count}"));
    let never_launched =
        if run.shared_with.is_none() { &run.kernels_not_launched[..] } else { &[] };
    let lists = [
        ("What has changed since the previous release", &run.changes[..]),
        (
            "The instructions that each test executed, which are no measure of time",
            &counts.collect::<Vec<_>>(),
        ),
        ("Instructions that the simulator does not know", &run.unknown_instructions),
        ("The kernels that never ran", never_launched),
    ];
    html! { @for (summary, items) in lists { @if !items.is_empty() {
        details {
            summary { (summary) }
            ul { @for item in items { li { code { (escape(item)) } } } }
        }
    } } }
}

fn class(status: Status) -> String {
    status.to_string().replace(' ', "-")
}

fn checks(report: &AssetReport) -> Markup {
    let (failed, others): (Vec<_>, Vec<_>) =
        overview::check_results(report).into_iter().partition(|each| each.status == Status::Failed);
    let passed = others.iter().filter(|each| each.status == Status::Passed).count();
    html! {
        h3 { (report.name) }
        @if !failed.is_empty() { (check_table(&failed)) }
        details {
            summary { (passed) " passed, and " (others.len() - passed) " did not run or do not apply" }
            (check_table(&others))
        }
    }
}

fn check_table(results: &[CheckResult]) -> Markup {
    html! { table.checks { @for result in results {
        tr {
            td.(class(result.status)) { (result.status) }
            th scope="row" { (escape(&result.check)) }
            td { (escape(result.detail.as_deref().unwrap_or_default())) }
        }
    } } }
}

fn download(facts: &Facts, asset: &Asset) -> Markup {
    let report = facts.qualification.assets.iter().find(|report| report.name == asset.file.name);
    html! {
        h3 { (asset.file.name) }
        p.facts {
            "Serves " (overview::serves(asset)) ". Needs " (overview::needs(asset)) ". "
            (Size(asset.file.size)) ", and " (Size(asset.unpacked_size)) " unpacked."
        }
        @if facts.qualification.status == Status::Passed { pre { (overview::install_commands(facts, asset)) } }
        details {
            summary { "Digests and contents" }
            p.facts { @for file in std::iter::once(&asset.file).chain(&asset.parts).chain(asset.companions()) {
                code { (file.sha256) } " " (file.name) br;
            } }
            @if let Some(report) = report { (size_chart(&report.audit.shares)) }
        }
    }
}

fn size_chart(shares: &[Share]) -> Markup {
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
