//! Every fat binary has code for every claimed ISA, and a GPU build has GPU code at all.

use std::collections::{BTreeMap, BTreeSet};

use crate::formats::artifact::finding::{error, list};
use crate::formats::artifact::{Artifact, CheckOutcome, file_name, shown};
use crate::formats::binary::gpu::CodeObject;
use crate::formats::manifest::Finding;
use crate::formats::recipe::Gpus;
use crate::formats::types::{Glob, Isa};

pub fn check(artifact: &Artifact) -> CheckOutcome {
    let Artifact { view, claims, policy } = artifact;
    if claims.isas.is_empty() {
        return Err(super::NO_ISA);
    }
    let mut lacking: BTreeMap<Vec<&Isa>, Vec<(&str, String)>> = BTreeMap::new();
    for (path, binary) in view.gpu_views() {
        let Ok(code) = &binary.gpu else { continue };
        let fat_binaries = code.fat_binaries.iter();
        let lacks = |objects: &[CodeObject], isa| !covers(objects, isa, &policy.gpus);
        let is_lacking = |isa: &_| fat_binaries.clone().any(|(objects, _)| lacks(objects, *isa));
        let isas: Vec<&Isa> = claims.isas.iter().filter(is_lacking).collect();
        if !isas.is_empty() {
            let incomplete: Vec<_> = fat_binaries
                .clone()
                .filter(|(objects, _)| isas.iter().any(|isa| lacks(objects, isa)))
                .collect();
            let count: usize = incomplete.iter().map(|(_, count)| **count).sum();
            let all: usize = code.fat_binaries.values().sum();
            let objects = incomplete.iter().flat_map(|(objects, _)| objects.iter());
            let held = list(objects.map(|object| &object.target.0));
            let held = if held.is_empty() { "nothing" } else { &held };
            let detail =
                format!("{} ({count} of {all} fat binaries, which hold {held})", shown(path));
            lacking.entry(isas).or_default().push((path, detail));
        }
    }
    let finding = |(isas, files): (Vec<&Isa>, Vec<(&str, String)>)| {
        let concerns = files.iter().flat_map(|(path, _)| isas.iter().map(move |isa| (path, isa)));
        let details = list(files.iter().map(|file| &file.1));
        let remedy =
            "compile for every ISA of the target, with an SDK that has them all, or claim fewer";
        error(concerns, format!("no code that runs on {} in {details}", list(&isas)), remedy)
    };
    Ok(no_gpu_code(artifact).into_iter().chain(lacking.into_iter().map(finding)).collect())
}

/// The ISAs that every fat binary has code for. There are none if the artifact has no fat binary.
pub fn served_isas<'a>(
    &Artifact { view, policy, .. }: &Artifact<'a>,
) -> impl Iterator<Item = &'a Isa> {
    let codes = view.gpu_views().flat_map(|(_, binary)| binary.gpu);
    let fat_binaries: Vec<_> = codes.flat_map(|code| code.fat_binaries.keys()).collect();
    let known = policy.gpus.processors().map(|(isa, _)| isa);
    known.filter(move |isa| {
        !fat_binaries.is_empty()
            && fat_binaries.iter().all(|objects| covers(objects, isa, &policy.gpus))
    })
}

/// The ISAs that the bundle's own code, as opposed to AMD's libraries, was compiled for.
pub fn engine_isas<'a>(&Artifact { view, policy, .. }: &Artifact<'a>) -> BTreeSet<&'a Isa> {
    let vendors = &policy.runtime.vendor_libraries;
    let own = view.gpu_views().filter(|(path, _)| !Glob::any(vendors, file_name(path)));
    let codes = own.flat_map(|(_, binary)| binary.gpu);
    let objects = codes.flat_map(|code| code.fat_binaries.keys()).flatten();
    let targets: BTreeSet<_> = objects.map(|object| object.target.processor()).collect();
    let is_named = |isa: &&Isa| {
        let devices = policy.gpus.devices(isa);
        let mut names = devices.iter().flat_map(|device| [Some(device.isa), device.generic]);
        names.any(|name| name.is_some_and(|name| targets.contains(name)))
    };
    policy.gpus.processors().map(|(isa, _)| isa).filter(is_named).collect()
}

fn covers(objects: &[CodeObject], isa: &Isa, gpus: &Gpus) -> bool {
    // The runtime picks by the label, and the driver then refuses code whose header disagrees.
    let is_mislabelled = |object: &CodeObject| {
        object
            .machine
            .and_then(|machine| gpus.with_machine(machine))
            .is_some_and(|real| real != isa)
    };
    gpus.devices(isa).iter().all(|device| {
        objects.iter().any(|object| object.target.runs_on(device) && !is_mislabelled(object))
    })
}

fn no_gpu_code(Artifact { view, claims, policy }: &Artifact) -> Option<Finding> {
    let table = &policy.runtime;
    let has_engine = view.gpu_views().any(|(path, _)| Glob::any(&table.engines, file_name(path)));
    let mut candidates = view
        .gpu_views()
        .filter(|(path, _)| !(has_engine && Glob::any(&table.vendor_libraries, file_name(path))));
    let has_code =
        candidates.any(|(_, binary)| !binary.gpu.as_ref().is_ok_and(|code| code.is_empty()));
    if has_code {
        return None;
    }
    let what = if has_engine { "the engine" } else { "it" };
    let message =
        format!("it claims to support {}, but {what} has no GPU code", list(&claims.isas));
    let remedy = "check that the GPU backend was turned on (GGML_HIP) and packed";
    Some(error(claims.isas.iter().map(|isa| (view.root, isa)), message, remedy))
}
