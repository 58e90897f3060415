//! No instruction above the promised CPU level runs without a test of the CPU.

mod judge;

use std::collections::BTreeMap;

use self::judge::{Judge, Uses};
use super::{Outcome, Subject};
use crate::formats::artifact::finding::{error, list};
use crate::formats::artifact::shown;
use crate::formats::manifest::Severity;
use crate::formats::types::CpuLevel;

pub fn check(subject: &Subject) -> Outcome {
    super::require_binaries(subject)?;
    let arch = subject.claims.arch_of(subject.view);
    let promised = subject.claims.cpu.as_ref().filter(|level| level.arch == arch);
    let level = promised.cloned().unwrap_or_else(|| CpuLevel::base(arch));
    let judge = Judge::new(subject, &level);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (path, binary) in
        subject.view.binaries().filter(|(_, binary)| binary.elf.identity.arch() == Some(arch))
    {
        if let Some((severity, why, uses)) = judge.file(path, binary) {
            let is_sure = promised.is_some() && !judge.is_implied_by_gpu(binary, &uses);
            let severity = if is_sure { severity } else { Severity::Warning };
            groups.entry((severity, why)).or_default().push((path, uses));
        }
    }
    let finding = |((severity, why), files): ((Severity, &str), Vec<(&str, Uses)>)| {
        let all = || {
            files.iter().flat_map(|(path, uses)| {
                uses.iter().map(move |(feature, found)| (path, feature, found))
            })
        };
        let examples = files.iter().filter_map(|(path, uses)| {
            let (name, address) = &uses.last()?.1.example;
            Some(format!("{} ({name} at {address:#x})", shown(path)))
        });
        let message = format!(
            "it is to run on {level}, and these need {}; {why}: {}",
            list(all().map(|each| each.1)),
            list(examples)
        );
        let remedy = "compile for that level, without -march=native; or give --cpu, or `audit.cpu`, the level that you promise";
        error(all().map(|(path, feature, _)| (path, feature)), message, remedy)
            .error_if(severity == Severity::Error)
    };
    Ok(groups.into_iter().map(finding).collect())
}
