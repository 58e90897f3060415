//! What keeps an OpenCL build from this board's Adreno.

use camino::Utf8Path;

use crate::formats::manifest::{Finding, Severity};
use crate::gpu::machine::{access, render_nodes, variable};
use crate::sys::files;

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
