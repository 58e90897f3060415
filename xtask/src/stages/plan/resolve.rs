//! Which tag and asset serve a GPU.

use super::planner::Planner;
use crate::formats::plan::{Request, Resolved};
use crate::formats::recipe::{Folder, Policy};
use crate::sys::Result;

/// The request's tag and SDK version need not be pinned, since they may name anyone's release.
pub fn resolve(
    folder: &Folder,
    policy: &Policy,
    request: &Request,
    recipe: &str,
    gpu: &str,
) -> Result<Resolved> {
    let pins = folder.pin_set(&request.pins)?;
    let planner =
        Planner::new(folder, policy, &pins, request, recipe, request.os.unwrap_or_default())?;
    let variant = planner.variant_serving(gpu)?;
    let values = planner.values(&variant)?;
    let archive = planner.archive(&values)?;
    Ok(Resolved {
        target: variant.target,
        tag: values.get("tag").to_owned(),
        asset: archive.name,
        rocm: variant.rocm,
        split: archive.split.is_some(),
    })
}
