//! Turns a bundle into the assets that the plan names.

pub mod deb;

use camino::Utf8Path;

use crate::archive::{self, Format, Node, Packed, Tree};
use crate::bundle::Bundle;
use crate::error::Result;
use crate::manifest::{self, AssetKind};
use crate::plan::{Asset, Job, Release};
use crate::recipe::Policy;
use crate::ui;

/// Writes one asset of the job into `folder`. `earlier` are those that have been written.
pub fn write(
    release: &Release,
    job: &Job,
    asset: Asset,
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
                tree.share_duplicates()?;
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
        os: job.os,
        arch: job.toolchain.arch,
        isas: job.isas.clone(),
        boards: job.boards.clone(),
        rocm: job.toolchain.rocm.as_ref().map(|rocm| rocm.version.clone()),
        needs_rocm: job.toolchain.rocm.is_some() && !job.carries_rocm(),
        glibc: job.toolchain.glibc.clone(),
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
