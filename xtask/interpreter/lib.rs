//! An interpreter of AMD's GPU machine code, for gfx9 to gfx12.
//!
//! The simulated driver in `src/gpu/rocm/simulator` loads this library into the program under test,
//! and gives it each dispatch. `build.rs` compiles it on its own, with AVX2 and the full optimiser,
//! and the tool embeds the result.
//!
//! It has no decoder. The bundle's own comgr turns each instruction into text, [`text`] parses that,
//! and [`instruction`] looks up the semantics, which the generations share. A mnemonic, operand or
//! modifier that is not known is a [`Stop::Gap`], and is never skipped.
//!
//! # Adding an instruction
//!
//! Add a line to `vector/table.rs` or to the table in `scalar.rs`, or an alias there if only the
//! name is new. Then add a function that needs it to `tests/fixtures/interpreter/functions.c`.
//!
//! # What is not modelled
//!
//! - Time. A load completes at once, so a missing wait goes unnoticed.
//! - Most races. Each wave runs on to its next barrier before another starts. That is a valid
//!   schedule which exposes many missing barriers, but it is only one schedule.
//! - Flushing denormals to zero, and the last bits of the approximate functions, such as `v_rcp_f32`.
//!
//! Only [`driver`], [`memory`] and [`half`] have unsafe code.

#![cfg(all(target_arch = "x86_64", target_os = "linux"))]
#![deny(unsafe_code)]

mod access;
mod code;
mod dispatch;
mod driver;
mod half;
mod image;
mod instruction;
mod lanes;
mod matrix;
mod memory;
mod scalar;
mod text;
mod vector;
mod wave;

/// Why a kernel cannot continue.
enum Stop {
    /// The kernel did something wrong, as it would on a real GPU.
    Fault(String),
    /// The interpreter lacks something.
    Gap(String),
}

/// An ISA, by the number that Linux gives it: gfx90a is 90010, and gfx1151 is 110501.
#[derive(Clone, Copy)]
struct Isa(u32);

impl Isa {
    fn generation(self) -> u32 {
        self.0 / 10_000
    }

    /// gfx90a, gfx942 and gfx950.
    fn is_cdna_2_or_later(self) -> bool {
        self.0 == 90_010 || (90_400..100_000).contains(&self.0)
    }

    /// Whether it has accumulation registers, and memory with error correction.
    fn is_cdna(self) -> bool {
        self.0 == 90_008 || self.is_cdna_2_or_later()
    }
}
