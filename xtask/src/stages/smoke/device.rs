//! Runs real work on this machine's GPU. An engine may fall back to the CPU and still exit 0, so a
//! test passes only if the program's own log shows that the work ran on the GPU.

use super::gpu::{Gpu, fell_back};
use super::{Report, Unpacked, operators};
use crate::formats::manifest::{Evidence, Status};
use crate::formats::recipe::DeviceTest;
use crate::formats::types::Regex;
use crate::gpu;
use crate::gpu::simulator::DeviceEnvironment;
use crate::sys::{Result, cannot_run};

/// Runs the recipe's hardware test, and then the same comparisons and operator tests as a
/// simulator. `target` is the board or ISA that this machine has.
pub fn test(unpacked: &Unpacked, target: &str) -> Result<Report> {
    let plan = unpacked.plan;
    let test = plan.smoke.on_device.as_ref().ok_or_else(|| {
        cannot_run!("{} has no test for a GPU", plan.id)
            .help("leave out --on-device, or give the recipe a [smoke.on-device]")
    })?;
    let builder = gpu::simulator_for(plan.target.gpu_kind);
    let variables = builder.iter().flat_map(|builder| builder.hiding_variables());
    let hiding = DeviceEnvironment {
        variables: variables.map(|(name, value)| (*name, value.to_string())).collect(),
        ..DeviceEnvironment::default()
    };
    let gpu = Gpu::Real { hiding: &hiding };
    let record = |name: &str, outcome| unpacked.record(name, gpu.runner(unpacked), outcome);

    let mut driver = None;
    let mut named = None;
    let found = match unpacked.device_runner().skip_reason() {
        Some(reason) => Err(reason.to_owned()),
        None => {
            let (ran, _) = gpu.run(unpacked, &test.command)?;
            let output = ran.outputs.concat();
            driver = test.driver.as_ref().and_then(|pattern| first_group(pattern, &output));
            named = first_group(&test.device, &output);
            ran.outcome.and_then(|seen| Ok((seen, gpu_in(&output, test)?)))
        }
    };
    let (seen, device) = match found {
        Ok(found) => found,
        Err(cause) => {
            let checks = vec![record(&test.command.name, Err(cause))];
            return Ok(Report { checks, gpu_runs: Vec::new(), device: named, driver });
        }
    };
    let mut checks = vec![record(&test.command.name, Ok(format!("on {device}, {seen}")))];

    // If the GPU cannot be hidden, it would be compared with itself, which could never fail.
    if plan.smoke.simulated.iter().any(|command| command.compare.is_some()) {
        let output = gpu.run_without(unpacked, &test.command)?.outputs.concat();
        if gpu_in(&output, test).is_ok() {
            let program = &test.command.program;
            return Err(cannot_run!(
                "{device} cannot be hidden from {program}, so there are no numbers from the CPU to compare with"
            )
            .help("make the programs load the driver through the system's ICD loader, such as ocl-icd-libopencl1"));
        }
    }
    // One at a time, since a board has little memory.
    for command in &plan.smoke.simulated {
        let reference = gpu.reference(unpacked, command)?;
        let run = gpu.test(unpacked, command, reference.as_ref())?;
        checks.push(record(&command.name, run.outcome));
    }
    let mut run = unpacked.gpu_run(target, &device, Evidence::Hardware);
    if let Some(tests) = &plan.smoke.operators {
        checks.push(unpacked.record_operators(
            gpu,
            &operators::test(unpacked, gpu, tests)?,
            &mut run,
        ));
    }
    let has_passed = checks.iter().all(|check| check.status == Status::Passed);
    let gpu_runs = if has_passed { vec![run] } else { Vec::new() };
    Ok(Report { checks, gpu_runs, device: named, driver })
}

/// The name of the GPU that the work ran on.
fn gpu_in(output: &str, test: &DeviceTest) -> Result<String, String> {
    let has_proof = test.proof.iter().all(|proof| proof.0.is_match(output));
    match first_group(&test.device, output) {
        Some(name) if has_proof => Ok(name),
        _ => Err(fell_back(output)),
    }
}

fn first_group(pattern: &Regex, output: &str) -> Option<String> {
    let found = pattern.0.captures(output)?;
    found.iter().skip(1).flatten().next().map(|group| group.as_str().to_owned())
}
