//! Qualcomm's Adreno, through OpenCL. Its kernels are compiled on the board, so it needs no SDK.

pub mod simulator;

use std::ops::Bound;

use camino::Utf8Path;

use super::GpuCheck;
use super::machine::{access, render_nodes, variable};
use crate::formats::artifact::finding::{error, list};
use crate::formats::artifact::{Artifact, CheckOutcome, shown};
use crate::formats::manifest::{Finding, Severity};
use crate::formats::recipe::Policy;
use crate::sys::files;

pub static CHECKS: [GpuCheck; 1] = [GpuCheck {
    name: "opencl",
    summary: "A build for an OpenCL board uses OpenCL, and calls no function newer than the claimed OpenCL version.",
    run: check_opencl_calls,
    applies_to_windows: false,
}];

/// The board, from the device tree.
pub fn detect_board(sysfs: &Utf8Path, policy: &Policy) -> Option<String> {
    let compatible = files::read_text(&sysfs.join("firmware/devicetree/base/compatible")).ok()?;
    let known = |entry: &str| {
        let mut boards = policy.gpus.boards.iter();
        boards.find(|(_, board)| board.device_tree.iter().any(|each| each == entry))
    };
    compatible.split('\0').find_map(known).map(|(name, _)| name.to_string())
}

// An OpenCL build calls OpenCL, and only functions that its version has.

fn check_opencl_calls(Artifact { view, claims, policy }: &Artifact) -> CheckOutcome {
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

// What keeps an OpenCL build from this board's Adreno.

/// Each file there names the library of one OpenCL driver.
const VENDORS: &str = "/etc/OpenCL/vendors";
const INSTALL_DRIVER: &str =
    "install Qualcomm's OpenCL driver, such as qcom-adreno-opencl-midstream";

pub fn diagnose() -> Vec<Finding> {
    // Qualcomm's own kernel has the first, and mainline Linux the others.
    let devices = [vec!["/dev/kgsl-3d0".into()], render_nodes()].concat();
    let warning = |effect: &'static str| {
        move |value: &str| (!value.is_empty()).then(|| (Severity::Warning, effect.to_owned()))
    };
    let other_drivers = |value: &str| match Utf8Path::new(value) {
        path if path.is_absolute() && !path.exists() => {
            Some((Severity::Error, "does not exist".to_owned()))
        }
        _ => warning("chooses the OpenCL drivers")(value),
    };
    let findings = [
        missing_driver(),
        access(
            "/dev/kgsl-3d0",
            &devices,
            "boot the board's own kernel; give a container the device",
        ),
        variable("OCL_ICD_VENDORS", other_drivers),
        variable("OPENCL_VENDOR_PATH", other_drivers),
        variable("OCL_ICD_FILENAMES", warning("chooses the OpenCL drivers")),
        variable("GGML_OPENCL_PLATFORM", warning("chooses the OpenCL platform")),
        variable("GGML_OPENCL_DEVICE", warning("chooses the OpenCL device")),
    ];
    findings.into_iter().flatten().collect()
}

fn missing_driver() -> Option<Finding> {
    let names = files::list(VENDORS.into()).unwrap_or_default().into_iter();
    let library = |name: String| files::read_text(&Utf8Path::new(VENDORS).join(name)).ok();
    let libraries = Vec::from_iter(names.filter(|name| name.ends_with(".icd")).filter_map(library));
    let adreno = libraries
        .iter()
        .map(|text| text.trim())
        .find(|text| text.to_lowercase().contains("adreno"));
    let message = match adreno.map(Utf8Path::new) {
        Some(path) if path.is_absolute() && !path.exists() => {
            format!("it names {path}, which does not exist")
        }
        Some(_) => return None,
        None if libraries.is_empty() => "it names no OpenCL driver (ICD)".to_owned(),
        // ggml refuses Mesa's rusticl by name, and then uses the CPU.
        None => format!("it names no driver for the Adreno, only {}", libraries.join(" ").trim()),
    };
    Some(Finding::new("driver", Severity::Error, VENDORS, message, INSTALL_DRIVER))
}
