//! Runs a command on a GPU, simulated or real, and compares its numbers with the CPU's.

use itertools::Itertools;

use super::command::{self, Ran};
use super::runner::Runner;
use super::{Outcome, Unpacked};
use crate::formats::manifest::Evidence;
use crate::formats::recipe::{Comparison, SmokeCommand};
use crate::gpu::simulator::{
    Device, DeviceEnvironment, Journal, Mutation, OR_SKIP, Simulator, readable,
};
use crate::sys::{Result, Scratch, cannot_run, exec};

#[derive(Clone, Copy)]
pub enum Gpu<'a> {
    Simulated {
        simulator: &'a dyn Simulator,
        device: &'a Device,
        mutation: Option<&'a Mutation>,
    },
    /// This machine's GPU. A program that runs in the `hiding` environment cannot find it.
    Real {
        hiding: &'a DeviceEnvironment,
    },
}

/// The result of one command on one GPU.
pub struct Run {
    pub outcome: Outcome,
    /// Empty for a real GPU, which keeps no journal.
    pub journal: Journal,
}

impl Gpu<'_> {
    /// The name of this runner in the report.
    pub fn runner(self, unpacked: &Unpacked) -> String {
        match self {
            Self::Simulated { device, .. } => format!("a simulated {}", device.name),
            Self::Real { .. } => unpacked.device_runner().to_string(),
        }
    }

    /// Runs the command in its own folder. If the simulator saw a fault, that becomes the outcome.
    pub fn run(self, unpacked: &Unpacked, command: &SmokeCommand) -> Result<(Ran, Journal)> {
        let folder = Scratch::new_in(unpacked.scratch.path())?;
        let inputs = unpacked.inputs_for(command)?;
        let work = folder.path().join("work");
        fs_err::create_dir(&work)?;
        let Self::Simulated { simulator, device, mutation } = self else {
            let runner = Runner { work: &work, ..unpacked.device_runner() };
            return Ok((command::run(command, &runner, &inputs)?, Journal::default()));
        };
        let gpu = simulator.attach(device, folder.path(), mutation)?;
        let runner = Runner { gpu: Some(&gpu), work: &work, ..unpacked.usable_runner() };
        let mut ran = command::run(command, &runner, &inputs)?;
        let journal = read_journal(folder.path(), device)?;
        if let Some(fault) = &journal.fault {
            ran.outcome = Err(format!("`{}`: {fault}", command.program));
        }
        Ok((ran, journal))
    }

    /// Runs the same command with no GPU.
    pub fn run_without(self, unpacked: &Unpacked, command: &SmokeCommand) -> Result<Ran> {
        let folder = Scratch::new_in(unpacked.scratch.path())?;
        let runner = match self {
            Self::Simulated { .. } => unpacked.usable_runner(),
            Self::Real { hiding } => Runner { gpu: Some(hiding), ..unpacked.device_runner() },
        };
        let runner = Runner { work: folder.path(), ..runner };
        command::run(command, &runner, &unpacked.inputs_for(command)?)
    }

    /// The CPU's run of the command, if the command's numbers are to be compared.
    pub fn reference(self, unpacked: &Unpacked, command: &SmokeCommand) -> Result<Option<Ran>> {
        if command.compare.is_none() {
            return Ok(None);
        }
        self.run_without(unpacked, command).map(Some)
    }

    pub fn test(
        self,
        unpacked: &Unpacked,
        command: &SmokeCommand,
        reference: Option<&Ran>,
    ) -> Result<Run> {
        let (ran, journal) = self.run(unpacked, command)?;
        let outcome = if matches!(self, Self::Simulated { .. })
            && ran.outcome.is_ok()
            && journal.launched.is_empty()
        {
            let why = fell_back(&ran.outputs.concat());
            Err(format!("`{}` launched no kernel: {why}", command.program))
        } else {
            // A device that only loads knows its kernels by address, and none gave any result.
            let is_loading = matches!(self, Self::Simulated { device, .. } if device.evidence == Evidence::Loaded);
            let unnamed = Journal::default();
            evaluate(command, ran, reference, if is_loading { &unnamed } else { &journal })
        };
        Ok(Run { outcome, journal })
    }
}

/// A limitation of the simulator says nothing about the archive, so it is an error and not a failed
/// check.
pub fn read_journal(folder: &camino::Utf8Path, device: &Device) -> Result<Journal> {
    let journal = Journal::read(folder)?;
    let Device { name, target, .. } = device;
    if let Some(cause) = &journal.gap {
        return Err(cannot_run!("the simulated {name} cannot run {cause}").help(format!(
            "this is a gap in the simulator, and no fault of the archive; to release with \
             kernels that are only loaded, give `smoke.accept-loaded.{target}` a reason"
        )));
    }
    if let Some(cause) = &journal.broken {
        return Err(cannot_run!("the simulated {name} cannot continue: {cause}").help(format!(
            "this is a limitation or a bug of the simulator, and no fault of the archive; {OR_SKIP}"
        )));
    }
    Ok(journal)
}

fn evaluate(
    command: &SmokeCommand,
    ran: Ran,
    reference: Option<&Ran>,
    journal: &Journal,
) -> Outcome {
    // Unless the simulator blamed one kernel, any kernel that ran may have given the wrong result.
    let with_suspects = |cause: String| {
        if journal.fault.is_some() || journal.launched.is_empty() {
            return cause;
        }
        let names = readable(&journal.launched_names().iter().join(", "));
        format!("{cause}\n    The kernels that ran: {names}")
    };
    let with_remarks = |text: String| std::iter::once(&text).chain(&journal.remarks).join("; ");
    let seen = with_remarks(ran.outcome.map_err(|cause| with_suspects(with_remarks(cause)))?);
    let Some((comparison, reference)) = command.compare.as_ref().zip(reference) else {
        return Ok(seen);
    };
    reference.outcome.as_ref().map_err(|cause| format!("with no GPU, {cause}"))?;
    match compare(comparison, &ran.outputs, &reference.outputs) {
        Ok(numbers) => Ok(format!("{seen}; {numbers}")),
        Err(numbers) => Err(with_suspects(format!("{seen}; {numbers}"))),
    }
}

/// Compares the numbers that a program gave on the GPU with those from the CPU. Each output is
/// compared separately, so that a good one cannot make up for a bad one.
pub fn compare(comparison: &Comparison, gpu: &[String], cpu: &[String]) -> Outcome {
    let tolerance = comparison.tolerance;
    let mut count = 0;
    let mut largest = 0f64;
    for (gpu, cpu) in gpu.iter().zip(cpu) {
        let gpu = numbers(comparison, gpu)?;
        let cpu = numbers(comparison, cpu)?;
        if !gpu.iter().map(|(key, _)| key).eq(cpu.iter().map(|(key, _)| key)) {
            return Err(format!(
                "its {} numbers do not have the same keys as the CPU's {}",
                gpu.len(),
                cpu.len()
            ));
        }
        let squares = gpu.iter().zip(&cpu).map(|((_, ours), (_, theirs))| (ours - theirs).powi(2));
        largest = largest.max((squares.sum::<f64>() / gpu.len().max(1) as f64).sqrt());
        count += gpu.len();
    }
    if count == 0 {
        return Err(format!("it gave no number that matches `{}`", comparison.numbers));
    }
    let seen = format!(
        "its {count} numbers differ from the CPU's by {largest:.4} (root mean square), and {tolerance} is allowed"
    );
    if largest <= tolerance { Ok(seen) } else { Err(seen) }
}

/// The numbers in `text`, sorted by key. Numbers with the same key stay in their original order. A
/// probability is converted to log-odds, so that values near 1 still differ.
fn numbers<'a>(comparison: &Comparison, text: &'a str) -> Result<Vec<(&'a str, f64)>, String> {
    let mut numbers = Vec::new();
    for found in comparison.numbers.0.captures_iter(text) {
        let group = |name| found.name(name).map(|group| group.as_str());
        let read = |name| group(name).and_then(|text| text.parse::<f64>().ok());
        let number = read("value").or(read("probability").map(|p| (p / (1.0 - p)).ln()));
        let number = number.filter(|number| number.is_finite());
        let number =
            number.ok_or_else(|| format!("{:?} has no finite number to compare", &found[0]))?;
        numbers.push((group("key").unwrap_or_default(), number));
    }
    numbers.sort_by_key(|(key, _)| *key);
    Ok(numbers)
}

/// The failure message for work that ran on the CPU, with the lines of `output` that mention a GPU.
pub fn fell_back(output: &str) -> String {
    let words = ["gpu", "opencl", "rocm", "vulkan"];
    let about_gpu =
        output.lines().filter(|line| words.iter().any(|word| line.to_lowercase().contains(word)));
    format!("the work fell back to the CPU{}", exec::tail(&about_gpu.into_iter().join("\n")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare_texts(gpu: &[&str], cpu: &[&str]) -> Outcome {
        let numbers = r"(?<key>\w)(=(?<value>\S+)|~(?<probability>\S+))".parse().unwrap();
        let texts = |texts: &[&str]| texts.iter().map(ToString::to_string).collect::<Vec<_>>();
        compare(&Comparison { numbers, tolerance: 0.1 }, &texts(gpu), &texts(cpu))
    }

    #[test]
    fn numbers_are_paired_by_key_and_each_output_must_agree() {
        assert!(compare_texts(&["a=1 b=5.1"], &["b=5 a=1"]).unwrap().contains("by 0.0707"));
        assert!(
            compare_texts(&["a=1", "a=1.12"], &["a=1", "a=1"]).unwrap_err().contains("by 0.1200")
        );
        assert!(compare_texts(&["a=1"], &["b=1"]).unwrap_err().contains("the same keys"));
    }

    #[test]
    fn probabilities_near_one_still_differ() {
        assert!(compare_texts(&["a~0.999"], &["a~0.9999"]).unwrap_err().contains("by 2.30"));
    }

    #[test]
    fn nothing_passes_without_finite_numbers() {
        for text in ["", "a=nan", "a=null", "a=inf", "a~1"] {
            compare_texts(&[text], &[text]).unwrap_err();
        }
    }
}
