//! The matrix instructions, WMMA and MFMA, which compute D = A × B + C across a wave.
//!
//! Each lane holds a part of a row of A and the same part of a column of B, so the order of the
//! elements within that part does not matter. Only the place of each result differs.

use std::array;

use crate::text::{self, Decoded, Operand, Place, Text, Type};
use crate::wave::{LANES, Row, Uniform, Wave};
use crate::{Isa, Stop, half};

#[derive(Clone, Copy, PartialEq)]
enum Element {
    F32,
    /// Single precision, of which only 10 bits of the fraction count.
    Xf32,
    F16,
    Bf16,
    I8,
    U8,
    I32,
}

use Element::*;

/// Each mnemonic with the size of its square result, the type of A and B, and that of C and D.
const TABLE: &[(&str, usize, Element, Element)] = &[
    ("v_wmma_f32_16x16x16_f16", 16, F16, F32),
    ("v_wmma_f32_16x16x16_bf16", 16, Bf16, F32),
    ("v_wmma_f16_16x16x16_f16", 16, F16, F16),
    ("v_wmma_i32_16x16x16_iu8", 16, U8, I32),
    // gfx908 and gfx90a
    ("v_mfma_f32_16x16x4f32", 16, F32, F32),
    ("v_mfma_f32_32x32x2f32", 32, F32, F32),
    ("v_mfma_f32_16x16x16f16", 16, F16, F32),
    ("v_mfma_f32_32x32x8f16", 32, F16, F32),
    ("v_mfma_f32_16x16x8bf16", 16, Bf16, F32),
    ("v_mfma_f32_32x32x4bf16", 32, Bf16, F32),
    ("v_mfma_f32_16x16x16bf16_1k", 16, Bf16, F32),
    ("v_mfma_f32_32x32x8bf16_1k", 32, Bf16, F32),
    ("v_mfma_i32_16x16x16i8", 16, I8, I32),
    ("v_mfma_i32_32x32x8i8", 32, I8, I32),
    // gfx942
    ("v_mfma_f32_16x16x4_f32", 16, F32, F32),
    ("v_mfma_f32_32x32x2_f32", 32, F32, F32),
    ("v_mfma_f32_16x16x8_xf32", 16, Xf32, F32),
    ("v_mfma_f32_32x32x4_xf32", 32, Xf32, F32),
    ("v_mfma_f32_16x16x16_f16", 16, F16, F32),
    ("v_mfma_f32_32x32x8_f16", 32, F16, F32),
    ("v_mfma_f32_16x16x16_bf16", 16, Bf16, F32),
    ("v_mfma_f32_32x32x8_bf16", 32, Bf16, F32),
    ("v_mfma_i32_16x16x32_i8", 16, I8, I32),
    ("v_mfma_i32_32x32x16_i8", 32, I8, I32),
];

/// The most elements of A or B that one lane holds.
const MAX_PER_LANE: usize = 16;

/// Element `k` of each lane is in `[k][lane]`. Sums of 8-bit products are exact as `f32`.
type Elements = [[f32; 2 * LANES]; MAX_PER_LANE];

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// Each half of the wave has all of A and B. One computes the even rows, and one the odd rows.
    Gfx11,
    /// The groups of lanes share A and B, and each has this many consecutive rows of D in turn.
    Rows(usize),
}

pub struct Matrix {
    size: usize,
    halves: usize,
    layout: Layout,
    /// The first register of A and of B, how many there are, and their type.
    inputs: [(usize, usize, Element); 2],
    result: Element,
    destination: usize,
    addend: Addend,
    saturates: bool,
    /// On gfx11, which half of each register holds a 16-bit result.
    uses_high_half: bool,
}

enum Addend {
    Vgpr(usize),
    Uniform(Uniform),
}

impl Matrix {
    pub fn decode(text: &mut Text, isa: Isa) -> Decoded<Self> {
        let Some(&(_, size, input, result)) = TABLE.iter().find(|line| line.0 == text.mnemonic)
        else {
            return text::unknown();
        };
        let [destination, a, b, addend] = text.exactly()?;
        // For integers, neg_lo says which of A and B are signed.
        let signed = if input == U8 { text.flags("neg_lo", false)? } else { [false; 3] };
        let input_of = |operand: Operand, is_signed: bool| {
            operand.vgpr().map(|first| (first, operand.count, if is_signed { I8 } else { input }))
        };
        let (halves, layout) = match isa.generation() {
            9 => (2, Layout::Rows(4)),
            11 => (1, Layout::Gfx11),
            _ => (1, Layout::Rows(8)),
        };
        Ok(Self {
            size,
            halves,
            layout,
            inputs: [input_of(a, signed[0])?, input_of(b, signed[1])?],
            result,
            destination: destination.vgpr()?,
            addend: match addend.place {
                Place::Vgpr(_) => Addend::Vgpr(addend.vgpr()?),
                _ if result == F16 => Addend::Uniform(addend.uniform(Type::Float16)?),
                _ => Addend::Uniform(addend.uniform(Type::Float32)?),
            },
            saturates: result == I32 && text.flag("clamp"),
            uses_high_half: result == F16
                && layout == Layout::Gfx11
                && text.flags("op_sel", false)?[2],
        })
    }

    #[inline(never)]
    pub fn execute(&self, wave: &mut Wave) -> Result<(), Stop> {
        if wave.halves != self.halves {
            return Err(Stop::Gap("WMMA in a wave of 64 lanes".to_owned()));
        }
        let mut a = [[0.0; 2 * LANES]; MAX_PER_LANE];
        let mut b = a;
        let per_lane = unpack(wave, self.inputs[0], &mut a);
        unpack(wave, self.inputs[1], &mut b);
        let items = self.size * self.size / wave.lanes();
        for half in 0..wave.halves {
            // C may be the same registers as D, or overlap them.
            let mut results = [[0; LANES]; 16];
            for (item, result) in results.iter_mut().enumerate().take(items) {
                let products = self.multiply(&a[..per_lane], &b[..per_lane], half, item);
                *result = self.add(wave, half, item, &products);
            }
            for (item, result) in results.iter().enumerate().take(items) {
                let (index, shift) = self.place_of(item);
                let row = wave.row_mut(half, self.destination + index);
                let kept = if self.result == F16 { 0xffff_0000_u32.rotate_left(shift) } else { 0 };
                *row = array::from_fn(|lane| row[lane] & kept | result[lane] << shift);
            }
        }
        Ok(())
    }

    /// The elements of A × B that the lanes of one half hold as their result number `item`.
    #[inline(always)]
    fn multiply(
        &self,
        a: &[[f32; 2 * LANES]],
        b: &[[f32; 2 * LANES]],
        half: usize,
        item: usize,
    ) -> [f32; LANES] {
        let groups = self.halves * LANES / self.size;
        let mut products = [0.0; LANES];
        for (index, sixteen) in products.as_chunks_mut::<16>().0.iter_mut().enumerate() {
            let first_lane = half * LANES + index * 16;
            let group = first_lane / self.size;
            let column = first_lane % self.size;
            let (row, sources) = match self.layout {
                Layout::Gfx11 => (2 * item + group, group..group + 1),
                Layout::Rows(run) => {
                    (item % run + run * (group + groups * (item / run)), 0..groups)
                }
            };
            let mut sums = [0.0; 16];
            for source in sources {
                let start = source * self.size;
                for (a, b) in a.iter().zip(b) {
                    let factor = a[start + row];
                    let columns = &b[start + column..][..16];
                    sums = array::from_fn(|lane| factor.mul_add(columns[lane], sums[lane]));
                }
            }
            *sixteen = sums;
        }
        products
    }

    /// The register, counted from the first of C or D, and the bit at which a result starts.
    fn place_of(&self, item: usize) -> (usize, u32) {
        if self.result == F16 && self.layout != Layout::Gfx11 {
            return (item / 2, item as u32 % 2 * 16);
        }
        (item, if self.uses_high_half { 16 } else { 0 })
    }

    #[inline(always)]
    fn add(&self, wave: &Wave, half: usize, item: usize, products: &[f32; LANES]) -> Row {
        let (index, shift) = self.place_of(item);
        let addend: Row = match self.addend {
            Addend::Vgpr(first) => wave.row(half, first + index).map(|word| word >> shift),
            Addend::Uniform(uniform) => [wave.uniform(uniform) as u32; LANES],
        };
        let floats = |addend: Row| -> Row {
            array::from_fn(|lane| (f32::from_bits(addend[lane]) + products[lane]).to_bits())
        };
        // Adding 1.5 × 2²³ leaves a small whole number in the low bits. Unlike `as`, it vectorises.
        let integer = |lane: usize| (products[lane] + 12_582_912.0).to_bits() as i32 - 0x4b40_0000;
        match self.result {
            F16 => half::narrow(&floats(half::widen(&addend))),
            I32 if self.saturates => {
                array::from_fn(|lane| (addend[lane] as i32).saturating_add(integer(lane)) as u32)
            }
            I32 => array::from_fn(|lane| addend[lane].wrapping_add_signed(integer(lane))),
            _ => floats(addend),
        }
    }
}

/// Returns how many elements each lane has.
#[inline(never)]
fn unpack(
    wave: &Wave,
    (first, count, element): (usize, usize, Element),
    into: &mut Elements,
) -> usize {
    let per_register = match element {
        F32 | Xf32 | I32 => 1,
        F16 | Bf16 => 2,
        I8 | U8 => 4,
    };
    for (index, lanes) in into.iter_mut().enumerate().take(count * per_register) {
        let shift = (index % per_register * 32 / per_register) as u32;
        for (half, floats) in lanes.as_chunks_mut().0.iter_mut().enumerate().take(wave.halves) {
            let row = wave.row(half, first + index / per_register);
            let words: Row = array::from_fn(|lane| row[lane] >> shift);
            *floats = match element {
                F32 | I32 => array::from_fn(|lane| f32::from_bits(words[lane])),
                Xf32 => array::from_fn(|lane| f32::from_bits(words[lane] & !0x1fff)),
                F16 => half::widen(&words).map(f32::from_bits),
                Bf16 => array::from_fn(|lane| f32::from_bits(words[lane] << 16)),
                I8 => array::from_fn(|lane| f32::from(words[lane] as i8)),
                U8 => array::from_fn(|lane| f32::from(words[lane] as u8)),
            };
        }
    }
    count * per_register
}
