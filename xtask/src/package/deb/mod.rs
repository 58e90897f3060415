//! Writes a Debian package, as a stream.

mod container;
mod control;
mod depends;
mod documents;

use camino::Utf8Path;

use crate::archive::{Node, Tree, Written};
use crate::bundle::Bundle;
use crate::error::Result;
use crate::plan::{Package, Release};
use crate::recipe::Libraries;

/// Returns the file, and the size of what it installs.
pub fn write(
    release: &Release,
    package: &Package,
    bundle: &Bundle,
    known: &Libraries,
    path: &Utf8Path,
) -> Result<(Written, u64)> {
    let mut data = bundle.files.under(&package.folder);
    for (link, target) in &package.links {
        data.insert(&**link, Node::Symlink { target: target.clone() });
    }
    let documents = Utf8Path::new("usr/share/doc").join(&*package.name);
    data.insert(
        documents.join("copyright"),
        Node::data(documents::copyright(release, &bundle.notices)),
    );
    data.insert(
        documents.join("changelog.Debian.gz"),
        Node::data(documents::changelog(release, package, bundle.date)?),
    );

    let libraries = depends::for_libraries(&bundle.host_needs, known)?;
    let mut control = Tree::default();
    control.insert("control", Node::data(control::control(release, package, &libraries, &data)));
    control.insert("md5sums", Node::data(control::md5sums(&data)?));

    container::write(&control, &data, bundle.date, path)?;
    Ok((Written::of_file(path)?, data.size()))
}
