//! Writes Debian packages. [`DebBuilder`] does what all of them share, and [`write`] makes an
//! engine's own package.

pub mod container;
pub mod control;
pub mod documents;
mod extras;
pub mod runtime;
mod service;

use camino::Utf8Path;
use jiff::Timestamp;

pub use self::container::Compression;
pub use self::extras::extras;
use crate::formats::archive::{Node, Tree, Written, gzipped};
use crate::formats::plan::{Package, Release};
use crate::stages::bundle::Bundle;
use crate::sys::Result;

/// The contents of a package that is being put together.
pub struct DebBuilder {
    name: String,
    date: Timestamp,
    /// The files that the package installs.
    pub data: Tree,
    /// Its maintainer scripts.
    pub control: Tree,
}

/// A package that has been written.
pub struct WrittenDeb {
    pub file: Written,
    /// The total size of the files that it installs.
    pub unpacked_size: u64,
}

impl DebBuilder {
    pub fn new(name: &str, data: Tree, date: Timestamp) -> Self {
        Self { name: name.to_owned(), date, data, control: Tree::default() }
    }

    /// Adds a file to the package's folder in /usr/share/doc, compressed if its name ends in `.gz`.
    pub fn add_document(&mut self, file: &str, text: &str) -> Result<()> {
        let node = if file.ends_with(".gz") {
            Node::data(gzipped(text.as_bytes())?)
        } else {
            Node::data(text)
        };
        self.data.insert(format!("usr/share/doc/{}/{file}", self.name), node);
        Ok(())
    }

    /// `paragraph` is the text of the control file.
    pub fn write(
        self,
        paragraph: String,
        compression: Compression,
        path: &Utf8Path,
    ) -> Result<WrittenDeb> {
        let Self { mut control, data, date, .. } = self;
        let settings = data.files().filter(|(name, _)| name.starts_with("etc"));
        let conffiles: String = settings.map(|(name, _)| format!("/{name}\n")).collect();
        if !conffiles.is_empty() {
            control.insert("conffiles", Node::data(conffiles));
        }
        let file = container::package(paragraph, control, &data, compression, date, path)?;
        Ok(WrittenDeb { file, unpacked_size: data.size() })
    }
}

/// Puts the files of the engine's package together, on top of `extras`. If the engine has a runtime
/// package, that one's files are left out.
pub fn engine(
    release: &Release,
    package: &Package,
    bundle: &Bundle,
    extras: &Tree,
) -> Result<DebBuilder> {
    let mut deb = DebBuilder::new(&package.name, extras.clone(), bundle.date);
    for (name, node) in bundle.files.iter() {
        let is_in_runtime_package =
            package.runtime.is_some() && bundle.runtime.files.get(name).is_some();
        if !is_in_runtime_package {
            deb.data.insert(Utf8Path::new(package.folder.as_str()).join(name), node.clone());
        }
    }
    for (link, target) in &package.links {
        deb.data.insert(link.as_str(), Node::Symlink { target: target.clone() });
        let program = Utf8Path::new(link.as_str()).file_name().unwrap_or_default();
        let page = documents::manual_page(release, package, program, bundle.date);
        deb.data.insert(
            format!("usr/share/man/man1/{program}.1.gz"),
            Node::data(gzipped(page.as_bytes())?),
        );
    }
    deb.add_document("copyright", &documents::copyright(release, &bundle.notices))?;
    deb.add_document("changelog.Debian.gz", &documents::changelog(release, package, bundle.date))?;
    if let Some(text) = documents::known_defects(release) {
        deb.add_document("README.Debian", &text)?;
    }
    if let Some(service) = &package.service {
        service::add(package, service, &mut deb.data, &mut deb.control);
    }
    documents::add_overrides(&package.name, package, &mut deb.data);
    Ok(deb)
}
