//! The package that holds an engine's runtime, which seldom changes and is most of its size.
//!
//! It provides a virtual package that is named after its contents, and the engine depends on that.
//! So any earlier one with those contents will do, and an apt repository takes no second.

use camino::Utf8Path;
use itertools::Itertools;

use super::{Compression, container, control, documents};
use crate::formats::archive::deb::{RUNTIME_SUFFIX, continuation};
use crate::formats::archive::{Node, Tree, Written, gzipped};
use crate::formats::plan::{Package, Release};
use crate::formats::types::Sha256;
use crate::stages::bundle::Bundle;
use crate::stages::source;
use crate::sys::{Result, fault};

/// The name of that virtual package.
pub fn identity(package: &Package, bundle: &Bundle) -> Result<String> {
    if bundle.runtime.files.files().next().is_none() {
        return Err(fault!("{} ships none of other people's libraries", package.name)
            .help("turn `deb.runtime-package` off"));
    }
    let licenses = Vec::from_iter(bundle.runtime.notices.iter().map(|notice| &notice.text));
    let digest = Sha256::key(&(source::digest(&bundle.runtime.files)?, licenses));
    Ok(format!("{}{RUNTIME_SUFFIX}-{digest}", package.name))
}

/// Returns the file, and the size of what it installs. `libraries` are its relations to the system's.
pub fn write(
    release: &Release,
    package: &Package,
    bundle: &Bundle,
    (identity, libraries): (&str, &[String]),
    compression: Compression,
    path: &Utf8Path,
) -> Result<(Written, u64)> {
    let Package { name: engine, version, maintainer, .. } = package;
    let name = format!("{engine}{RUNTIME_SUFFIX}");
    let mut data = bundle.runtime.files.under(&package.folder);
    // An input's licence is among the engine's.
    let notices =
        if bundle.runtime.notices.is_empty() { &bundle.notices } else { &bundle.runtime.notices };
    let copyright = format!(
        "This package holds these components, under these terms.\n{}",
        documents::components(notices)
    );
    data.insert(format!("usr/share/doc/{name}/copyright"), Node::data(copyright));
    let changes = format!("  * Take the libraries that {engine} {version} needs.\n");
    let changelog = documents::entry(&name, version, &changes, maintainer, bundle.date);
    data.insert(
        format!("usr/share/doc/{name}/changelog.Debian.gz"),
        Node::data(gzipped(changelog.as_bytes())?),
    );
    documents::add_overrides(&name, package, &mut data);

    // Those engines had these files inside, or need another runtime.
    let earlier = format!("{engine} (<< {version})");
    let about = format!(
        "The libraries and the kernel data that {engine}\nneeds. It is upgraded only when they change."
    );
    let fields = [
        ("Package", name),
        ("Version", version.clone()),
        ("Architecture", package.arch.to_string()),
        ("Maintainer", maintainer.to_string()),
        ("Installed-Size", control::installed_kib(&data).to_string()),
        ("Depends", libraries.iter().join(", ")),
        ("Breaks", earlier.clone()),
        ("Replaces", earlier),
        ("Provides", identity.to_owned()),
        ("Section", "libs".to_owned()),
        ("Priority", "optional".to_owned()),
        ("Homepage", release.project.homepage.to_string()),
        ("Description", format!("run-time libraries for {engine}{}", continuation(&about))),
    ];
    let written = container::package(
        control::fields(&fields),
        Tree::default(),
        &data,
        compression,
        bundle.date,
        path,
    )?;
    Ok((written, data.size()))
}
