//! Reads compiled files, for any machine, without running them.

mod bytes;
pub mod elf;
pub mod gpu;
pub mod loader;
pub mod tensile;

pub use bytes::{Bytes, Malformed};
