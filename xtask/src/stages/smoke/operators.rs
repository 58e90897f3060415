//! Runs ggml's own tests of its operators on a GPU, against the shipped libraries.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use itertools::Itertools;
use rayon::prelude::*;

use super::gpu::Gpu;
use super::{Outcome, Unpacked};
use crate::formats::recipe::{OperatorTests, SmokeCommand};
use crate::gpu::ggml::operators::{self, Case};
use crate::gpu::simulator::Journal;
use crate::sys::ui::Progress;
use crate::sys::{Result, exec};

pub const CHECK: &str = "operators agree with the CPU";

/// The fewest and the most cases for one start of the program. A start takes seconds, and all its
/// cases must fit into one argument.
const CASES_PER_RUN: (usize, usize) = (48, 400);

/// lavapipe takes several seconds to compile the shader of one case, and more on a busy machine.
const TIME_PER_CASE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Results {
    /// Every case that the backend says it supports.
    pub supported: Vec<Case>,
    passed: Vec<Case>,
    failures: Vec<String>,
    pub journal: Journal,
}

impl Results {
    pub fn supported_pairs(&self) -> BTreeSet<String> {
        self.supported.iter().map(Case::pair).collect()
    }

    pub fn passed_pairs(&self) -> BTreeSet<String> {
        self.passed.iter().map(Case::pair).collect()
    }

    pub fn outcome(&self) -> Outcome {
        if !self.failures.is_empty() {
            return Err(self.failures.join("\n"));
        }
        let supported = self.supported_pairs();
        let passed = self.passed_pairs();
        if passed.is_empty() {
            return Err("no case ran".to_owned());
        }
        let cases = self.passed.len();
        let pairs = passed.len();
        let seen = format!("{cases} cases passed, in {pairs} pairs of operator and type");
        let untested = supported.difference(&passed).join(", ");
        if untested.is_empty() {
            return Ok(seen);
        }
        Ok(format!("{seen}; the program has no case that it can run for {untested}"))
    }
}

fn command(tests: &OperatorTests, arguments: &[&str]) -> SmokeCommand {
    let arguments = arguments.iter().chain(&["--output", "csv"]);
    SmokeCommand { env: tests.env.clone(), ..SmokeCommand::bare(&tests.program, arguments) }
}

/// Lists the cases that the backend supports, without running any.
pub fn list(unpacked: &Unpacked, gpu: Gpu, tests: &OperatorTests) -> Result<Results> {
    let (ran, journal) = gpu.run(unpacked, &command(tests, &["support"]))?;
    let output = ran.outputs.concat();
    let rows = operators::rows(&output).into_iter();
    let supported: Vec<_> = rows.filter(|row| row.is_supported).map(|row| row.case).collect();
    let mut failures: Vec<String> = ran.outcome.err().into_iter().collect();
    if failures.is_empty() && supported.is_empty() {
        failures.push(format!("`{}` found no GPU{}", tests.program, exec::tail(&output)));
    }
    Ok(Results { supported, passed: Vec::new(), failures, journal })
}

pub fn test(unpacked: &Unpacked, gpu: Gpu, tests: &OperatorTests) -> Result<Results> {
    let mut results = list(unpacked, gpu, tests)?;
    let mut untried = results.supported.clone();
    // A case may need a tensor that one of the two backends cannot create. The next cheapest case
    // of the same operator and types is then tried, up to twice.
    for _ in 0..3 {
        if !results.failures.is_empty() {
            break;
        }
        let chosen = operators::choose(&untried, &tests.vary);
        let progress = Mutex::new((Progress::new("Testing"), 0));
        let run = |cases: &[Case]| {
            let part = run_cases(unpacked, gpu, tests, cases);
            let (bar, done) = &mut *progress.lock().unwrap_or_else(PoisonError::into_inner);
            *done += cases.len();
            bar.set(
                *done as u64,
                chosen.len() as u64,
                format!("{done} of {} operator cases", chosen.len()),
            );
            part
        };
        let batches = batches(&chosen);
        let parts = batches.par_iter().with_max_len(1).map(|cases| run(cases));
        for part in parts.collect::<Result<Vec<_>>>()? {
            results.passed.extend(part.passed);
            results.failures.extend(part.failures);
            results.journal.add(part.journal);
        }
        let passed = results.passed_pairs();
        untried.retain(|case| !passed.contains(&case.pair()) && !chosen.contains(case));
    }
    Ok(results)
}

/// Splits the cases into a few runs, each in the original order. Cases of one data type stay
/// together, because some types need a table that takes the program seconds to build.
fn batches(cases: &[Case]) -> Vec<Vec<Case>> {
    let (fewest, most) = CASES_PER_RUN;
    let size = cases.len().div_ceil(2 * rayon::current_num_threads()).clamp(fewest, most);
    let mut order: Vec<usize> = (0..cases.len()).collect();
    order.sort_by_cached_key(|index| cases[*index].types().max());
    let batch =
        |indices: &[usize]| indices.iter().sorted().map(|index| cases[*index].clone()).collect();
    order.chunks(size).map(batch).collect()
}

fn run_cases(
    unpacked: &Unpacked,
    gpu: Gpu,
    tests: &OperatorTests,
    cases: &[Case],
) -> Result<Results> {
    let mut results = Results::default();
    let mut left = cases.to_vec();
    let mut stops = 0;
    while !left.is_empty() {
        let mut batch = command(tests, &["test", "-o", &left.iter().join(",")]);
        batch.extra_time = TIME_PER_CASE * left.len() as u32;
        let (ran, journal) = gpu.run(unpacked, &batch)?;
        let output = ran.outputs.concat();
        let failures_before = results.failures.len();
        for row in operators::rows(&output) {
            // The program keeps the given order, and prints nothing for some cases that it skips.
            if let Some(index) = left.iter().position(|case| *case == row.case) {
                left.drain(..=index);
            }
            match row.failure {
                Some(how) => results.failures.push(format!("{}: {how}", row.case)),
                None if row.is_supported => results.passed.push(row.case),
                None => {}
            }
        }
        results.journal.add(journal);
        let Err(cause) = ran.outcome else { break };
        let Some(stopped) = left.first().cloned() else {
            if results.failures.len() == failures_before {
                results.failures.push(cause);
            }
            break;
        };
        results.failures.push(format!("at or after {stopped}: {cause}"));
        // The operator's other cases would probably stop it too, and each start is slow.
        left.retain(|case| case.operator != stopped.operator);
        // Two stops with no case passed mean that the backend does not work at all.
        stops += 1;
        if stops >= 2 && results.passed.is_empty() {
            break;
        }
    }
    Ok(results)
}
