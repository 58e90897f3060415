//! Turns a bundle into the assets that the plan names.

pub mod deb;
mod symbols;

use camino::Utf8Path;
use itertools::Itertools;

use self::deb::Compression;
use super::bundle::Bundle;
use crate::formats::archive::index::Index;
use crate::formats::archive::{Compressed, Format, Node, Packed, Tree, Written, pack};
use crate::formats::manifest::{Asset, AssetKind, File};
use crate::formats::plan::{Package, PlannedArchive, PlannedToolchain, Release, Target};
use crate::formats::recipe::Policy;
use crate::formats::types::Name;
use crate::sys::{Result, files, ui};

/// Packs one job's bundle into archives and Debian packages.
pub struct Packager<'a> {
    pub release: &'a Release,
    /// The job's ID.
    pub id: &'a Name,
    pub target: &'a Target,
    pub toolchain: &'a PlannedToolchain,
    pub bundle: &'a Bundle,
}

/// A smaller archive gets no index, because it is one block and is always downloaded whole.
const SMALLEST_INDEXED: u64 = 1 << 20;

impl Packager<'_> {
    /// Writes the archive into `folder`, and adds its files to `compressed`.
    pub fn write_archive(
        &self,
        archive: &PlannedArchive,
        folder: &Utf8Path,
        compressed: &mut Compressed,
    ) -> Result<Asset> {
        let bundle = self.bundle;
        ui::step("Packing", &archive.name);
        let top = archive.top.as_deref().unwrap_or_default();
        let mut tree = with_licenses(&bundle.files, bundle).under(top);
        if Format::of(&archive.name)? != Format::Zip {
            tree.link_duplicates()?;
        }
        let Packed { whole, pieces, layout } =
            pack(&tree, bundle.date, folder, &archive.name, archive.split)?;
        let mut index = None;
        if let Some(layout) = layout
            && tree.size() > SMALLEST_INDEXED
        {
            if pieces.is_empty() {
                compressed.add(&folder.join(archive.name.as_str()), &tree, &layout)?;
            }
            let name = format!("{}{}", archive.name, Index::SUFFIX);
            files::write(&folder.join(&name), Index::of(&tree, layout)?.encode()?)?;
            index = Some(File::new(&name, Written::of_file(&folder.join(&name))?)?);
        }
        let mut parts: Vec<File> =
            pieces.iter().map(|(name, written)| File::new(name, *written)).try_collect()?;
        let symbols = archive
            .symbols
            .as_ref()
            .map(|name| self.write_symbols_archive(name, folder, compressed));
        let write_tests = |name: &Name| {
            ui::step("Packing", name);
            let tree = with_licenses(&bundle.tests, bundle).under(top);
            File::new(name, pack(&tree, bundle.date, folder, name, None)?.whole)
        };
        Ok(Asset {
            tests: archive.tests.as_ref().map(write_tests).transpose()?,
            top: archive.top.clone(),
            partcount: parts.pop(),
            parts,
            index,
            symbols: symbols.transpose()?,
            ..self.describe(&archive.name, AssetKind::Archive, whole, tree.size())?
        })
    }

    /// Writes the job's package, and its runtime package if it has one. `archive` has the same
    /// files, except for `extras`.
    pub fn write_packages(
        &self,
        package: &Package,
        archive: &Asset,
        extras: &Tree,
        compressed: &Compressed,
        policy: &Policy,
        folder: &Utf8Path,
    ) -> Result<Vec<Asset>> {
        let &Self { release, bundle, .. } = self;
        let libraries = &deb::control::library_depends(&bundle.host_needs, &policy.libraries)?;
        let write_engine = |runtime: Option<&String>, compression| -> Result<Asset> {
            ui::step("Packing", &package.file);
            let path = folder.join(package.file.as_str());
            let engine = deb::engine(release, package, bundle, extras)?;
            let depends: Vec<String> = libraries.iter().chain(runtime).cloned().collect();
            let paragraph = deb::control::paragraph(release, package, &depends, Some(&engine.data));
            let written = engine.write(paragraph, compression, &path)?;
            let symbols = package
                .symbols
                .as_ref()
                .map(|name| self.write_symbols_package(package, name, compressed, folder));
            Ok(Asset {
                symbols: symbols.transpose()?,
                runtime: package.runtime.clone(),
                ..self.describe(
                    &package.file,
                    AssetKind::Deb,
                    written.file,
                    written.unpacked_size,
                )?
            })
        };
        let Some(name) = &package.runtime else {
            return Ok(vec![write_engine(
                None,
                Compression::for_contents_of(archive, compressed),
            )?]);
        };

        let identity = deb::runtime::identity(package, bundle)?;
        // Without its runtime the engine is small, and every upgrade downloads it, so xz is worth
        // it.
        let engine = write_engine(Some(&identity), Compression::Xz)?;
        ui::step("Packing", name);
        let path = folder.join(name.as_str());
        let written = deb::runtime::write(
            release,
            package,
            bundle,
            &identity,
            libraries,
            Compression::for_runtime_of(archive, compressed),
            &path,
        )?;
        Ok(vec![engine, self.describe(name, AssetKind::Deb, written.file, written.unpacked_size)?])
    }

    fn describe(
        &self,
        name: &str,
        kind: AssetKind,
        file: Written,
        unpacked_size: u64,
    ) -> Result<Asset> {
        let &Self { id, target, toolchain, .. } = self;
        Ok(Asset {
            file: File::new(name, file)?,
            kind,
            target: target.name.clone(),
            job: id.clone(),
            unpacked_size,
            top: None,
            parts: Vec::new(),
            partcount: None,
            symbols: None,
            tests: None,
            index: None,
            runtime: None,
            os: target.os,
            arch: toolchain.arch,
            gpu_kind: Some(target.gpu_kind),
            isas: target.isas.clone(),
            boards: target.boards.clone(),
            rocm: toolchain.rocm.as_ref().map(|sdk| sdk.version.clone()),
            needs_rocm: toolchain.rocm.is_some() && !toolchain.bundles_rocm(),
            glibc: toolchain.glibc.clone(),
        })
    }
}

fn with_licenses(files: &Tree, bundle: &Bundle) -> Tree {
    let mut tree = files.clone();
    // Two versions of one component may both be inside.
    for (component, notices) in bundle.notices.iter().into_group_map_by(|notice| &notice.component)
    {
        let text = notices.iter().map(|notice| &notice.text).unique().join("\n");
        tree.insert(format!("licenses/{component}/LICENSE"), Node::data(text));
    }
    tree
}
