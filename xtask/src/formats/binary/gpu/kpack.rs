//! `.rocm_kpack_ref`: where a library whose GPU code was moved out looks for it.

use super::{Bytes, Malformed};

/// In a path, the runtime replaces this with the GPU's ISA.
pub const ISA_PLACEHOLDER: &str = "@GFXARCH@";

/// The runtime reads no more of one reference.
const LONGEST: u64 = 64 << 10;

pub fn references(section: Bytes) -> Result<Vec<Vec<String>>, Malformed> {
    let data = section.read(0, section.len().min(LONGEST), "kernel pack reference")?;
    let (mut rest, mut references) = (&data[..], Vec::new());
    while let Some(start) = rest.iter().position(|byte| *byte != 0) {
        rest = &rest[start..];
        let value =
            rmpv::decode::read_value_with_max_depth(&mut rest, 16).unwrap_or(rmpv::Value::Nil);
        let paths = value["kpack_search_paths"].as_array().into_iter().flatten();
        let paths: Vec<String> =
            paths.filter_map(|path| path.as_str().map(str::to_owned)).collect();
        if paths.is_empty() {
            return Err("its kernel pack reference names no path".into());
        }
        references.push(paths);
    }
    Ok(references)
}
