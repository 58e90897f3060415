//! Packs debug symbols by build ID, as gdb, addr2line and debuginfod look for them.

use camino::Utf8Path;
use itertools::Itertools;

use super::Packager;
use super::deb::{Compression, container, control};
use crate::formats::archive::{Node, Tree, Written, pack};
use crate::formats::manifest::{AssetKind, File};
use crate::formats::plan::Package;
use crate::sys::{Result, ui};

impl Packager<'_> {
    /// Writes the symbols that go with the job's asset of this kind, if it has any.
    pub(super) fn write_symbols(&self, kind: AssetKind, folder: &Utf8Path) -> Result<Option<File>> {
        let package = self.deb.filter(|_| kind == AssetKind::Deb);
        let Some(name) = package.map_or(&self.archive.symbols, |package| &package.symbols) else {
            return Ok(None);
        };
        ui::step("Packing", name);
        let mut tree = Tree::default();
        for (id, file) in &self.bundle.symbols {
            let (first, rest) = id.split_at(2);
            tree.insert(
                format!(".build-id/{first}/{rest}.debug"),
                Node::on_disk(file)?.executable(false),
            );
        }
        let written = match package {
            Some(package) => {
                self.write_package(package, tree.under("usr/lib/debug"), &folder.join(&**name))?
            }
            None => pack(&tree, self.bundle.date, folder, name, None)?.whole,
        };
        File::new(name, written).map(Some)
    }

    /// In the form that debhelper gives its automatic packages.
    fn write_package(&self, package: &Package, mut data: Tree, path: &Utf8Path) -> Result<Written> {
        let Package { name, version, .. } = package;
        let suffix = Package::SYMBOLS_SUFFIX;
        data.insert(
            format!("usr/share/doc/{name}{suffix}"),
            Node::Symlink { target: name.to_string() },
        );
        // Builds of one project share files, and so their symbols.
        let rivals =
            package.provides.iter().map(|commands| format!("{commands}{suffix}")).join(", ");
        let fields = [
            ("Package", format!("{name}{suffix}")),
            ("Source", name.to_string()),
            ("Version", version.clone()),
            ("Auto-Built-Package", "debug-symbols".to_owned()),
            ("Architecture", package.arch.to_string()),
            ("Maintainer", package.maintainer.to_string()),
            ("Installed-Size", control::installed_kib(&data).to_string()),
            ("Depends", format!("{name} (= {version})")),
            ("Conflicts", rivals.clone()),
            ("Provides", rivals),
            ("Section", "debug".to_owned()),
            ("Priority", "optional".to_owned()),
            ("Description", format!("debug symbols for {name}")),
            ("Build-Ids", self.bundle.symbols.keys().join(" ")),
        ];
        container::package(
            control::fields(&fields),
            Tree::default(),
            &data,
            Compression::Gzip,
            self.bundle.date,
            path,
        )
    }
}
