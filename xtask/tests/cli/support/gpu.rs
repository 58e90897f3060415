//! GPU code and kernel data in clang's and Tensile's layouts, without kernels.

use std::io::Write;

use rmpv::Value;

use super::Sandbox;

/// HIP source that clang compiles with no SDK, given a FACTOR.
pub const KERNEL: &str = r#"struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, decltype(sizeof 0), void *);
static __attribute__((device)) float bias = 1;
__attribute__((global)) void scale(float *x) { x[0] = x[0] * FACTOR + bias++; }
"#;

/// An AMDGPU ELF header. The numbers are from LLVM's AMDGPU guide.
pub fn code_object(target: &str) -> Vec<u8> {
    let machine = match target.split(':').next().unwrap() {
        "gfx908" => 0x30,
        "gfx90a" => 0x3f,
        "gfx1100" => 0x41,
        "gfx1151" => 0x4a,
        "gfx1200" => 0x48,
        "gfx1201" => 0x4e,
        _ => 0x59,
    };
    let mut header = vec![0; 64];
    header[..8].copy_from_slice(b"\x7fELF\x02\x01\x01\x40");
    (header[16], header[18], header[48]) = (3, 224, machine);
    header
}

pub fn fat_binary(targets: &[&str]) -> Vec<u8> {
    let mut bytes =
        [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &(targets.len() as u64).to_le_bytes()].concat();
    for (index, target) in targets.iter().enumerate() {
        let label = format!("hipv4-amdgcn-amd-amdhsa--{target}");
        bytes.extend(
            [1024 + 64 * index, 64, label.len()].iter().flat_map(|n| (*n as u64).to_le_bytes()),
        );
        bytes.extend(label.bytes());
    }
    bytes.resize(1024, 0);
    bytes.extend(targets.iter().flat_map(|target| code_object(target)));
    bytes
}

/// Version 2 with zlib, or version 3 with zstd.
pub fn compressed(plain: &[u8], version: u8) -> Vec<u8> {
    let (width, packed) =
        if version == 2 { (4, zlib(plain)) } else { (8, zstd::encode_all(plain, 3).unwrap()) };
    let sizes = [16 + 2 * width + packed.len(), plain.len()]
        .map(|size| size.to_le_bytes()[..width].to_vec());
    [&b"CCOB"[..], &[version, 0, version - 2, 0], &sizes.concat(), &[0; 8], &packed].concat()
}

pub fn zlib(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

pub fn message_pack(key: &str, text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    let map = Value::Map(vec![(key.into(), Value::Array(vec![text.into()]))]);
    rmpv::encode::write_value(&mut bytes, &map).unwrap();
    bytes
}

/// C source that puts each of `pieces` on a page of its own in a section.
pub fn section(name: &str, pieces: &[Vec<u8>]) -> String {
    let piece = |bytes: &Vec<u8>| {
        format!(".balign 4096\\n.byte {}\\n", format!("{bytes:?}").trim_matches(['[', ']']))
    };
    format!(
        r#"__asm__(".pushsection {name},\"a\"\n{}.popsection");"#,
        pieces.iter().map(piece).collect::<String>()
    )
}

pub fn hip_code(targets: &[&str]) -> String {
    section(".hip_fatbin", &[fat_binary(targets)])
}

impl Sandbox {
    pub fn kernel_data(&self, folder: &str, isa: &str) {
        let table = format!("TensileLibrary_Type_SS_{isa}");
        self.write(
            &format!("{folder}/TensileLibrary_lazy_{isa}.dat"),
            message_pack("rows", &table),
        );
        self.write(&format!("{folder}/{table}.dat"), message_pack("solutions", "none"));
        self.write(&format!("{folder}/{table}.co"), code_object(isa));
        self.write(&format!("{folder}/Kernels.so-000-{isa}.hsaco"), code_object(isa));
    }
}
