//! The limits that the device states and enforces. They are typical of an Adreno, and not read
//! from the boards.

pub const MAX_BUFFER_SIZE: u64 = 1 << 30;
pub const BUFFER_ALIGNMENT: u64 = 128;
pub const LOCAL_MEMORY_SIZE: u64 = 32 << 10;
pub const MAX_GROUP_SIZE: u64 = 1024;
pub const MAX_IMAGE_PIXELS: u64 = 1 << 27;
pub const MAX_IMAGE_SIDE: u64 = 16384;
pub const MAX_IMAGE_DEPTH: u64 = 2048;
pub const MAX_SUB_GROUP_SIZE: u64 = 128;
/// The subgroup size of a kernel that asks for none.
pub const DEFAULT_SUB_GROUP_SIZE: u64 = 64;

/// The space that the executor reserves for each argument of a kernel.
pub const ARGUMENT_SIZE: u64 = 128;
/// Each memory object is a numbered segment. Arguments are numbered from 1, and a program's
/// variables from this value.
pub const FIRST_VARIABLE_SEGMENT: u64 = 256;
pub const SEGMENTS: u64 = 1024;
/// A pointer holds its segment's number above this many bits.
pub const SEGMENT_SHIFT: u64 = 48;

/// The same limits, as `-D` options for the C compiler.
pub fn macros() -> Vec<String> {
    macro_rules! define {
        ($($name:ident),*) => { vec![$(format!("-D{}={}", stringify!($name), $name)),*] };
    }
    define!(
        MAX_BUFFER_SIZE,
        BUFFER_ALIGNMENT,
        LOCAL_MEMORY_SIZE,
        MAX_GROUP_SIZE,
        MAX_IMAGE_PIXELS,
        MAX_IMAGE_SIDE,
        MAX_IMAGE_DEPTH,
        MAX_SUB_GROUP_SIZE,
        DEFAULT_SUB_GROUP_SIZE,
        ARGUMENT_SIZE,
        FIRST_VARIABLE_SEGMENT,
        SEGMENTS,
        SEGMENT_SHIFT
    )
}
