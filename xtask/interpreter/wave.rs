//! The registers of a wave.
//!
//! A wave of 64 lanes is kept as two halves of 32, and most instructions run once for each half, as
//! they do on RDNA. So one table of operations serves both sizes.

use std::array;

pub const LANES: usize = 32;

/// One vector register of one half of a wave.
pub type Row = [u32; LANES];

/// The accumulation registers follow the 256 ordinary ones.
pub const FIRST_AGPR: usize = 256;
/// A register that no program can name. It holds an operand after its lanes have been permuted.
pub const TEMPORARY: usize = 512;
/// Reading a source also takes the row after it, in case the source has 64 bits.
const ROWS: usize = TEMPORARY + 2;

// The scalar registers that have names.
pub const VCC: u8 = 106;
pub const TTMP: u8 = 108;
pub const M0: u8 = 125;
pub const EXEC: u8 = 126;
pub const FLAT_SCRATCH: u8 = 128;
/// Takes what is written to `null`.
pub const DISCARD: u8 = 130;

/// A NaN in every floating-point format, so that reading something that was never written shows.
pub const UNWRITTEN: u32 = u32::MAX;

/// The windows through which flat addresses reach LDS and scratch. `kfd.c` reports the same ones.
pub const LDS_APERTURE: u64 = 1 << 48;
pub const SCRATCH_APERTURE: u64 = 2 << 48;

const LANE_BITS: Row = {
    let mut bits = [0; LANES];
    let mut lane = 0;
    while lane < LANES {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

#[repr(align(64))]
pub struct Registers(pub [Row; ROWS]);

pub struct Wave {
    /// The vector registers of each half.
    pub vgprs: Box<[Registers; 2]>,
    pub sgprs: [u32; 256],
    pub scc: bool,
    pub pc: u64,
    /// 1 for a wave of 32 lanes, and 2 for one of 64.
    pub halves: usize,
    /// While gfx9's register indexing is on, a bit for each of the three sources and the
    /// destination that M0 is added to.
    pub indexed: u32,
    /// The private memory of each lane, one after another.
    pub scratch: Vec<u8>,
}

/// An operand that has the same value in every lane.
#[derive(Clone, Copy)]
pub enum Uniform {
    Sgpr(u8),
    Constant(u64),
    Scc,
}

impl Wave {
    pub fn new() -> Self {
        Self {
            vgprs: Box::new(array::from_fn(|_| Registers([[UNWRITTEN; LANES]; ROWS]))),
            sgprs: [UNWRITTEN; 256],
            scc: false,
            pc: 0,
            halves: 1,
            indexed: 0,
            scratch: Vec::new(),
        }
    }

    pub fn lanes(&self) -> usize {
        self.halves * LANES
    }

    #[inline(always)]
    pub fn sgpr(&self, register: u8) -> u32 {
        self.sgprs[usize::from(register)]
    }

    #[inline(always)]
    pub fn set_sgpr(&mut self, register: u8, value: u32) {
        self.sgprs[usize::from(register)] = value;
    }

    #[inline(always)]
    pub fn pair(&self, register: u8) -> u64 {
        u64::from(self.sgpr(register)) | u64::from(self.sgpr(register.wrapping_add(1))) << 32
    }

    #[inline(always)]
    pub fn set_pair(&mut self, register: u8, value: u64) {
        self.set_sgpr(register, value as u32);
        self.set_sgpr(register.wrapping_add(1), (value >> 32) as u32);
    }

    /// All 64 bits. An operation on fewer ignores the rest.
    #[inline(always)]
    pub fn uniform(&self, operand: Uniform) -> u64 {
        match operand {
            Uniform::Sgpr(register) => self.pair(register),
            Uniform::Constant(value) => value,
            Uniform::Scc => u64::from(self.scc),
        }
    }

    /// A bit for each lane. The wave's size decides how many registers that takes, and the text
    /// does not: comgr prints all code of gfx10 and later as if it were for 32 lanes.
    #[inline(always)]
    pub fn mask(&self, register: u8) -> u64 {
        if self.halves == 1 { u64::from(self.sgpr(register)) } else { self.pair(register) }
    }

    #[inline(always)]
    pub fn set_mask(&mut self, register: u8, mask: u64) {
        if self.halves == 1 {
            self.set_sgpr(register, mask as u32);
        } else {
            self.set_pair(register, mask);
        }
    }

    #[inline(always)]
    pub fn row(&self, half: usize, register: usize) -> &Row {
        &self.vgprs[half % 2].0[register]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, half: usize, register: usize) -> &mut Row {
        &mut self.vgprs[half % 2].0[register]
    }

    /// Writes the lanes that have a bit in `active`.
    #[inline(always)]
    pub fn write(&mut self, half: usize, register: usize, values: &Row, active: u32) {
        let row = self.row_mut(half, register);
        if active == u32::MAX {
            *row = *values;
        } else {
            let chosen = expand(active);
            *row = array::from_fn(|lane| values[lane] & chosen[lane] | row[lane] & !chosen[lane]);
        }
    }
}

/// All ones in each lane that has a bit in `mask`, and zero in the others.
#[inline(always)]
pub fn expand(mask: u32) -> Row {
    array::from_fn(|lane| if mask & LANE_BITS[lane] != 0 { u32::MAX } else { 0 })
}

/// A bit for each lane whose value has any of the bits of `wanted`.
#[inline(always)]
pub fn compress(row: &Row, wanted: u32) -> u32 {
    let mut mask = 0;
    for lane in 0..LANES {
        mask |= if row[lane] & wanted != 0 { LANE_BITS[lane] } else { 0 };
    }
    mask
}

/// The 32 bits of a lane mask that belong to one half of the wave.
#[inline(always)]
pub fn half_of(mask: u64, half: usize) -> u32 {
    (mask >> (half % 2 * LANES)) as u32
}
