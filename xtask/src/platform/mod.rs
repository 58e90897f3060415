//! All code that depends on the operating system.

mod unix;

pub use unix::*;
