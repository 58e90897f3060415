//! Writes a Debian package, as a stream.

pub mod container;
pub mod control;
mod depends;
pub mod documents;
mod manual;
mod service;

use camino::Utf8Path;

pub use self::container::Compression;
use crate::formats::archive::{Node, Tree, Written, gzipped};
use crate::formats::plan::{Package, Release};
use crate::formats::recipe::Libraries;
use crate::stages::bundle::Bundle;
use crate::sys::Result;

/// Returns the file, and the size of what it installs.
pub fn write(
    release: &Release,
    package: &Package,
    bundle: &Bundle,
    known: &Libraries,
    compression: Compression,
    path: &Utf8Path,
) -> Result<(Written, u64)> {
    let mut data = bundle.files.under(&package.folder);
    for (link, target) in &package.links {
        data.insert(&**link, Node::Symlink { target: target.clone() });
        let program = Utf8Path::new(&**link).file_name().unwrap_or_default();
        let page = manual::page(release, package, program, bundle.date);
        data.insert(
            format!("usr/share/man/man1/{program}.1.gz"),
            Node::data(gzipped(page.as_bytes())?),
        );
    }
    let documents = Utf8Path::new("usr/share/doc").join(&*package.name);
    data.insert(
        documents.join("copyright"),
        Node::data(documents::copyright(release, &bundle.notices)),
    );
    data.insert(
        documents.join("changelog.Debian.gz"),
        Node::data(gzipped(documents::changelog(release, package, bundle.date).as_bytes())?),
    );

    let libraries = depends::for_libraries(&bundle.host_needs, known)?;
    let mut control = Tree::default();
    if let Some(service) = &package.service {
        service::add(package, service, &mut data, &mut control);
    }
    if !package.lintian_overrides.is_empty() {
        data.insert(
            format!("usr/share/lintian/overrides/{}", package.name),
            Node::data(documents::overrides(package)),
        );
    }
    let paragraph = control::paragraph(release, package, &libraries, Some(&data));
    Ok((
        container::package(paragraph, control, &data, compression, bundle.date, path)?,
        data.size(),
    ))
}
