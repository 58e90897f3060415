//! An OpenCL build calls OpenCL, and only functions that its version has.

use std::ops::Bound;

use crate::formats::artifact::finding::{error, list};
use crate::formats::artifact::{Artifact, CheckOutcome, shown};

pub fn check(Artifact { view, claims, policy }: &Artifact) -> CheckOutcome {
    let limit = claims.opencl.as_ref().ok_or("no OpenCL version is claimed")?;
    let (mut newer, mut is_used) = (Vec::new(), false);
    for (path, binary) in view.binaries() {
        let dynamic = &binary.elf.dynamic;
        let mut libraries = dynamic.needed.iter().chain(&binary.strings);
        is_used |= libraries.any(|name| name.starts_with("libOpenCL.so"));
        for (version, functions) in
            policy.gpus.opencl.range((Bound::Excluded(limit), Bound::Unbounded))
        {
            let is_called = |name: &&String| {
                dynamic.imports().any(|import| !import.weak && import.name == name.as_bytes())
            };
            newer.extend(functions.iter().filter(is_called).map(|name| (path, name, version)));
        }
    }
    let mut findings = Vec::new();
    if claims.uses_opencl && !is_used {
        let message = "it is said to serve an OpenCL GPU, but nothing in it uses OpenCL";
        let remedy = "check that the GPU backend was turned on (GGML_OPENCL) and packed";
        findings.push(error([(view.root, "OpenCL")], message, remedy));
    }
    if !newer.is_empty() {
        let calls = newer
            .iter()
            .map(|(path, name, version)| format!("{} calls {name} of {version}", shown(path)));
        let message = format!("the driver may have only OpenCL {limit}, but {}", list(calls));
        let remedy = "compile with that CL_TARGET_OPENCL_VERSION, and guard or patch the calls";
        findings.push(error(newer.iter().map(|(path, name, _)| (path, name)), message, remedy));
    }
    Ok(findings)
}
