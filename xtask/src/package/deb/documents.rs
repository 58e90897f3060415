//! The files of /usr/share/doc that Debian policy demands.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;

use super::control::continuation;
use crate::bundle::Notice;
use crate::error::Result;
use crate::plan::{Package, Release};

/// Free-form, since the machine-readable format describes source files, and these are binaries
/// that each mix several components.
pub fn copyright(release: &Release, notices: &[Notice]) -> String {
    let (project, source) = (&release.project, &release.source);
    let mut text = format!(
        "This package holds {} {}, built from commit\n{} of {}\n\nIt contains these components, under these terms.\n",
        project.name, source.tag, source.commit, project.homepage
    );
    for notice in notices {
        text += &format!(
            "\nComponent: {}\nLicense: {}{}\n",
            notice.component,
            notice.spdx.as_deref().unwrap_or("as its own notice states"),
            continuation(&notice.text)
        );
    }
    text
}

/// Compressed as by `gzip -9n`.
pub fn changelog(release: &Release, package: &Package, date: Timestamp) -> Result<Vec<u8>> {
    let source = &release.source;
    let mut changes = format!(
        "  * Build {} {}, commit {}.\n",
        release.project.name,
        source.tag,
        source.commit.short()
    );
    changes.extend(source.patches.iter().map(|patch| format!("  * Apply {}.\n", patch.name)));
    let date = date.strftime("%a, %d %b %Y %H:%M:%S +0000");
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    writeln!(
        encoder,
        "{} ({}) stable; urgency=medium\n\n{changes}\n -- {}  {date}",
        package.name, package.version, package.maintainer
    )?;
    Ok(encoder.finish()?)
}
