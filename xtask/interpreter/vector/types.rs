//! The types of the table's sources and results, and how each is kept in rows of 32-bit words.

use crate::text::Type;
use crate::wave::{LANES, Row};

/// The low and high words of a source. A source of 32 bits or fewer has only the first.
pub type Words<'a> = [&'a Row; 2];

/// The low words, the high words and the carries of a result.
pub type Results = [Row; 3];

pub type Run = fn(&[Words; 4], &mut Results);

pub struct Operation {
    pub name: &'static str,
    pub sources: &'static [Type],
    pub result: Type,
    pub has_carry: bool,
    pub run: Run,
}

pub trait Source {
    type Value;
    const TYPE: Type;
    fn get(words: Words, lane: usize) -> Self::Value;
}

pub trait Output {
    type Value;
    const TYPE: Type;
    const HAS_CARRY: bool = false;
    const EMPTY: Results = [[0; LANES]; 3];
    fn set(results: &mut Results, lane: usize, value: Self::Value);

    /// Copies only the rows that `set` fills.
    #[inline(always)]
    fn copy(from: &Results, to: &mut Results) {
        to[0] = from[0];
        if matches!(Self::TYPE, Type::Int64 | Type::Uint64 | Type::Float64) {
            to[1] = from[1];
        }
        if Self::HAS_CARRY {
            to[2] = from[2];
        }
    }
}

/// Each line gives a type's value in the table, and converts that from and to bits.
macro_rules! types {
    ($($name:ident($kind:ident): $value:ty = $from_bits:expr, $to_bits:expr;)*) => {$(
        pub struct $name;

        impl Source for $name {
            type Value = $value;
            const TYPE: Type = Type::$kind;
            #[inline(always)]
            fn get([low, high]: Words, lane: usize) -> $value {
                let from_bits: fn(u64) -> $value = $from_bits;
                from_bits(u64::from(low[lane]) | u64::from(high[lane]) << 32)
            }
        }

        impl Output for $name {
            type Value = $value;
            const TYPE: Type = Type::$kind;
            #[inline(always)]
            fn set(results: &mut Results, lane: usize, value: $value) {
                let to_bits: fn($value) -> u64 = $to_bits;
                results[0][lane] = to_bits(value) as u32;
                results[1][lane] = (to_bits(value) >> 32) as u32;
            }
        }
    )*};
}

types! {
    U16(Int16): u16 = |bits| bits as u16, u64::from;
    I16(Int16): i16 = |bits| bits as i16, |value| u64::from(value as u16);
    U32(Int32): u32 = |bits| bits as u32, u64::from;
    I32(Int32): i32 = |bits| bits as i32, |value| u64::from(value as u32);
    U64(Uint64): u64 = |bits| bits, |value| value;
    I64(Int64): i64 = |bits| bits as i64, |value| value as u64;
    F16(Float16): f32 = |bits| f32::from_bits(bits as u32), |value| value.to_bits().into();
    F32(Float32): f32 = |bits| f32::from_bits(bits as u32), |value| value.to_bits().into();
    F64(Float64): f64 = f64::from_bits, f64::to_bits;
    Bool(Bool): bool = |bits| bits as u32 != 0, u64::from;
    Relation(Bool): u32 = |bits| bits as u32, u64::from;
}

/// The low and the high half of a register.
pub struct F16Pair;

impl Source for F16Pair {
    type Value = (f32, f32);
    const TYPE: Type = Type::Float16Pair;
    #[inline(always)]
    fn get([low, high]: Words, lane: usize) -> (f32, f32) {
        (f32::from_bits(low[lane]), f32::from_bits(high[lane]))
    }
}

impl<T: Output> Output for (T, Bool) {
    type Value = (T::Value, bool);
    const TYPE: Type = T::TYPE;
    const HAS_CARRY: bool = true;
    #[inline(always)]
    fn set(results: &mut Results, lane: usize, (value, carry): Self::Value) {
        T::set(results, lane, value);
        results[2][lane] = carry.into();
    }
}
