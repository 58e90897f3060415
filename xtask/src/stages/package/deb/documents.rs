//! The files of /usr/share/doc that Debian policy demands, and lintian's overrides.

use jiff::Timestamp;

use super::{control, service};
use crate::formats::archive::deb::continuation;
use crate::formats::archive::{Node, Tree};
use crate::formats::notice::Notice;
use crate::formats::plan::{Package, Release};
use crate::sys::ui;

/// Free-form, since the machine-readable format describes source files, and these are binaries
/// that each mix several components.
pub fn copyright(release: &Release, notices: &[Notice]) -> String {
    let (project, source) = (&release.project, &release.source);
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
        let (component, terms) = (&notice.component, continuation(&notice.text));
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
    let defects = control::wrap(&Vec::from_iter(
        release.known_defects.iter().map(|text| ui::escape(&ui::one_line(text))),
    ));
    Some(format!("Known defects\n=============\n\n{}\n", defects.trim_end()))
}

pub fn changelog(release: &Release, package: &Package, date: Timestamp) -> String {
    let source = &release.source;
    let (project, tag, commit) = (&release.project.name, source.version(), source.commit.short());
    let mut changes = format!("  * Build {project} {tag}, commit {commit}.\n");
    changes.extend(source.patches.iter().map(|patch| format!("  * Apply {}.\n", patch.name)));
    entry(&package.name, &package.version, &changes, &package.maintainer, date)
}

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
    let mut text =
        String::from_iter(overrides.map(|(tag, reason)| format!("# {reason}\n{name}: {tag}\n")));
    let settings = service::settings_path(name);
    if data.get(settings.as_str().into()).is_some() {
        text +=
            &format!("# It may hold an API key.\n{name}: non-standard-file-perm *{settings}*\n");
    }
    if !text.is_empty() {
        data.insert(format!("usr/share/lintian/overrides/{name}"), Node::data(text));
    }
}
