//! Reads compiled files, for any machine, without running them.

mod bytes;
pub mod elf;

pub use bytes::{Bytes, Malformed};
