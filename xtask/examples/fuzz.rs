//! libFuzzer's program, for the target that `FUZZ_TARGET` names. `scripts/fuzz` builds it.
#![no_main]

use std::sync::LazyLock;

use crossdock::fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.0 == name).expect("FUZZ_TARGET names a target").1
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| TARGET(data));
