//! Converts rows between half and single precision, with the CPU's F16C instructions.

#![allow(unsafe_code)]

use std::arch::x86_64::{__m128i, __m256, _MM_FROUND_TO_NEAREST_INT};
use std::arch::x86_64::{_mm256_cvtph_ps, _mm256_cvtps_ph};
use std::array;
use std::mem::transmute;

use crate::wave::{LANES, Row};

/// Converts the low half of each word.
#[inline(always)]
pub fn widen(row: &Row) -> Row {
    let halves: [u16; LANES] = array::from_fn(|lane| row[lane] as u16);
    // SAFETY: the tool loads this library only on a CPU with F16C, and all these types are plain bits.
    unsafe {
        let halves = transmute::<[u16; LANES], [__m128i; 4]>(halves);
        transmute::<[__m256; 4], Row>(array::from_fn(|part| _mm256_cvtph_ps(halves[part])))
    }
}

/// Rounds to the nearest half. The high half of each word is zero.
#[inline(always)]
pub fn narrow(row: &Row) -> Row {
    // SAFETY: as in `widen`.
    let halves = unsafe {
        let singles = transmute::<Row, [__m256; 4]>(*row);
        let round = |part: usize| _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(singles[part]);
        transmute::<[__m128i; 4], [u16; LANES]>(array::from_fn(round))
    };
    array::from_fn(|lane| u32::from(halves[lane]))
}

pub fn to_single(bits: u32) -> f32 {
    f32::from_bits(widen(&[bits; LANES])[0])
}

pub fn from_single(value: f32) -> u32 {
    narrow(&[value.to_bits(); LANES])[0]
}
