//! Turns a bundle into the assets that the plan names.

pub mod deb;
mod symbols;

use camino::Utf8Path;
use itertools::Itertools;

use self::deb::Compression;
use crate::formats::archive::index::Index;
use crate::formats::archive::{Format, Node, Packed, Tree, Written, pack};
use crate::formats::manifest::{Asset, AssetKind, File};
use crate::formats::plan::{
    Package, PlannedArchive, PlannedAsset, PlannedToolchain, Release, Target,
};
use crate::formats::recipe::Policy;
use crate::stages::bundle::Bundle;
use crate::sys::{Result, files, ui};

/// One job's bundle, and the forms that it is packed in.
pub struct Packager<'a> {
    pub release: &'a Release,
    pub target: &'a Target,
    pub toolchain: &'a PlannedToolchain,
    pub archive: &'a PlannedArchive,
    pub deb: Option<&'a Package>,
    pub bundle: &'a Bundle,
}

/// An archive of one block is fetched whole anyway.
const SMALLEST_INDEXED: u64 = 1 << 20;

impl Packager<'_> {
    /// Writes the archive into `folder`.
    pub fn write_archive(&self, planned: PlannedAsset, folder: &Utf8Path) -> Result<Asset> {
        let &Self { archive, bundle, .. } = self;
        ui::step("Packing", &planned.name);
        let mut tree = with_licenses(bundle).under(archive.top.as_deref().unwrap_or_default());
        if Format::of(&planned.name)? != Format::Zip {
            tree.link_duplicates()?;
        }
        let Packed { whole, pieces, layout } =
            pack(&tree, bundle.date, folder, &planned.name, archive.split)?;
        let write_index = |layout| {
            let name = format!("{}{}", planned.name, Index::SUFFIX);
            files::write(&folder.join(&name), Index::of(&tree, layout)?.encode()?)?;
            File::new(&name, Written::of_file(&folder.join(&name))?)
        };
        let index =
            layout.filter(|_| tree.size() > SMALLEST_INDEXED).map(write_index).transpose()?;
        let mut parts: Vec<File> =
            pieces.iter().map(|(name, written)| File::new(name, *written)).try_collect()?;
        Ok(Asset {
            top: archive.top.clone(),
            partcount: parts.pop(),
            parts,
            index,
            symbols: self.write_symbols(AssetKind::Archive, folder)?,
            ..self.describe(planned, (whole, tree.size()))?
        })
    }

    /// Writes the job's package, and that of its runtime. `archive` has the same files.
    pub fn write_packages(
        &self,
        planned: &[PlannedAsset],
        archive: &Asset,
        policy: &Policy,
        folder: &Utf8Path,
    ) -> Result<Vec<Asset>> {
        let &Self { release, bundle, deb: Some(package), .. } = self else { return Ok(Vec::new()) };
        let libraries = &deb::depends::for_libraries(&bundle.host_needs, &policy.libraries)?;
        let identity = package
            .runtime
            .as_ref()
            .map(|_| deb::runtime::identity(package, bundle))
            .transpose()?;
        let compression = Compression::suiting(archive);
        let write = |planned: &PlannedAsset| {
            ui::step("Packing", &planned.name);
            let path = folder.join(&*planned.name);
            if let Some(identity) = identity.as_deref().filter(|_| planned.name != package.file) {
                let written = deb::runtime::write(
                    release,
                    package,
                    bundle,
                    (identity, libraries),
                    compression,
                    &path,
                )?;
                return self.describe(planned.clone(), written);
            }
            // Without its runtime it is small, and every upgrade downloads it.
            let compression = if identity.is_some() { Compression::Xz } else { compression };
            let written = deb::write(
                release,
                package,
                bundle,
                (identity.as_deref(), libraries),
                compression,
                &path,
            )?;
            let (symbols, runtime) =
                (self.write_symbols(AssetKind::Deb, folder)?, package.runtime.clone());
            Ok(Asset { symbols, runtime, ..self.describe(planned.clone(), written)? })
        };
        planned.iter().map(write).collect()
    }

    fn describe(
        &self,
        planned: PlannedAsset,
        (file, unpacked_size): (Written, u64),
    ) -> Result<Asset> {
        let &Self { target, toolchain, .. } = self;
        Ok(Asset {
            file: File::new(&planned.name, file)?,
            kind: planned.kind,
            target: planned.target,
            job: planned.job,
            unpacked_size,
            top: None,
            parts: Vec::new(),
            partcount: None,
            symbols: None,
            index: None,
            runtime: None,
            os: target.os,
            arch: toolchain.arch,
            isas: target.isas.clone(),
            boards: target.boards.clone(),
            sdk_version: toolchain.sdk.as_ref().map(|sdk| sdk.version.clone()),
            needs_sdk: toolchain.sdk.is_some() && !toolchain.carries_sdk(),
            glibc: toolchain.glibc.clone(),
        })
    }
}

fn with_licenses(bundle: &Bundle) -> Tree {
    let mut tree = bundle.files.clone();
    // Two versions of one component may both be inside.
    for (component, notices) in bundle.notices.iter().into_group_map_by(|notice| &notice.component)
    {
        let text = notices.iter().map(|notice| &notice.text).unique().join("\n");
        tree.insert(format!("licenses/{component}/LICENSE"), Node::data(text));
    }
    tree
}
