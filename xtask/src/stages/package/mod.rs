//! Turns a bundle into the assets that the plan names.

pub mod deb;
mod symbols;

use camino::Utf8Path;
use itertools::Itertools;

use self::deb::Compression;
use crate::formats::archive::{Format, Node, Packed, Tree, pack};
use crate::formats::manifest::{Asset, AssetKind, File};
use crate::formats::plan::{
    Package, PlannedArchive, PlannedAsset, PlannedToolchain, Release, Target,
};
use crate::formats::recipe::Policy;
use crate::stages::bundle::Bundle;
use crate::sys::{Result, ui};

/// One job's bundle, and the forms that it is packed in.
pub struct Packager<'a> {
    pub release: &'a Release,
    pub target: &'a Target,
    pub toolchain: &'a PlannedToolchain,
    pub archive: &'a PlannedArchive,
    pub deb: Option<&'a Package>,
    pub bundle: &'a Bundle,
}

impl Packager<'_> {
    /// Writes one asset into `folder`. `earlier` are those that have been written.
    pub fn write(
        &self,
        asset: PlannedAsset,
        earlier: &[Asset],
        policy: &Policy,
        folder: &Utf8Path,
    ) -> Result<Asset> {
        let &Self { release, target, toolchain, archive, bundle, .. } = self;
        ui::step("Packing", &asset.name);
        let (packed, unpacked_size) = match (asset.kind, self.deb) {
            (AssetKind::Deb, Some(package)) => {
                let compression = earlier.first().map_or(Compression::Xz, Compression::suiting);
                let path = folder.join(&*asset.name);
                let (whole, size) =
                    deb::write(release, package, bundle, &policy.libraries, compression, &path)?;
                (Packed { whole, pieces: Vec::new() }, size)
            }
            _ => {
                let mut tree =
                    with_licenses(bundle).under(archive.top.as_deref().unwrap_or_default());
                if Format::of(&asset.name)? != Format::Zip {
                    tree.link_duplicates()?;
                }
                (pack(&tree, bundle.date, folder, &asset.name, archive.split)?, tree.size())
            }
        };
        let symbols = self.write_symbols(asset.kind, folder)?;
        let parts = packed.pieces.iter().map(|(name, written)| File::new(name, *written));
        let mut parts = parts.collect::<Result<Vec<_>>>()?;
        Ok(Asset {
            file: File::new(&asset.name, packed.whole)?,
            kind: asset.kind,
            target: asset.target,
            job: asset.job,
            unpacked_size,
            top: archive.top.clone().filter(|_| asset.kind == AssetKind::Archive),
            partcount: parts.pop(),
            parts,
            symbols,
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
