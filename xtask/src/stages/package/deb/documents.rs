//! A package's documentation: the files that Debian policy requires in /usr/share/doc, the manual
//! pages, and lintian's overrides.

use jiff::{SignedDuration, Timestamp};

use super::control;
use crate::formats::archive::deb::continuation;
use crate::formats::archive::{Node, Tree};
use crate::formats::notice::Notice;
use crate::formats::plan::{Package, Release};
use crate::sys::ui;

/// The copyright file is free-form. The machine-readable format describes source files, whereas
/// these binaries each mix several components.
pub fn copyright(release: &Release, notices: &[Notice]) -> String {
    let project = &release.project;
    let source = &release.source;
    let text = format!(
        "This package holds {} {}, built from commit\n{} of {}\n\nIt contains these components, under these terms.\n",
        project.name,
        source.version(),
        source.commit,
        project.homepage
    );
    text + &components(notices)
}

pub fn components(notices: &[Notice]) -> String {
    let mut text = String::new();
    for notice in notices {
        let component = &notice.component;
        let terms = continuation(&notice.text);
        let license = notice.spdx.as_deref().unwrap_or("as its own notice states");
        text += &format!("\nComponent: {component}\nLicense: {license}{terms}\n");
    }
    text
}

/// README.Debian, for a release that has known defects. Users of apt never see the release notes.
pub fn known_defects(release: &Release) -> Option<String> {
    if release.known_defects.is_empty() {
        return None;
    }
    let defects = control::wrap(
        &release
            .known_defects
            .iter()
            .map(|text| ui::escape(&ui::one_line(text)))
            .collect::<Vec<_>>(),
    );
    Some(format!("Known defects\n=============\n\n{}\n", defects.trim_end()))
}

/// Only the source's date is known, and lintian wants each entry to be later than the one before.
/// So each earlier entry is dated a second earlier.
pub fn changelog(release: &Release, package: &Package, mut date: Timestamp) -> String {
    let source = &release.source;
    let (current, earlier): (Vec<_>, Vec<_>) =
        package.changelog.iter().partition(|changes| changes.version == package.version);
    let mut lines: Vec<String> = current.iter().flat_map(|changes| changes.lines.clone()).collect();
    let project = &release.project.name;
    lines.push(format!("Build {project} {}, commit {}.", source.version(), source.commit.short()));
    lines.extend(source.patches.iter().map(|patch| format!("Apply {}.", patch.name)));

    let earlier = earlier.iter().map(|changes| (&changes.version, &changes.lines));
    let mut entries = Vec::new();
    for (version, lines) in [(&package.version, &lines)].into_iter().chain(earlier) {
        let item = |line: &String| {
            let wrapped = control::wrap(std::slice::from_ref(line));
            format!("  * {}\n", wrapped.trim_end().replace('\n', "\n    "))
        };
        let changes: String = lines.iter().map(item).collect();
        entries.push(entry(&package.name, version, &changes, &package.maintainer, date));
        date -= SignedDuration::from_secs(1);
    }
    entries.join("\n")
}

/// One entry of a Debian changelog.
pub fn entry(
    name: &str,
    version: &str,
    changes: &str,
    maintainer: &str,
    date: Timestamp,
) -> String {
    let date = date.strftime("%a, %d %b %Y %H:%M:%S +0000");
    format!("{name} ({version}) stable; urgency=medium\n\n{changes}\n -- {maintainer}  {date}\n")
}

/// Adds the recipe's overrides to the files of the package `name`.
pub fn add_overrides(name: &str, package: &Package, data: &mut Tree) {
    let overrides = package.lintian_overrides.iter();
    let mut text: String =
        overrides.map(|(tag, reason)| format!("# {reason}\n{name}: {tag}\n")).collect();
    let settings = package.settings_path();
    if data.get(settings.as_str().into()).is_some() {
        text +=
            &format!("# It may hold an API key.\n{name}: non-standard-file-perm *{settings}*\n");
    }
    if !text.is_empty() {
        data.insert(format!("usr/share/lintian/overrides/{name}"), Node::data(text));
    }
}

/// A short manual page for a program. It refers to `--help` for the options, which change with
/// every tag.
pub fn manual_page(release: &Release, package: &Package, program: &str, date: Timestamp) -> String {
    let manual = package.manuals.get(program);
    let name = text(program);
    let summary = text(manual.map_or(&package.summary, |manual| &manual.summary));
    let mut page = format!(
        ".TH {} 1 {} \"{} {}\"\n.SH NAME\n{name} \\- {summary}\n.SH SYNOPSIS\n.B {name}\n.RI [ options ]\n.SH DESCRIPTION\n",
        name.to_uppercase(),
        date.strftime("%F"),
        package.name,
        package.version
    );
    page.extend(package.description.iter().map(|paragraph| format!("{}\n.PP\n", text(paragraph))));
    page += &format!(".B {name} \\-\\-help\nlists the options.\n");
    if let Some(manual) = manual {
        page += &format!(".SH EXAMPLE\n.ad l\n.nh\n{name} {}\n.hy\n.ad\n", text(&manual.example));
    }
    if let Some(service) = package.service.as_ref().filter(|service| service.program == program) {
        let unit = text(&package.name);
        page += &format!(
            ".SH SERVICE\nThe service is off until you edit\n.I /etc/default/{unit}\nand run\n.PP\n.B systemctl enable \\-\\-now {unit}\n"
        );
        if let Some(folder) = &service.models {
            page +=
                &format!(".PP\nIt can read the world\\-readable models in\n.I {}\n", text(folder));
        }
    }
    page + &format!(".SH SEE ALSO\n{}\n", text(&release.project.homepage))
}

/// Escapes text as one line that roff prints literally.
fn text(plain: &str) -> String {
    let escape = |c: char| match c {
        '\\' => r"\e".to_owned(),
        '-' => r"\-".to_owned(),
        '\'' => r"\(aq".to_owned(),
        c if c.is_ascii() => c.to_string(),
        c => format!("\\[u{:04X}]", u32::from(c)),
    };
    let line: String = ui::one_line(plain).chars().map(escape).collect();
    if line.starts_with('.') { format!("\\&{line}") } else { line }
}
