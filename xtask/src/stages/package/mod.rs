//! Turns a bundle into the assets that the plan names.

pub mod deb;

use camino::Utf8Path;

use crate::formats::archive::{self, Format, Node, Packed, Tree};
use crate::formats::manifest::{self, AssetKind};
use crate::formats::plan::{Job, PlannedAsset, Release};
use crate::formats::recipe::Policy;
use crate::stages::bundle::Bundle;
use crate::sys::error::Result;
use crate::sys::ui;

/// Writes one asset of the job into `folder`. `earlier` are those that have been written.
pub fn write(
    release: &Release,
    job: &Job,
    asset: PlannedAsset,
    earlier: &[manifest::Asset],
    bundle: &Bundle,
    policy: &Policy,
    folder: &Utf8Path,
) -> Result<manifest::Asset> {
    ui::step("Packing", &asset.name);
    let (packed, unpacked_size) = match (asset.kind, &job.deb) {
        (AssetKind::Deb, Some(package)) => {
            let (whole, size) = deb::write(
                release,
                package,
                bundle,
                &policy.libraries,
                earlier.first().map_or(deb::Compression::Xz, deb::Compression::suiting),
                &folder.join(&*asset.name),
            )?;
            (Packed { whole, pieces: Vec::new() }, size)
        }
        _ => {
            let mut tree =
                with_licenses(bundle).under(job.archive.top.as_deref().unwrap_or_default());
            if Format::of(&asset.name)? != Format::Zip {
                tree.link_duplicates()?;
            }
            (
                archive::pack(&tree, bundle.date, folder, &asset.name, job.archive.split)?,
                tree.size(),
            )
        }
    };
    let mut parts = packed
        .pieces
        .iter()
        .map(|(name, written)| manifest::File::new(name, *written))
        .collect::<Result<Vec<_>>>()?;
    Ok(manifest::Asset {
        file: manifest::File::new(&asset.name, packed.whole)?,
        kind: asset.kind,
        target: asset.target,
        job: asset.job,
        unpacked_size,
        top: job.archive.top.clone().filter(|_| asset.kind == AssetKind::Archive),
        partcount: parts.pop(),
        parts,
        os: job.target.os,
        arch: job.build.toolchain.arch,
        isas: job.target.isas.clone(),
        boards: job.target.boards.clone(),
        sdk_version: job.sdk().map(|sdk| sdk.version.clone()),
        needs_sdk: job.sdk().is_some_and(|sdk| !sdk.bundled),
        glibc: job.build.toolchain.glibc.clone(),
    })
}

fn with_licenses(bundle: &Bundle) -> Tree {
    let mut tree = bundle.files.clone();
    for notice in &bundle.notices {
        tree.insert(
            format!("licenses/{}/LICENSE", notice.component),
            Node::data(notice.text.as_str()),
        );
    }
    tree
}
