//! Runs real work on this machine's GPU. An engine may fall back to the CPU with exit 0, so only
//! the program's own account of where the work ran counts.

use itertools::Itertools;

use super::gpu::Gpu;
use super::{Report, Unpacked, Verdict, operators};
use crate::formats::manifest::{Evidence, Status};
use crate::formats::recipe::DeviceTest;
use crate::sys::{Result, cannot_run, exec};
use crate::vendor;
use crate::vendor::simulator::DeviceEnvironment;

/// The recipe's test for hardware, and then all that a simulated GPU that computes would get.
/// `target` is the board or ISA that this machine has.
pub fn test(unpacked: &Unpacked, target: &str) -> Result<Report> {
    let plan = unpacked.plan;
    let test = plan.smoke.on_device.as_ref().ok_or_else(|| {
        cannot_run!("{} has no test for a GPU", plan.id)
            .help("leave out --on-device, or give the recipe a [smoke.on-device]")
    })?;
    let builder = vendor::stack_of(plan.target, plan.audit).simulator();
    let variables = builder.iter().flat_map(|builder| builder.hiding_variables());
    let hiding = DeviceEnvironment {
        variables: variables.map(|(name, value)| (*name, value.to_string())).collect(),
        ..DeviceEnvironment::default()
    };
    let gpu = Gpu::Real { hiding: &hiding };
    let record = |name: &str, verdict| unpacked.record(name, gpu.runner(unpacked), verdict);

    let found = match unpacked.device_runner().skip_reason() {
        Some(reason) => Err(reason.to_owned()),
        None => {
            let (ran, _) = gpu.run(unpacked, &test.command)?;
            ran.outcome.and_then(|seen| Ok((seen, gpu_in(&ran.outputs.concat(), test)?)))
        }
    };
    let (seen, device) = match found {
        Ok(found) => found,
        Err(cause) => {
            let checks = vec![record(&test.command.name, Verdict::Failed(cause))];
            return Ok(Report { checks, gpu_runs: Vec::new() });
        }
    };
    let mut checks =
        vec![record(&test.command.name, Verdict::Passed(format!("on {device}, {seen}")))];

    if plan.smoke.simulated.iter().any(|command| command.compare.is_some()) {
        // A comparison of the GPU with itself could not fail.
        if gpu_in(&gpu.run_without(unpacked, &test.command)?.outputs.concat(), test).is_ok() {
            return Err(cannot_run!("{device} cannot be hidden from {}, so there are no numbers from the CPU to compare with", test.command.program)
                .help("have the programs reach the driver through the system's ICD loader, such as ocl-icd-libopencl1"));
        }
    }
    // One at a time, since a board has little memory.
    for command in &plan.smoke.simulated {
        let reference = gpu.reference(unpacked, command)?;
        checks.push(record(
            &command.name,
            gpu.test(unpacked, command, reference.as_ref())?.outcome.into(),
        ));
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
    Ok(Report { checks, gpu_runs: Vec::from_iter(has_passed.then_some(run)) })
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
