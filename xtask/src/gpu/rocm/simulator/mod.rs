//! A simulated AMD GPU.
//!
//! The bundle's own HIP runtime runs unchanged. A preloaded library, in `device/`, replaces the
//! kernel driver below it. So missing code or kernel data causes the same failure as on a real
//! card. The device has two modes:
//!
//! - It computes, with the interpreter in `xtask/interpreter`.
//! - It only loads, and then loads every kernel of the program, also those that no test launches.
//!   The kernels of a library are left out if a `gpu-code` waiver names it for the ISA, or if the
//!   policy says that the family `lacks` it.

mod metadata;

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

use crate::context::Context;
use crate::formats::manifest::{Evidence, KernelResources};
use crate::formats::plan::TestPlan;
use crate::formats::recipe::{Gpus, Policy, Waiver};
use crate::formats::types::{Arch, Isa, Os, Sha256};
use crate::gpu::simulator::{
    C_FLAGS, COMPILE_LIMIT, Device, DeviceEnvironment, Fault, Journal, Mutation, Probe, Simulator,
    SimulatorBuilder, build_once, journal, sources,
};
use crate::sys::{Command, Error, Result, files};

const COMPILER: &str = "gcc";
const LIBRARY: &str = "libsimulated-amdgpu.so";
const INTERPRETER: &str = "libgfx-interpreter.so";
const PROBE: &str = "probe";
const RUNTIME: &str = "libamdhip64.so";

const SOURCES: &[(&str, &str)] = sources!("device":
    "code.c", "device.h", "files.c", "interpreter.h", "kernels.c", "kfd.c", "probe.c", "queues.c");
const INTERPRETER_BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libgfx-interpreter.so"));

pub struct Builder;

struct Built {
    folder: Utf8PathBuf,
    gpus: Gpus,
    waivers: Vec<Waiver>,
    /// Whether loading also looks for unknown instructions. That is too slow for all of torch.
    surveys: bool,
}

impl SimulatorBuilder for Builder {
    fn unavailable(&self, plan: TestPlan) -> Option<&'static str> {
        (plan.target.os != Os::Linux || !Arch::Amd64.is_host())
            .then_some("the simulated AMD GPU works only on x86-64 Linux")
    }

    fn unmet_need(&self, _: TestPlan) -> Option<&'static str> {
        if INTERPRETER_BYTES.is_empty() {
            return Some("the simulated AMD GPU needs a Crossdock that is built for glibc");
        }
        #[cfg(target_arch = "x86_64")]
        if !is_x86_feature_detected!("avx2") {
            return Some("the simulated AMD GPU needs a CPU with AVX2");
        }
        None
    }

    fn tools(&self, _: TestPlan) -> Vec<String> {
        vec![COMPILER.to_owned()]
    }

    fn devices(&self, plan: TestPlan, _: &Policy) -> Vec<Device> {
        let device = |isa: &Isa| {
            let computes =
                plan.smoke.has_results_to_check() && !plan.smoke.accept_loaded.contains_key(isa);
            let evidence = if computes { Evidence::Simulated } else { Evidence::Loaded };
            Device { target: format!("{isa}"), name: format!("AMD {isa}"), evidence }
        };
        plan.target.isas.iter().map(device).collect()
    }

    fn loads_kernels(&self) -> bool {
        true
    }

    fn build(&self, plan: TestPlan, context: &Context) -> Result<Box<dyn Simulator>> {
        let macros = topology_macros();
        let inputs = (&macros, Sha256::of(INTERPRETER_BYTES));
        let folder = build_once(&context.cache, "simulated-amdgpu", SOURCES, &inputs, |folder| {
            // The kernel's kfd_ioctl.h includes this for its types alone, and Debian 12 lacks it.
            files::write(&folder.join("drm/drm.h"), "#include <linux/types.h>\n")?;
            files::write(&folder.join(INTERPRETER), INTERPRETER_BYTES)?;
            let gcc = Command::new(COMPILER).folder(folder).args(C_FLAGS).args(&macros).arg("-I.");
            gcc.clone().args(["probe.c", "-ldl", "-o", PROBE]).run(COMPILE_LIMIT)?;
            gcc.args(["-shared", "-fPIC", "-pthread", "-o", LIBRARY])
                .args(["code.c", "files.c", "kernels.c", "kfd.c", "queues.c"])
                .args(["-ldl", "-L.", &format!("-l:{INTERPRETER}"), "-Wl,-rpath,$ORIGIN"])
                .run(COMPILE_LIMIT)
                .map(drop)
        })?;
        Ok(Box::new(Built {
            folder,
            gpus: context.policy.gpus.clone(),
            waivers: plan.audit.waivers.clone(),
            surveys: plan.smoke.has_results_to_check(),
        }))
    }

    /// The first two select AMD's own emulators. The last makes the code of another ISA run.
    fn simulator_variables(&self) -> &'static [&'static str] {
        &["HSA_MODEL_LIB", "HSA_MODEL_TOPOLOGY", "HSA_OVERRIDE_GFX_VERSION"]
    }

    fn hiding_variables(&self) -> &'static [(&'static str, &'static str)] {
        &[("HIP_VISIBLE_DEVICES", "-1")]
    }
}

impl Built {
    /// Patterns for the names of the libraries that are known to have no code for this ISA.
    fn without_code(&self, isa: &Isa) -> Vec<String> {
        let isa_name: &str = isa;
        let waived = self.waivers.iter().filter(|waiver| {
            waiver.check == "gpu-code" && waiver.subjects.iter().any(|subject| subject == isa_name)
        });
        let waived = waived.filter_map(|waiver| waiver.path.as_str().rsplit('/').next());
        let lacking = self.gpus.family_of(isa).into_iter().flat_map(|family| &family.lacks);
        let lacking = lacking.map(|name| format!("lib{}.so*", name.to_lowercase()));
        waived.map(str::to_owned).chain(lacking).collect()
    }
}

impl Simulator for Built {
    fn attach(
        &self,
        device: &Device,
        folder: &Utf8Path,
        mutation: Option<&Mutation>,
    ) -> Result<DeviceEnvironment> {
        let isa: Isa = device.target.parse().map_err(Error::cannot_run)?;
        let topology = folder.join("topology");
        write_topology(&topology, &isa, &self.gpus)?;
        // A program in a bare root cannot see the cache.
        for name in [LIBRARY, INTERPRETER, PROBE] {
            files::link_or_copy(&self.folder.join(name), &folder.join(name))?;
        }
        let mut variables = vec![
            ("CROSSDOCK_DEVICE_ISA", isa.to_string()),
            ("CROSSDOCK_DEVICE_VERSION", isa.kfd_version().to_string()),
            ("CROSSDOCK_DEVICE_TOPOLOGY", topology.into_string()),
            (journal::VARIABLE, Journal::path(folder).into_string()),
            ("CROSSDOCK_DEVICE_WITHOUT_CODE", self.without_code(&isa).join("/")),
            // Copies then go through the same queues as kernels do.
            ("HSA_ENABLE_SDMA", "0".to_owned()),
            // AMD's torch loads a profiler, which aborts if /sys/class/kfd lacks one of HSA's GPUs.
            ("ROCPROFILER_REGISTER_ENABLED", "0".to_owned()),
        ];
        if device.evidence == Evidence::Simulated {
            variables.push(("CROSSDOCK_DEVICE_COMPUTES", "1".to_owned()));
        }
        if self.surveys {
            variables.push(("CROSSDOCK_DEVICE_SURVEYS", "1".to_owned()));
        }
        if let Some(Mutation { kernel, fault }) = mutation {
            let name = match fault {
                Fault::Skip => "CROSSDOCK_DEVICE_SKIP",
                Fault::Skew => "CROSSDOCK_DEVICE_SKEW",
            };
            variables.push((name, kernel.clone()));
        }
        Ok(DeviceEnvironment {
            variables,
            library_path: vec![folder.to_owned()],
            preload: Some(LIBRARY),
        })
    }

    fn resources(&self, journal: &Journal) -> Result<BTreeMap<String, KernelResources>> {
        let mut kernels = BTreeMap::new();
        for notes in &journal.notes {
            kernels.extend(metadata::kernels(&hex::decode(notes).map_err(Error::cannot_run)?));
        }
        Ok(kernels)
    }

    fn probe(
        &self,
        device: &Device,
        folder: &Utf8Path,
        bundle: &Utf8Path,
    ) -> Result<Option<Probe>> {
        // An instruction that the interpreter lacks must not look like a runtime that is broken.
        let device = Device { evidence: Evidence::Loaded, ..device.clone() };
        let mut environment = self.attach(&device, folder, None)?;
        let mut runtime = RUNTIME.to_owned();
        // If the bundle has no runtime, the loader finds the one in the matching SDK.
        let mut files = walkdir::WalkDir::new(bundle).sort_by_file_name().into_iter().flatten();
        if let Some(inside) =
            files.find(|file| file.file_name().to_string_lossy().starts_with(RUNTIME))
        {
            runtime = files::utf8(inside.into_path())?.into_string();
            // It may rely on the search path of the bundle's programs to find its own libraries.
            environment.library_path.push(files::parent(runtime.as_ref()).to_owned());
        }
        Ok(Some(Probe { program: folder.join(PROBE), arguments: vec![runtime], environment }))
    }
}

const GPU_ID: u64 = 1;
const GPU_MEMORY: u64 = 8 << 30;
const FIRST_SIMD: u64 = 0x8000_1000;

// Bits of `capability`, from linux/kfd_sysfs.h.
const DOORBELL_TYPE_2: u64 = 2 << 12;
const SRAM_ECC: u64 = 1 << 26;

/// The values that the preloaded library must share with the topology files.
fn topology_macros() -> Vec<String> {
    vec![format!("-DGPU_ID={GPU_ID}"), format!("-DGPU_MEMORY={GPU_MEMORY}ull")]
}

/// Writes the files in which Linux's amdkfd driver describes a machine with one CPU and one GPU.
fn write_topology(folder: &Utf8Path, isa: &Isa, gpus: &Gpus) -> Result<()> {
    let version = isa.kfd_version();
    let has_ecc = gpus.devices(isa).last().is_some_and(|device| device.sramecc == Some(true));
    let capability = DOORBELL_TYPE_2 | if has_ecc { SRAM_ECC } else { 0 };
    // Waves have 64 lanes up to gfx9, and 32 after that.
    let (lanes, simds_per_unit) = if version < 100_000 { (64, 4) } else { (32, 2) };
    let simds = 8 * simds_per_unit;
    let node = "mem_banks_count=1 io_links_count=1 p2p_links_count=0 max_engine_clk_ccompute=2000";
    let memory = |kind| {
        format!("heap_type={kind} size_in_bytes={GPU_MEMORY} flags=0 width=64 mem_clk_max=1000")
    };
    let link = |from, to| format!("type=2 node_from={from} node_to={to} weight=20 flags=1");
    // The runtime refuses a GPU that has no caches.
    let cache = |level| {
        format!(
            "processor_id_low={FIRST_SIMD} level={level} size=128 cache_line_size=128 type=9 sibling_map=1,0,0,0"
        )
    };
    let gpu = format!(
        "{node} caches_count=2 cpu_cores_count=0 gfx_target_version={version} capability={capability} \
         simd_count={simds} simd_id_base={FIRST_SIMD} simd_per_cu={simds_per_unit} wave_front_size={lanes} \
         array_count=2 simd_arrays_per_engine=2 cu_per_simd_array=4 max_waves_per_simd=16 num_xcc=1 \
         max_slots_scratch_cu=32 lds_size_in_kb=64 num_gws=64 num_cp_queues=8 num_sdma_engines=2 \
         num_sdma_queues_per_engine=6 max_engine_clk_fcompute=2000 fw_version=2250 sdma_fw_version=21 \
         vendor_id=4098 device_id=65535 location_id=768 domain=0 drm_render_minor=128 unique_id=1"
    );
    let contents = [
        ("generation_id", "1".to_owned()),
        ("system_properties", "platform_oem=0 platform_id=0 platform_rev=0".to_owned()),
        ("nodes/0/gpu_id", "0".to_owned()),
        ("nodes/0/properties", format!("{node} caches_count=0 cpu_cores_count=1 simd_count=0")),
        ("nodes/0/mem_banks/0/properties", memory(0)),
        ("nodes/0/io_links/0/properties", link(0, 1)),
        ("nodes/1/gpu_id", GPU_ID.to_string()),
        ("nodes/1/properties", gpu),
        ("nodes/1/mem_banks/0/properties", memory(1)),
        ("nodes/1/io_links/0/properties", link(1, 0)),
        ("nodes/1/caches/0/properties", cache(1)),
        ("nodes/1/caches/1/properties", cache(2)),
    ];
    // The files have a line for each property, with a space before its value.
    for (name, properties) in contents {
        files::write(&folder.join(name), properties.replace(' ', "\n").replace('=', " ") + "\n")?;
    }
    Ok(())
}
