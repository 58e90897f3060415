//! Runs real work on this machine's GPU. ggml falls back to the CPU with exit 0, so only the
//! program's own account of where the work ran counts.

use super::runner::Runner;
use super::{Outcome, command};
use crate::error::Result;
use crate::exec;
use crate::recipe::DeviceTest;
use crate::types::Values;

pub fn run(test: &DeviceTest, runner: &Runner, inputs: &Values) -> Result<Outcome> {
    let (outcome, output) = command::run(&test.command, runner, inputs)?;
    Ok(outcome.and_then(|seen| {
        let device =
            test.device.0.captures(&output).and_then(|found| found.iter().skip(1).flatten().next());
        let unproven = test.proof.iter().find(|proof| !proof.0.is_match(&output));
        match (device, unproven) {
            (Some(device), None) => Ok(format!("on {}, {seen}", device.as_str())),
            _ => {
                let about_gpu = output.lines().filter(|line| {
                    ["rocm", "opencl", "gpu"].iter().any(|word| line.to_lowercase().contains(word))
                });
                Err(format!(
                    "the work fell back to the CPU{}",
                    exec::tail(&Vec::from_iter(about_gpu).join("\n"))
                ))
            }
        }
    }))
}
