//! Compares what two releases' GPU code costs: the instructions that the simulator executed for each
//! test, and each kernel's registers. Neither is a measure of time, but a compiler that makes the
//! same source much slower usually shows in both.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::OldAndNew;
use crate::formats::manifest::{GpuRun, KernelResources, Severity};
use crate::gpu::simulator::readable;

/// The text lists at most this many kernels. The JSON has them all.
const MAX_KERNELS: usize = 20;

#[derive(Serialize)]
pub struct CostDiff {
    /// The ISA.
    pub target: String,
    /// Each test that both ran, if its count differs.
    instructions: BTreeMap<String, OldAndNew<u64>>,
    /// By symbol. A side has `None` if it neither launched the kernel nor had it spill.
    kernels: BTreeMap<String, OldAndNew<Option<KernelResources>>>,
}

impl CostDiff {
    /// Compares `new` with the run for the same ISA in `olds`. Returns `None` if nothing differs.
    pub fn between<'a>(olds: impl IntoIterator<Item = &'a GpuRun>, new: &GpuRun) -> Option<Self> {
        let is_measured = |run: &GpuRun| !run.instructions.is_empty() || !run.kernels.is_empty();
        let old = olds.into_iter().find(|old| old.target == new.target && is_measured(old))?;
        if !is_measured(new) {
            return None;
        }
        let mut instructions = BTreeMap::new();
        for (test, &new) in &new.instructions {
            if let Some(&old) = old.instructions.get(test).filter(|old| **old != new) {
                instructions.insert(test.clone(), OldAndNew { old, new });
            }
        }
        let mut kernels = BTreeMap::new();
        for name in old.kernels.keys().chain(new.kernels.keys()) {
            let [old, new] = [old, new].map(|run| run.kernels.get(name).copied());
            if spills(old) != spills(new) || old.zip(new).is_some_and(|(old, new)| old != new) {
                kernels.insert(name.clone(), OldAndNew { old, new });
            }
        }
        if instructions.is_empty() && kernels.is_empty() {
            return None;
        }
        Some(Self { target: new.target.clone(), instructions, kernels })
    }

    /// A rise of a quarter is a warning, and a doubling is an error.
    pub fn regressions(&self) -> Vec<(Severity, String)> {
        let mut regressions = Vec::new();
        for (test, counts) in &self.instructions {
            let ratio = counts.new as f64 / counts.old as f64;
            if ratio >= 1.25 {
                let severity = if ratio >= 2.0 { Severity::Error } else { Severity::Warning };
                regressions.push((
                    severity,
                    format!("on {}, {}", self.target, describe_test(test, counts)),
                ));
            }
        }
        regressions
    }

    /// A line for each test, and for the kernels whose spills and registers rose most.
    pub fn lines(&self) -> Vec<String> {
        let mut lines: Vec<String> =
            self.instructions.iter().map(|(test, counts)| describe_test(test, counts)).collect();
        let vgprs = |kernel: Option<KernelResources>| kernel.map_or(0, |kernel| kernel.vgprs);
        let worst_first = self.kernels.iter().sorted_by_key(|(_, OldAndNew { old, new })| {
            Reverse((
                spills(*new).saturating_sub(spills(*old)),
                vgprs(*new).saturating_sub(vgprs(*old)),
            ))
        });
        for (name, OldAndNew { old, new }) in worst_first.take(MAX_KERNELS) {
            lines.push(format!(
                "{}: {} -> {}",
                readable(name),
                describe_kernel(*old),
                describe_kernel(*new)
            ));
        }
        if self.kernels.len() > MAX_KERNELS {
            let more = self.kernels.len() - MAX_KERNELS;
            lines.push(format!("and {more} more kernels, which `diff --json` lists"));
        }
        lines
    }
}

fn spills(kernel: Option<KernelResources>) -> u64 {
    kernel.map_or(0, |kernel| kernel.spills)
}

fn describe_test(test: &str, &OldAndNew { old, new }: &OldAndNew<u64>) -> String {
    let percent = 100.0 * (new as f64 / old as f64 - 1.0);
    format!("the test \"{test}\" went from {old} to {new} executed instructions ({percent:+.1}%)")
}

fn describe_kernel(kernel: Option<KernelResources>) -> String {
    match kernel {
        Some(KernelResources { vgprs, sgprs, spills, scratch }) => {
            format!("{vgprs} VGPRs, {sgprs} SGPRs, {spills} spills, {scratch} bytes of scratch")
        }
        None => "no spills".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn run(target: &str, instructions: u64, spills: u64) -> GpuRun {
        let kernel = json!({ "vgprs": 8, "sgprs": 9, "spills": spills, "scratch": 4 * spills });
        serde_json::from_value(json!({
            "asset": "a.zip", "target": target, "device": "a GPU", "evidence": "simulated",
            "instructions": { "a model": instructions }, "kernels": { "_Z3addILi2EEvPf": kernel },
        }))
        .unwrap()
    }

    #[test]
    fn a_quarter_more_is_a_warning_and_twice_as_many_an_error() {
        let olds = [run("gfx1100", 1, 0), run("gfx1151", 100, 0)];
        let severities = |count| {
            let diff = CostDiff::between(&olds, &run("gfx1151", count, 0)).unwrap();
            diff.regressions().into_iter().map(|(severity, _)| severity).collect::<Vec<_>>()
        };
        assert!(severities(10).is_empty() && severities(124).is_empty());
        assert!(severities(125) == [Severity::Warning] && severities(199) == [Severity::Warning]);
        assert!(severities(200) == [Severity::Error]);
        assert!(CostDiff::between(&olds, &run("gfx1151", 100, 0)).is_none());
        assert!(CostDiff::between(&olds, &run("gfx1200", 900, 0)).is_none());
    }

    #[test]
    fn a_kernel_that_starts_to_spill_is_named() {
        let diff = CostDiff::between(&[run("gfx1151", 5, 0)], &run("gfx1151", 5, 3)).unwrap();
        let line = "add<2>: 8 VGPRs, 9 SGPRs, 0 spills, 0 bytes of scratch -> \
                    8 VGPRs, 9 SGPRs, 3 spills, 12 bytes of scratch";
        assert_eq!(diff.lines(), [line]);
    }
}
