//! Writes a Debian package, as a stream.

pub mod container;
pub mod control;
pub mod documents;
pub mod runtime;
mod service;

use camino::Utf8Path;

pub use self::container::Compression;
use crate::formats::archive::{Node, Tree, Written, gzipped};
use crate::formats::plan::{Package, Release};
use crate::stages::bundle::Bundle;
use crate::sys::Result;

/// Returns the file, and the size of what it installs. `runtime` is the virtual package that brings
/// the bundle's runtime, if this one is to lack it.
pub fn write(
    release: &Release,
    package: &Package,
    bundle: &Bundle,
    (runtime, libraries): (Option<&str>, &[String]),
    compression: Compression,
    path: &Utf8Path,
) -> Result<(Written, u64)> {
    let is_elsewhere = |name| runtime.is_some() && bundle.runtime.files.get(name).is_some();
    let mut data = Tree::default();
    for (name, node) in bundle.files.iter().filter(|(name, _)| !is_elsewhere(name)) {
        data.insert(Utf8Path::new(&*package.folder).join(name), node.clone());
    }
    for (link, target) in &package.links {
        data.insert(&**link, Node::Symlink { target: target.clone() });
        let program = Utf8Path::new(&**link).file_name().unwrap_or_default();
        let page = documents::manual_page(release, package, program, bundle.date);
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
    if let Some(text) = documents::known_defects(release) {
        data.insert(documents.join("README.Debian"), Node::data(text));
    }

    let mut control = Tree::default();
    if let Some(service) = &package.service {
        service::add(package, service, &mut data, &mut control);
    }
    documents::add_overrides(&package.name, package, &mut data);
    let depends = [libraries, runtime.map(str::to_owned).as_slice()].concat();
    let paragraph = control::paragraph(release, package, &depends, Some(&data));
    Ok((
        container::package(paragraph, control, &data, compression, bundle.date, path)?,
        data.size(),
    ))
}
