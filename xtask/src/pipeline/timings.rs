//! Where the time of a release went.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Seconds, by stage.
#[derive(Debug, Default, serde::Serialize)]
pub struct Timings(BTreeMap<&'static str, f64>);

impl Timings {
    pub fn time<T>(&mut self, stage: &'static str, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = work();
        self.add(stage, started.elapsed());
        result
    }

    pub fn add(&mut self, stage: &'static str, time: Duration) {
        *self.0.entry(stage).or_default() += time.as_secs_f64();
    }
}
