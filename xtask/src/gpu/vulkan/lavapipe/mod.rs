//! Mesa's lavapipe, a conformant Vulkan driver that computes on the CPU. It comes from the Debian
//! root of the smoke test. `driver.c` wraps it, to record the shaders in the journal.

use camino::{Utf8Path, Utf8PathBuf};
use serde_json::json;

use crate::context::Context;
use crate::formats::manifest::Evidence;
use crate::formats::plan::TestPlan;
use crate::formats::recipe::{DebianRoot, Policy, is_native};
use crate::formats::types::{GpuKind, Os};
use crate::gpu::simulator::{
    C_FLAGS, COMPILE_LIMIT, Device, DeviceEnvironment, Fault, Journal, Mutation, Simulator,
    SimulatorBuilder, build_once, journal, sources,
};
use crate::sys::{Command, Result, files, json};

const SOURCES: &[(&str, &str)] = sources!(".": "driver.c");
const LIBRARY: &str = "libjournalled-lavapipe.so";
/// ggml ignores a device that is a CPU, unless this variable names it.
const VISIBLE_DEVICES: &str = "GGML_VK_VISIBLE_DEVICES";

pub struct Builder;

struct Built {
    library: Utf8PathBuf,
}

impl SimulatorBuilder for Builder {
    fn unavailable(&self, plan: TestPlan) -> Option<&'static str> {
        (plan.target.os != Os::Linux || !plan.toolchain.arch.is_host())
            .then_some("lavapipe runs only Linux programs of this machine's architecture")
    }

    fn unmet_need(&self, plan: TestPlan) -> Option<&'static str> {
        let has = |root: &Option<DebianRoot>, package: &str| {
            root.iter().flat_map(|root| &root.packages).any(|each| each == package)
        };
        if !plan.smoke.cpus.first().is_some_and(|cpu| is_native(cpu)) {
            Some("lavapipe needs `native` as the first of `smoke.cpus`")
        } else if !has(&plan.smoke.root, "mesa-vulkan-drivers") {
            Some("lavapipe needs mesa-vulkan-drivers in `smoke.root`")
        } else if !has(&plan.toolchain.sysroot, "libvulkan-dev") {
            Some("lavapipe needs libvulkan-dev in the recipe's sysroot")
        } else {
            None
        }
    }

    fn tools(&self, plan: TestPlan) -> Vec<String> {
        vec![plan.toolchain.arch.gnu_tool(plan.target.os, "gcc")]
    }

    fn devices(&self, _: TestPlan, _: &Policy) -> Vec<Device> {
        vec![Device {
            target: GpuKind::VULKAN_API.to_owned(),
            name: "llvmpipe Vulkan device".to_owned(),
            evidence: Evidence::Simulated,
        }]
    }

    fn build(&self, plan: TestPlan, context: &Context) -> Result<Box<dyn Simulator>> {
        let cache = &context.cache;
        let sysroot = plan.toolchain.extract_sysroot(cache)?;
        let gcc = Command::new(plan.toolchain.arch.gnu_tool(plan.target.os, "gcc"))
            .args(sysroot.iter().map(|root| format!("--sysroot={root}")))
            .args(C_FLAGS)
            .arg(format!("-DJOURNAL_VARIABLE={:?}", journal::VARIABLE))
            .args(["-shared", "-fPIC", "-o", LIBRARY, "driver.c"]);
        let compile = |folder: &Utf8Path| gcc.clone().folder(folder).run(COMPILE_LIMIT).map(drop);
        let built = build_once(cache, "lavapipe-driver", SOURCES, &gcc.to_string(), compile)?;
        Ok(Box::new(Built { library: built.join(LIBRARY) }))
    }

    fn simulator_variables(&self) -> &'static [&'static str] {
        &[
            "VK_DRIVER_FILES",
            "VK_ADD_DRIVER_FILES",
            "VK_ICD_FILENAMES",
            "VK_INSTANCE_LAYERS",
            VISIBLE_DEVICES,
        ]
    }

    /// Older loaders know only the second.
    fn hiding_variables(&self) -> &'static [(&'static str, &'static str)] {
        &[("VK_DRIVER_FILES", "/nonexistent"), ("VK_ICD_FILENAMES", "/nonexistent")]
    }
}

impl Simulator for Built {
    fn attach(
        &self,
        _: &Device,
        folder: &Utf8Path,
        mutation: Option<&Mutation>,
    ) -> Result<DeviceEnvironment> {
        // A program in the Debian root can see this folder, but not the cache.
        let library = folder.join(LIBRARY);
        let manifest = folder.join("driver.json");
        files::link_or_copy(&self.library, &library)?;
        let driver = json!({ "library_path": library, "api_version": "1.3.0" });
        files::write(
            &manifest,
            json::text(&json!({ "file_format_version": "1.0.0", "ICD": driver })),
        )?;
        let mut variables = vec![
            ("VK_DRIVER_FILES", manifest.into_string()),
            (journal::VARIABLE, Journal::path(folder).into_string()),
            (VISIBLE_DEVICES, "0".to_owned()),
        ];
        variables
            .extend(mutation.map(|mutation| ("CROSSDOCK_SKIPPED_KERNEL", mutation.kernel.clone())));
        Ok(DeviceEnvironment { variables, ..DeviceEnvironment::default() })
    }

    /// The wrapper cannot change what a shader stores, so it can only skip a shader.
    fn faults(&self) -> &'static [Fault] {
        &[Fault::Skip]
    }
}
