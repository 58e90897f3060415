//! The package that holds an engine's runtime, which seldom changes and is most of its size.
//!
//! It provides a virtual package whose name is a digest of its contents, and the engine depends on
//! that. So an older runtime package with the same contents satisfies a newer engine, and an apt
//! repository keeps only one copy.

use camino::Utf8Path;
use itertools::Itertools;

use super::{Compression, DebBuilder, WrittenDeb, control, documents};
use crate::formats::archive::deb::{RUNTIME_SUFFIX, continuation};
use crate::formats::plan::{Package, Release};
use crate::formats::types::Sha256;
use crate::stages::bundle::Bundle;
use crate::stages::source;
use crate::sys::{Result, fault};

/// The name of the virtual package.
pub fn identity(package: &Package, bundle: &Bundle) -> Result<String> {
    if bundle.runtime.files.files().next().is_none() {
        return Err(fault!(
            "{} ships no third-party libraries, so its runtime package would be empty",
            package.name
        )
        .help("turn `deb.runtime-package` off"));
    }
    let licenses: Vec<_> = bundle.runtime.notices.iter().map(|notice| &notice.text).collect();
    let digest = Sha256::key(&(source::digest(&bundle.runtime.files)?, licenses));
    Ok(format!("{}{RUNTIME_SUFFIX}-{digest}", package.name))
}

/// Writes the runtime's package. `libraries` are its dependencies on system libraries.
pub fn write(
    release: &Release,
    package: &Package,
    bundle: &Bundle,
    identity: &str,
    libraries: &[String],
    compression: Compression,
    path: &Utf8Path,
) -> Result<WrittenDeb> {
    let Package { name: engine, version, maintainer, .. } = package;
    let name = format!("{engine}{RUNTIME_SUFFIX}");
    let mut deb = DebBuilder::new(&name, bundle.runtime.files.under(&package.folder), bundle.date);
    // The licences of inputs are listed with the engine's.
    let notices =
        if bundle.runtime.notices.is_empty() { &bundle.notices } else { &bundle.runtime.notices };
    let copyright = format!(
        "This package holds these components, under these terms.\n{}",
        documents::components(notices)
    );
    deb.add_document("copyright", &copyright)?;
    let changes = format!("  * Take the libraries that {engine} {version} needs.\n");
    let changelog = documents::entry(&name, version, &changes, maintainer, bundle.date);
    deb.add_document("changelog.Debian.gz", &changelog)?;
    documents::add_overrides(&name, package, &mut deb.data);

    // Older engine packages either contain these files or need a different runtime.
    let earlier = format!("{engine} (<< {version})");
    let about = format!(
        "The libraries and the kernel data that {engine}\nneeds. It is upgraded only when they change."
    );
    let fields = [
        ("Package", name),
        ("Version", version.clone()),
        ("Architecture", package.arch.to_string()),
        ("Maintainer", maintainer.to_string()),
        ("Installed-Size", control::installed_kib(&deb.data).to_string()),
        ("Depends", libraries.iter().join(", ")),
        ("Breaks", earlier.clone()),
        ("Replaces", earlier),
        ("Provides", identity.to_owned()),
        ("Section", "libs".to_owned()),
        ("Priority", "optional".to_owned()),
        ("Homepage", release.project.homepage.to_string()),
        ("Description", format!("run-time libraries for {engine}{}", continuation(&about))),
    ];
    deb.write(control::fields(&fields), compression, path)
}
