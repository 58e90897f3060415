//! A simulated Adreno that executes kernels.
//!
//! The program runs under qemu, and the real ICD loader gives it the driver in `icd/`. The driver
//! passes each call to a native process, `device`, which compiles kernels with clang and runs them
//! with the code in `executor/`. Work-groups run one after another, and each work-item has its own
//! stack.
//!
//! # Beyond OpenCL
//!
//! ggml relies on three things that OpenCL does not guarantee, so the device provides them:
//!
//! - The lanes of a subgroup run in lockstep.
//! - Private variables start at zero.
//! - An image may be read as a type other than its own.
//!
//! One out-of-bounds read is allowed too. `kernel_transpose_32_16` pads a quantized batch to a
//! multiple of 8 rows with what it reads past the end of an image, and never uses that padding. The
//! read returns NaN, which would corrupt any result that depended on it, and the report mentions
//! the read.
//!
//! Qualcomm's own functions in `executor/qualcomm.h` are modelled on how ggml's kernels use them.
//!
//! Bounds are those of the OpenCL memory object. ggml keeps many tensors in one buffer, so an
//! access that strays into a neighbouring tensor shows only in the numbers.

mod compiler;
pub mod device;
mod ir;
mod limits;

use camino::{Utf8Path, Utf8PathBuf};
use regex::Regex;

use self::compiler::Compiler;
use crate::context::Context;
use crate::formats::manifest::Evidence;
use crate::formats::plan::TestPlan;
use crate::formats::recipe::Policy;
use crate::formats::types::{Arch, Name, Os};
use crate::gpu::simulator::{
    C_FLAGS, COMPILE_LIMIT, Device, DeviceEnvironment, Mutation, Simulator, SimulatorBuilder,
    build_once, sources,
};
use crate::sys::{Cache, Command, Error, Result, exec, files, json, platform};

const NAME_PREFIX: &str = "Adreno ";

pub struct Builder;

struct Built {
    driver: Utf8PathBuf,
    compiler: Compiler,
}

impl SimulatorBuilder for Builder {
    fn unavailable(&self, _: TestPlan) -> Option<&'static str> {
        (platform::OS != Os::Linux || !Arch::Amd64.is_host())
            .then_some("the simulated Adreno runs only on x86-64 Linux")
    }

    fn unmet_need(&self, plan: TestPlan) -> Option<&'static str> {
        let mut packages = plan.toolchain.sysroot.iter().flat_map(|root| &root.packages);
        packages
            .all(|package| package != "ocl-icd-opencl-dev")
            .then_some("the simulated Adreno needs ocl-icd-opencl-dev in the recipe's sysroot")
    }

    fn tools(&self, plan: TestPlan) -> Vec<String> {
        vec![compiler::CLANG.to_owned(), plan.toolchain.arch.gnu_tool(plan.target.os, "gcc")]
    }

    fn devices(&self, plan: TestPlan, policy: &Policy) -> Vec<Device> {
        let device = |board: &Name| {
            let product = policy.gpus.boards.get(board).map_or("", |board| board.product.as_str());
            let model = product.split_once(NAME_PREFIX).map_or("", |(_, rest)| rest);
            let model = model.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
            Device {
                target: board.to_string(),
                name: format!("{NAME_PREFIX}{model}").trim().to_owned(),
                evidence: Evidence::Simulated,
            }
        };
        plan.target.boards.iter().map(device).collect()
    }

    fn build(&self, plan: TestPlan, context: &Context) -> Result<Box<dyn Simulator>> {
        let cache = &context.cache;
        let (driver, compiler) =
            rayon::join(|| build_driver(plan, cache), || build_executor(cache));
        Ok(Box::new(Built { driver: driver?, compiler: compiler? }))
    }

    fn simulator_variables(&self) -> &'static [&'static str] {
        &["OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "OPENCL_VENDOR_PATH", "OPENCL_LAYERS"]
    }

    /// With this variable set, both common ICD loaders look for drivers only in that folder.
    fn hiding_variables(&self) -> &'static [(&'static str, &'static str)] {
        &[("OCL_ICD_VENDORS", "/nonexistent")]
    }
}

impl Simulator for Built {
    fn devices_differ_in_name_only(&self) -> bool {
        true
    }

    fn attach(
        &self,
        device: &Device,
        folder: &Utf8Path,
        mutation: Option<&Mutation>,
    ) -> Result<DeviceEnvironment> {
        let settings = device::Settings {
            folder: folder.to_owned(),
            compiler: self.compiler.clone(),
            mutation: mutation.cloned(),
        };
        let path = folder.join("settings.json");
        files::write(&path, json::text(&settings))?;
        let variables = vec![
            ("OCL_ICD_VENDORS", self.driver.to_string()),
            ("CROSSDOCK_ADRENO", device.name.trim_start_matches(NAME_PREFIX).to_owned()),
            ("CROSSDOCK_DEVICE_PROGRAM", exec::own_executable()?.into_string()),
            ("CROSSDOCK_DEVICE_SETTINGS", path.into_string()),
        ];
        Ok(DeviceEnvironment { variables, ..DeviceEnvironment::default() })
    }
}

const DRIVER: &[(&str, &str)] =
    sources!("icd": "icd.h", "commands.c", "memory.c", "objects.c", "queries.c");
const EXECUTOR: &[(&str, &str)] = sources!("executor":
    "builtins.cl", "executor.h", "fibers.c", "main.c", "memory.h", "numbers.h", "qualcomm.h");

/// Builds the OpenCL driver, for the job's CPU and against the job's OpenCL headers.
fn build_driver(plan: TestPlan, cache: &Cache) -> Result<Utf8PathBuf> {
    const LIBRARY: &str = "libsimulated-adreno.so";
    let sysroot = plan.toolchain.extract_sysroot(cache)?;
    let gcc = Command::new(plan.toolchain.arch.gnu_tool(plan.target.os, "gcc"))
        .args(sysroot.iter().map(|root| format!("--sysroot={root}")))
        .args(C_FLAGS)
        .args(limits::macros())
        .arg(format!("-DDEVICE_COMMAND={:?}", device::COMMAND));
    let built = build_once(cache, "simulated-adreno-driver", DRIVER, &gcc.to_string(), |folder| {
        let gcc = gcc.clone().folder(folder);
        let headers = gcc
            .clone()
            .args(["-E", "-P", "-include", "icd.h", "-xc", "/dev/null"])
            .run(COMPILE_LIMIT)?;
        files::write(&folder.join("calls.h"), list_calls(&headers)?)?;
        gcc.args(["-shared", "-fPIC", "-Wl,-Bsymbolic", "-o", LIBRARY])
            .args(["commands.c", "memory.c", "objects.c", "queries.c"])
            .run(COMPILE_LIMIT)
            .map(drop)
    })?;
    Ok(built.join(LIBRARY))
}

/// A line of C for each member of the ICD loader's table of calls.
fn list_calls(headers: &str) -> Result<String> {
    let table =
        headers.split_once("struct _cl_icd_dispatch {").and_then(|(_, rest)| rest.split_once('}'));
    let (members, _) = table
        .ok_or_else(|| Error::cannot_run("the sysroot's CL/cl_icd.h has no table of calls"))?;
    let name = Regex::new(r"(\w+);").expect("a valid pattern");
    Ok(name.captures_iter(members).map(|found| format!("CALL({})\n", &found[1])).collect())
}

/// Builds the built-in functions and the scheduler that each kernel is linked with, for this
/// machine.
fn build_executor(cache: &Cache) -> Result<Compiler> {
    let clang = exec::require(compiler::CLANG)?;
    let version = Command::new(&clang).arg("--version").run(COMPILE_LIMIT)?;
    let inputs = (version, limits::macros(), compiler::OPENCL_FLAGS);
    let folder = build_once(cache, "simulated-adreno", EXECUTOR, &inputs, |folder| {
        let clang = Command::new(&clang).folder(folder).args(C_FLAGS).args(limits::macros());
        clang.clone().args([compiler::CPU, "-c", "fibers.c", "main.c"]).run(COMPILE_LIMIT)?;
        clang
            .args(compiler::OPENCL_FLAGS)
            .args(["-cl-std=CL3.0", "-cl-no-stdinc", "-c", "-emit-llvm", "builtins.cl"])
            .run(COMPILE_LIMIT)
            .map(drop)
    })?;
    Ok(Compiler { clang, folder, search_path: std::env::var("PATH").unwrap_or_default() })
}
