//! Reads what each kernel needs of the GPU from the metadata note of a code object.

use object::LittleEndian;
use object::elf::FileHeader64;
use object::read::elf::NoteIterator;

use crate::formats::manifest::KernelResources;

const NT_AMDGPU_METADATA: u32 = 32;

/// `notes` is a note segment. The runtime has parsed the same bytes, so they are valid.
pub fn kernels(notes: &[u8]) -> Vec<(String, KernelResources)> {
    let mut kernels = Vec::new();
    let Ok(notes) = NoteIterator::<FileHeader64<LittleEndian>>::new(LittleEndian, 4, notes) else {
        return kernels;
    };
    for note in notes.flatten() {
        if note.name() != b"AMDGPU" || note.n_type(LittleEndian).0 != NT_AMDGPU_METADATA {
            continue;
        }
        let metadata = rmpv::decode::read_value(&mut note.desc()).unwrap_or(rmpv::Value::Nil);
        for kernel in metadata["amdhsa.kernels"].as_array().into_iter().flatten() {
            let Some(name) = kernel[".name"].as_str() else { continue };
            let number = |key: &str| kernel[key].as_u64().unwrap_or(0);
            let resources = KernelResources {
                vgprs: number(".vgpr_count"),
                sgprs: number(".sgpr_count"),
                spills: number(".vgpr_spill_count") + number(".sgpr_spill_count"),
                scratch: number(".private_segment_fixed_size"),
            };
            kernels.push((name.to_owned(), resources));
        }
    }
    kernels
}
