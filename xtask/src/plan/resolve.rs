//! Which tag and asset serve a GPU.

use serde::Serialize;

use super::Request;
use super::planner::Planner;
use crate::error::Result;
use crate::recipe::{Folder, Policy};
use crate::types::{Name, Version};

#[derive(Debug, Serialize)]
pub struct Resolved {
    pub target: Name,
    pub tag: String,
    pub asset: Name,
    pub rocm: Option<Version>,
    /// The asset may be published as parts.
    pub split: bool,
}

/// `request.rocm` and `request.tag` need not be pinned, since they may name anyone's release.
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
    let target = planner.target_serving(gpu)?;
    let pinned = planner
        .sdks(request.rocm.as_ref())
        .ok()
        .and_then(|sdks| sdks[0])
        .map(|(_, pin)| pin.version.clone());
    let rocm = planner.sdks(None)?[0].and(pinned.or(request.rocm.clone()));
    let values = planner.values(&target, rocm.as_ref())?;
    let archive = planner.archive(&values)?;
    Ok(Resolved {
        target: target.name,
        tag: values.get("tag").to_owned(),
        asset: archive.name,
        rocm,
        split: archive.split.is_some(),
    })
}
