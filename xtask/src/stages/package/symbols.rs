//! Packs debug symbols by build ID, as gdb, addr2line and debuginfod look for them.

use camino::Utf8Path;
use itertools::Itertools;

use super::Packager;
use super::deb::{Compression, DebBuilder, control};
use crate::formats::archive::{Compressed, Node, Tree, pack};
use crate::formats::manifest::File;
use crate::formats::plan::Package;
use crate::sys::{Result, ui};

impl Packager<'_> {
    pub(super) fn write_symbols_archive(
        &self,
        file: &str,
        folder: &Utf8Path,
        compressed: &mut Compressed,
    ) -> Result<File> {
        ui::step("Packing", file);
        let tree = self.symbols();
        let packed = pack(&tree, self.bundle.date, folder, file, None)?;
        if let Some(layout) = &packed.layout {
            compressed.add(&folder.join(file), &tree, layout)?;
        }
        File::new(file, packed.whole)
    }

    /// Writes a -dbgsym package, in the same form as debhelper's automatic ones.
    pub(super) fn write_symbols_package(
        &self,
        package: &Package,
        file: &str,
        compressed: &Compressed,
        folder: &Utf8Path,
    ) -> Result<File> {
        ui::step("Packing", file);
        let mut data = self.symbols().under("usr/lib/debug");
        let Package { name, version, .. } = package;
        let suffix = Package::SYMBOLS_SUFFIX;
        data.insert(
            format!("usr/share/doc/{name}{suffix}"),
            Node::Symlink { target: name.to_string() },
        );
        // Different builds of one project have files in common, so their symbol packages conflict.
        let virtual_packages = package
            .provides
            .iter()
            .take(1)
            .map(|commands| format!("{commands}{suffix}"))
            .join(", ");
        let fields = [
            ("Package", format!("{name}{suffix}")),
            ("Source", name.to_string()),
            ("Version", version.clone()),
            ("Auto-Built-Package", "debug-symbols".to_owned()),
            ("Architecture", package.arch.to_string()),
            ("Maintainer", package.maintainer.to_string()),
            ("Installed-Size", control::installed_kib(&data).to_string()),
            ("Depends", format!("{name} (= {version})")),
            ("Conflicts", virtual_packages.clone()),
            ("Provides", virtual_packages),
            ("Section", "debug".to_owned()),
            ("Priority", "optional".to_owned()),
            ("Description", format!("debug symbols for {name}")),
            ("Build-Ids", self.bundle.symbols.keys().join(" ")),
        ];
        let deb = DebBuilder::new(&format!("{name}{suffix}"), data, self.bundle.date);
        let written =
            deb.write(control::fields(&fields), Compression::Gzip(compressed), &folder.join(file))?;
        File::new(file, written.file)
    }

    fn symbols(&self) -> Tree {
        let mut tree = Tree::default();
        for (id, node) in &self.bundle.symbols {
            let (first, rest) = id.split_at(2);
            tree.insert(format!(".build-id/{first}/{rest}.debug"), node.clone());
        }
        tree
    }
}
