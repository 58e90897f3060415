//! Executes vector instructions: reads the sources through their modifiers, runs a line of the
//! table, and writes the result.

mod decode;
mod math;
mod table;
mod types;

use std::array;

pub use self::decode::{decode, decode_dual};
use self::types::{Results, Run, Words};
use crate::half;
use crate::lanes::Dpp;
use crate::text::Type;
use crate::wave::{self, EXEC, LANES, M0, Row, Uniform, Wave, half_of};

pub enum Vector {
    One(Step),
    /// The halves of a packed or dual instruction. Both read before either writes.
    Two(Step, Box<Step>),
    /// The first source comes from other lanes.
    Permuted(Box<Dpp>, Step),
    /// M0 is added to some of the registers, as in [`Wave::indexed`].
    Indexed(u32, Step),
    /// A floating-point instruction of the scalar unit, which ignores EXEC.
    Scalar(Step),
}

/// One line of the table, with its operands.
#[derive(Clone)]
pub struct Step {
    run: Run,
    sources: [Source; 4],
    source_count: usize,
    target: Target,
    /// The register for the carries, or for the result of a comparison.
    mask: Option<MaskTarget>,
}

#[derive(Clone, Copy)]
enum Origin {
    Vgpr(usize),
    Uniform(Uniform),
}

#[derive(Clone, Copy)]
struct Source {
    origin: Origin,
    kind: Type,
    /// The part of the word that holds the value. A [`Type::Float16Pair`] has two.
    fields: [Field; 2],
    /// The sign bits that `|x|` clears, and those that `-x` then flips.
    clear: u32,
    flip: u32,
    /// Whether the words go to the table as they are.
    is_plain: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Field {
    shift: u32,
    width: u32,
    is_signed: bool,
}

#[derive(Clone, Copy)]
enum Target {
    None,
    Word(usize),
    Pair(usize),
    Modified(Modified),
    Sgpr(u8, Type),
    /// SCC is set if the comparison found any of these relations.
    Scc(u32),
}

#[derive(Clone, Copy)]
struct Modified {
    register: usize,
    kind: Type,
    scale: f32,
    /// Limits a floating-point result to the range from 0 to 1.
    clamp: bool,
    field: Field,
    /// Whether the bits outside the field keep their value, or else become zero.
    preserves: bool,
}

#[derive(Clone, Copy)]
struct MaskTarget {
    register: u8,
    /// The row of [`Results`], and the bits in it that make a lane's result true.
    row: usize,
    wanted: u32,
    sets_exec: bool,
}

/// Room for sources that need converting, and for results.
#[derive(Default)]
#[repr(align(64))]
pub struct Buffers {
    sources: [[Row; 2]; 4],
    results: [Results; 2],
}

impl Field {
    const WHOLE: Self = Self { shift: 0, width: 32, is_signed: false };

    fn half(is_high: bool) -> Self {
        Self { shift: if is_high { 16 } else { 0 }, width: 16, is_signed: false }
    }

    #[inline(always)]
    fn mask(self) -> u32 {
        u32::MAX >> (32 - self.width)
    }

    #[inline(always)]
    fn extract(self, row: &Row) -> Row {
        let mask = self.mask();
        let sign = if self.is_signed { mask ^ mask >> 1 } else { 0 };
        array::from_fn(|lane| (row[lane] >> self.shift & mask ^ sign).wrapping_sub(sign))
    }
}

impl Source {
    #[inline(always)]
    fn read<'a>(&self, wave: &'a Wave, half: usize, buffer: &'a mut [Row; 2]) -> Words<'a> {
        match self.origin {
            Origin::Vgpr(register) if self.is_plain => {
                return [wave.row(half, register), wave.row(half, register + 1)];
            }
            Origin::Uniform(uniform) if self.is_plain => {
                buffer[0] = [wave.uniform(uniform) as u32; LANES];
            }
            _ => self.convert(wave, half, buffer),
        }
        [&buffer[0], &buffer[1]]
    }

    #[inline(never)]
    fn convert(&self, wave: &Wave, half: usize, buffer: &mut [Row; 2]) {
        let word = |index: usize| match self.origin {
            Origin::Vgpr(register) => *wave.row(half, register + index),
            Origin::Uniform(uniform) => [half_of(wave.uniform(uniform), index); LANES],
        };
        let signed = |row: Row, shift: u32| -> Row {
            array::from_fn(|lane| row[lane] & !self.clear ^ self.flip >> shift)
        };
        match (self.kind, self.origin) {
            (Type::Bool, Origin::Uniform(mask)) => {
                buffer[0] = wave::expand(half_of(wave.uniform(mask), half));
            }
            (Type::Int64 | Type::Uint64 | Type::Float64, _) => {
                *buffer = [word(0), signed(word(1), 0)];
            }
            (Type::Float16, _) => {
                buffer[0] = half::widen(&signed(self.fields[0].extract(&word(0)), 0));
            }
            (Type::Float16Pair, _) => {
                buffer[0] = half::widen(&signed(self.fields[0].extract(&word(0)), 0));
                buffer[1] = half::widen(&signed(self.fields[1].extract(&word(0)), 16));
            }
            _ => buffer[0] = signed(self.fields[0].extract(&word(0)), 0),
        }
    }
}

impl Modified {
    #[inline(never)]
    fn write(&self, wave: &mut Wave, half: usize, results: &Results, active: u32) {
        let mut row = results[0];
        if self.kind == Type::Float64 {
            let mut high = results[1];
            for lane in 0..LANES {
                let value =
                    f64::from_bits(math::join(high[lane], row[lane])) * f64::from(self.scale);
                let value = if self.clamp && value.is_nan() { 0.0 } else { value };
                let bits = if self.clamp { value.clamp(0.0, 1.0) } else { value }.to_bits();
                row[lane] = bits as u32;
                high[lane] = (bits >> 32) as u32;
            }
            wave.write(half, self.register + 1, &high, active);
        } else if self.clamp || self.scale != 1.0 {
            for bits in &mut row {
                let value = f32::from_bits(*bits) * self.scale;
                *bits = if self.clamp { math::min(math::max(value, 0.0), 1.0) } else { value }
                    .to_bits();
            }
        }
        if self.kind == Type::Float16 {
            row = half::narrow(&row);
        }
        let Field { shift, .. } = self.field;
        let inside = self.field.mask() << shift;
        let kept = if self.preserves { !inside } else { 0 };
        let old = wave.row(half, self.register);
        let merged = array::from_fn(|lane| row[lane] << shift & inside | old[lane] & kept);
        wave.write(half, self.register, &merged, active);
    }
}

impl Step {
    #[inline(always)]
    fn compute(
        &self,
        wave: &Wave,
        half: usize,
        buffers: &mut [[Row; 2]; 4],
        results: &mut Results,
    ) {
        const UNUSED: Words = [&[0; LANES]; 2];
        let mut words = [UNUSED; 4];
        for (index, buffer) in buffers.iter_mut().enumerate() {
            if index >= self.source_count {
                break;
            }
            words[index] = self.sources[index].read(wave, half, buffer);
        }
        (self.run)(&words, results);
    }

    #[inline(always)]
    fn write(&self, wave: &mut Wave, half: usize, results: &Results, active: u32) {
        match &self.target {
            Target::None => {}
            Target::Word(register) => wave.write(half, *register, &results[0], active),
            Target::Pair(register) => {
                wave.write(half, *register, &results[0], active);
                wave.write(half, *register + 1, &results[1], active);
            }
            Target::Modified(target) => target.write(wave, half, results, active),
            Target::Sgpr(register, Type::Float16) => {
                wave.set_sgpr(*register, half::narrow(&results[0])[0]);
            }
            Target::Sgpr(register, _) => wave.set_sgpr(*register, results[0][0]),
            Target::Scc(wanted) => wave.scc = results[0][0] & wanted != 0,
        }
    }

    #[inline(never)]
    fn execute(&self, wave: &mut Wave, active: u64, buffers: &mut Buffers) {
        let Buffers { sources, results: [results, _] } = buffers;
        let mut bits = 0;
        for half in 0..wave.halves {
            let active = half_of(active, half);
            if active == 0 {
                continue;
            }
            self.compute(wave, half, sources, results);
            self.write(wave, half, results, active);
            if let Some(mask) = &self.mask {
                let found = wave::compress(&results[mask.row], mask.wanted) & active;
                bits |= u64::from(found) << (half * LANES);
            }
        }
        // Only now, because the second half may have had this register as a source.
        if let Some(mask) = &self.mask {
            wave.set_mask(mask.register, bits);
            if mask.sets_exec {
                wave.set_mask(EXEC, bits);
            }
        }
    }

    /// An index beyond the registers reads or writes the last one.
    #[inline(never)]
    fn execute_indexed(&self, wave: &mut Wave, operands: u32, buffers: &mut Buffers) {
        let index = (wave.sgpr(M0) & 0xff) as usize;
        let moved = |register: &mut usize| *register = (*register + index).min(wave::TEMPORARY - 1);
        let mut step = self.clone();
        for (position, source) in step.sources.iter_mut().enumerate().take(3) {
            if let Origin::Vgpr(register) = &mut source.origin
                && operands >> position & 1 == 1
            {
                moved(register);
            }
        }
        if operands & INDEXED_DESTINATION != 0
            && let Target::Word(register)
            | Target::Pair(register)
            | Target::Modified(Modified { register, .. }) = &mut step.target
        {
            moved(register);
        }
        step.execute(wave, wave.mask(EXEC), buffers);
    }
}

pub const INDEXED_DESTINATION: u32 = 8;

impl Vector {
    #[inline(always)]
    pub fn execute(&self, wave: &mut Wave, buffers: &mut Buffers) {
        match self {
            Self::One(step) if wave.indexed == 0 => step.execute(wave, wave.mask(EXEC), buffers),
            Self::One(step) => step.execute_indexed(wave, wave.indexed, buffers),
            Self::Two(first, second) => execute_two([first, second], wave, buffers),
            Self::Permuted(dpp, step) => {
                let active = dpp.permute(wave);
                step.execute(wave, active, buffers);
            }
            Self::Indexed(operands, step) => step.execute_indexed(wave, *operands, buffers),
            Self::Scalar(step) => step.execute(wave, 1, buffers),
        }
    }
}

#[inline(never)]
fn execute_two(steps: [&Step; 2], wave: &mut Wave, buffers: &mut Buffers) {
    for half in 0..wave.halves {
        let active = half_of(wave.mask(EXEC), half);
        for (step, results) in steps.iter().zip(&mut buffers.results) {
            step.compute(wave, half, &mut buffers.sources, results);
        }
        for (step, results) in steps.iter().zip(&buffers.results) {
            step.write(wave, half, results, active);
        }
    }
}
