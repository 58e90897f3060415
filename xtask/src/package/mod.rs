//! Turns a bundle into the assets that the plan names.

mod deb;

use camino::Utf8Path;

use crate::archive::{self, Format, Node, Tree, Written};
use crate::bundle::Bundle;
use crate::error::Result;
use crate::manifest::{self, AssetKind};
use crate::plan::{Job, Release};
use crate::recipe::Policy;
use crate::ui;

/// Writes each asset of the job into `folder`.
pub fn write(
    release: &Release,
    job: &Job,
    bundle: &Bundle,
    policy: &Policy,
    folder: &Utf8Path,
) -> Result<Vec<manifest::Asset>> {
    let mut assets = Vec::new();
    for asset in job.assets() {
        ui::step("Packing", &asset.name);
        let path = folder.join(&*asset.name);
        let (Written { size, sha256 }, unpacked_size) = match (asset.kind, &job.deb) {
            (AssetKind::Deb, Some(package)) => {
                deb::write(release, package, bundle, &policy.libraries, &path)?
            }
            _ => {
                let tree = with_licenses(bundle).under(&job.archive.top);
                (archive::write(&tree, Format::of(&asset.name)?, bundle.date, &path)?, tree.size())
            }
        };
        let file = manifest::File { name: asset.name, size, sha256 };
        assets.push(manifest::Asset {
            file,
            kind: asset.kind,
            target: asset.target,
            job: asset.job,
            unpacked_size,
        });
    }
    Ok(assets)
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
