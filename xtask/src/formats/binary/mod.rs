//! Reads compiled files, for any machine, without running them.

mod bytes;
pub mod code;
pub mod elf;
pub mod gpu;
mod linked;
pub mod loader;
pub mod pe;
mod sections;
pub mod spirv;
pub mod tensile;

pub use self::bytes::{Bytes, Malformed};
pub use self::sections::{Section, Sections, paths_in};
