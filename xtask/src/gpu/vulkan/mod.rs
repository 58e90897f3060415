//! Any maker's GPU, through Vulkan. Its shaders ship as SPIR-V, which the user's driver compiles.

mod checks;
pub(super) mod lavapipe;

use camino::Utf8Path;

use super::GpuCheck;
use super::machine::{access, render_nodes, variable};
use crate::formats::manifest::{Finding, Severity};
use crate::sys::files;

pub static CHECKS: [GpuCheck; 2] = [
    GpuCheck {
        name: "spir-v",
        summary: "A Vulkan build has SPIR-V shaders, and each one is complete and has a version that the claimed Vulkan version can load.",
        run: checks::structure,
        applies_to_windows: false,
    },
    GpuCheck {
        name: "spirv-val",
        summary: "Khronos's `spirv-val` accepts every shader for the claimed Vulkan version.",
        run: checks::validator,
        applies_to_windows: false,
    },
];

/// Where packages put the files that name their Vulkan drivers.
const DRIVER_FOLDERS: [&str; 3] =
    ["/usr/share/vulkan/icd.d", "/usr/local/share/vulkan/icd.d", "/etc/vulkan/icd.d"];

/// These name driver files for the loader, which may then be anywhere.
const DRIVER_VARIABLES: [&str; 3] = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES"];

/// What keeps a Vulkan build from this machine's GPU.
pub fn diagnose() -> Vec<Finding> {
    let mut findings = Vec::new();
    for name in DRIVER_VARIABLES {
        let effect = (Severity::Warning, "chooses the Vulkan drivers".to_owned());
        findings.extend(variable(name, |value| (!value.is_empty()).then(|| effect.clone())));
    }
    let has_driver = |folder| {
        let names = files::list(Utf8Path::new(folder)).unwrap_or_default();
        names.iter().any(|name| name.ends_with(".json"))
    };
    if findings.is_empty() && !DRIVER_FOLDERS.into_iter().any(has_driver) {
        let message = "it names no Vulkan driver".to_owned();
        let remedy = "install your GPU's Vulkan driver, such as mesa-vulkan-drivers";
        findings.push(Finding::new("driver", Severity::Error, DRIVER_FOLDERS[0], message, remedy));
    }
    // NVIDIA's own driver works without a render node.
    let devices = [render_nodes(), vec!["/dev/nvidiactl".into()]].concat();
    let remedy = "load the GPU's kernel driver; give a container `--device /dev/dri`";
    findings.extend(access("/dev/dri/renderD*", &devices, remedy));
    findings
}
