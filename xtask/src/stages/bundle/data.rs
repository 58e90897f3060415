//! Takes plain files from the source tree: the data that a bundle ships, and the samples that its
//! tests read.

use camino::Utf8Path;

use crate::formats::archive::{Node, Tree};
use crate::formats::recipe::{BundleSpec, Smoke};
use crate::sys::{Error, Result, fault, files};

pub fn add_shipped(tree: &mut Tree, spec: &BundleSpec, source: &Utf8Path) -> Result<()> {
    for file in &spec.data {
        add(tree, source, &file.from, file.to.as_str().into())
            .map_err(|error| error.or_help("correct its entry in `bundle.data`"))?;
    }
    Ok(())
}

pub fn add_samples(tree: &mut Tree, smoke: &Smoke, source: &Utf8Path) -> Result<()> {
    for sample in smoke.samples().map_err(Error::cannot_run)? {
        let to = Utf8Path::new(Smoke::SAMPLES).join(sample.as_str());
        // A folder may have brought it already.
        if tree.get(&to).is_none() {
            add(tree, source, &sample, &to).map_err(|error| {
                error.or_help("correct the path after {source} in the smoke test")
            })?;
        }
    }
    Ok(())
}

/// Adds the file or folder `from` as `to`. Symlinks are followed, but not out of the source.
fn add(tree: &mut Tree, source: &Utf8Path, from: &str, to: &Utf8Path) -> Result<()> {
    let top = source.join(from);
    if !top.exists() {
        return Err(fault!("the source has no {from}"));
    }
    let inside = files::canonical(source)?;
    for entry in walkdir::WalkDir::new(&top).follow_links(true) {
        let path = files::utf8(entry?.into_path())?;
        let real = files::canonical(&path)?;
        if !real.starts_with(&inside) {
            return Err(fault!("{from} leads to {real}, which is outside the source"));
        }
        if real.is_dir() {
            continue;
        }
        let below = path.strip_prefix(&top).unwrap_or(&path);
        let name = if below == "" { to.to_owned() } else { to.join(below) };
        let is_file =
            |path: &Utf8Path| tree.get(path).is_some_and(|node| !matches!(node, Node::Folder));
        if tree.get(&name).is_some() || name.ancestors().any(is_file) {
            return Err(fault!("{from} would replace {name}, which the bundle already has"));
        }
        tree.insert(name, Node::on_disk(&real)?);
    }
    Ok(())
}
