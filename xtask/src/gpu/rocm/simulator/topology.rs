//! The files in which Linux's amdkfd driver describes a machine, here one with a CPU and a GPU.

use camino::Utf8Path;

use crate::formats::recipe::Gpus;
use crate::formats::types::Isa;
use crate::sys::{Result, files};

const GPU_ID: u64 = 1;
const GPU_MEMORY: u64 = 8 << 30;
const FIRST_SIMD: u64 = 0x8000_1000;

// Bits of `capability`, from linux/kfd_sysfs.h.
const DOORBELL_TYPE_2: u64 = 2 << 12;
const SRAM_ECC: u64 = 1 << 26;

/// What the preloaded library must agree with.
pub fn macros() -> Vec<String> {
    vec![format!("-DGPU_ID={GPU_ID}"), format!("-DGPU_MEMORY={GPU_MEMORY}ull")]
}

pub fn write(folder: &Utf8Path, isa: &Isa, gpus: &Gpus) -> Result<()> {
    let version = isa.kfd_version();
    let has_ecc = gpus.devices(isa).last().is_some_and(|device| device.sramecc == Some(true));
    let capability = DOORBELL_TYPE_2 | if has_ecc { SRAM_ECC } else { 0 };
    // Waves have 64 lanes up to gfx9, and then 32.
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
    contents.iter().try_for_each(|(name, properties)| {
        files::write(&folder.join(name), properties.replace(' ', "\n").replace('=', " ") + "\n")
    })
}
