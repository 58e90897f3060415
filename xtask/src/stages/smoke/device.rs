//! Runs real work on this machine's GPU. An engine may fall back to the CPU with exit 0, so only
//! the program's own account of where the work ran counts.

use itertools::Itertools;

use super::runner::Runner;
use super::{Outcome, command};
use crate::formats::recipe::DeviceTest;
use crate::formats::types::Values;
use crate::sys::{Result, exec};
use crate::vendor;

/// Returns the outcome, and the GPU's name if the test passed.
pub fn run(
    test: &DeviceTest,
    runner: &Runner,
    inputs: &Values,
) -> Result<(Outcome, Option<String>)> {
    let ran = command::run(&test.command, runner, inputs)?;
    let found = ran.outcome.and_then(|seen| Ok((seen, gpu_in(&ran.outputs.concat(), test)?)));
    Ok(match found {
        Ok((seen, device)) => (Ok(format!("on {device}, {seen}")), Some(device)),
        Err(cause) => (Err(cause), None),
    })
}

/// The name of the GPU that the work ran on.
fn gpu_in(output: &str, test: &DeviceTest) -> Result<String, String> {
    let found = test.device.0.captures(output);
    let device = found.and_then(|found| found.iter().skip(1).flatten().next());
    let device = device.filter(|_| test.proof.iter().all(|proof| proof.0.is_match(output)));
    device.map(|name| name.as_str().to_owned()).ok_or_else(|| fell_back(output))
}

pub fn fell_back(output: &str) -> String {
    let runtimes = vendor::STACKS.iter().filter_map(|stack| stack.runtime_name());
    let words = Vec::from_iter(runtimes.chain(["gpu"]));
    let about_gpu =
        output.lines().filter(|line| words.iter().any(|word| line.to_lowercase().contains(word)));
    format!("the work fell back to the CPU{}", exec::tail(&about_gpu.into_iter().join("\n")))
}
