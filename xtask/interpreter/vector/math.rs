//! The functions that the table's expressions use. Most avoid branches, so that they vectorise.

use crate::half;

pub const LESS: u32 = 1;
pub const EQUAL: u32 = 2;
pub const GREATER: u32 = 4;
pub const UNORDERED: u32 = 8;

#[inline(always)]
pub fn relation<T: PartialOrd>(a: T, b: T) -> u32 {
    if a < b {
        LESS
    } else if a == b {
        EQUAL
    } else if a > b {
        GREATER
    } else {
        UNORDERED
    }
}

/// One bit, in this order: signalling NaN, quiet NaN, then from minus infinity to plus infinity
/// with normal numbers, denormals and zero of each sign.
#[inline(always)]
pub fn class(bits: u64, exponent_bits: u32, fraction_bits: u32) -> u32 {
    let largest_exponent = (1 << exponent_bits) - 1;
    let exponent = bits >> fraction_bits & largest_exponent;
    let fraction = bits & ((1 << fraction_bits) - 1);
    if exponent == largest_exponent && fraction != 0 {
        return 1 << (fraction >> (fraction_bits - 1));
    }
    let size = if exponent == largest_exponent {
        3
    } else if exponent != 0 {
        2
    } else {
        u32::from(fraction != 0)
    };
    let is_negative = bits >> (exponent_bits + fraction_bits) & 1 == 1;
    if is_negative { 1 << (5 - size) } else { 1 << (6 + size) }
}

#[inline(always)]
pub fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[inline(always)]
pub fn sign_extend(value: i32, width: u32) -> i32 {
    if width == 0 { 0 } else { value.wrapping_shl(32 - width).wrapping_shr(32 - width) }
}

#[inline(always)]
pub fn u24(value: u32) -> u32 {
    value & 0xff_ffff
}

#[inline(always)]
pub fn i24(value: i32) -> i32 {
    sign_extend(value, 24)
}

#[inline(always)]
pub fn product(a: u32, b: u32) -> u64 {
    u64::from(a) * u64::from(b)
}

#[inline(always)]
pub fn signed_product(a: i32, b: i32) -> i64 {
    i64::from(a) * i64::from(b)
}

#[inline(always)]
pub fn add(a: u32, b: u32, carry: bool) -> (u32, bool) {
    let sum = a.wrapping_add(b).wrapping_add(carry.into());
    (sum, (a & b | (a | b) & !sum) >> 31 == 1)
}

#[inline(always)]
pub fn subtract(a: u32, b: u32, borrow: bool) -> (u32, bool) {
    let difference = a.wrapping_sub(b).wrapping_sub(borrow.into());
    (difference, (!a & b | (!a | b) & difference) >> 31 == 1)
}

#[inline(always)]
pub fn add_wide(a: u64, b: u64) -> (u64, bool) {
    let sum = a.wrapping_add(b);
    (sum, (a & b | (a | b) & !sum) >> 63 == 1)
}

/// The carry is bit 64 of the exact sum.
#[inline(always)]
pub fn add_signed_wide(a: i64, b: i64) -> (i64, bool) {
    let sum = a.wrapping_add(b);
    (sum, a & b | (a | b) & sum < 0)
}

#[inline(always)]
pub fn median<T: Ord + Copy>(a: T, b: T, c: T) -> T {
    a.min(b).max(a.max(b).min(c))
}

/// Each byte of `selectors` picks one of the eight bytes, the sign of one of the four 16-bit
/// halves, zero or all ones.
#[inline(always)]
pub fn permute_bytes(high: u32, low: u32, selectors: u32) -> u32 {
    let mut result = 0;
    for shift in [0, 8, 16, 24] {
        let selector = selectors >> shift & 0xff;
        let byte = (if selector & 4 == 0 { low } else { high }) >> (8 * (selector & 3));
        let sign = (if selector & 2 == 0 { low } else { high }) >> (16 * (selector & 1) + 15) & 1;
        let special = if selector < 12 { sign } else { u32::from(selector > 12) };
        result |= (if selector < 8 { byte & 0xff } else { special * 0xff }) << shift;
    }
    result
}

#[inline(always)]
pub fn dot_bytes(a: u32, a_is_signed: bool, b: u32, b_is_signed: bool) -> i32 {
    let byte = |word: u32, is_signed: bool, shift: u32| {
        if is_signed { ((word << shift) as i32) >> 24 } else { (word << shift >> 24) as i32 }
    };
    let term = |shift| byte(a, a_is_signed, shift) * byte(b, b_is_signed, shift);
    term(0) + term(8) + term(16) + term(24)
}

#[inline(always)]
pub fn bf16(bits: u32) -> f32 {
    f32::from_bits(bits << 16)
}

/// A NaN loses to a number, and -0 is less than +0.
#[inline(always)]
pub fn min(a: f32, b: f32) -> f32 {
    if a == b { f32::from_bits(a.to_bits() | b.to_bits()) } else { a.min(b) }
}

#[inline(always)]
pub fn max(a: f32, b: f32) -> f32 {
    if a == b { f32::from_bits(a.to_bits() & b.to_bits()) } else { a.max(b) }
}

#[inline(always)]
pub fn float_median(a: f32, b: f32, c: f32) -> f32 {
    if a.is_nan() || b.is_nan() || c.is_nan() {
        return min(min(a, b), c);
    }
    max(min(a, b), min(max(a, b), c))
}

#[inline(never)]
pub fn half_towards_zero(value: f32) -> u32 {
    let nearest = half::from_single(value);
    if half::to_single(nearest).abs() > value.abs() { nearest - 1 } else { nearest }
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// In three steps, because one factor cannot span the whole range. The smallest step comes first,
/// so that a denormal result is rounded only once.
#[inline(always)]
pub fn ldexp(value: f64, exponent: i32) -> f64 {
    let last = exponent.clamp(-1022, 1023);
    let middle = (exponent - last).clamp(-1022, 1023);
    let first = (exponent - last - middle).clamp(-1022, 1023);
    value * power_of_two(first) * power_of_two(middle) * power_of_two(last)
}

/// A fraction from 0.5 up to 1, and the exponent.
#[inline(never)]
pub fn frexp(value: f64) -> (f64, i32) {
    if value == 0.0 || !value.is_finite() {
        return (value, 0);
    }
    let lift = if value.is_subnormal() { 64 } else { 0 };
    let exponent = (ldexp(value, lift).to_bits() >> 52 & 0x7ff) as i32 - 1022 - lift;
    (ldexp(value, -exponent), exponent)
}

/// How division avoids denormals and overflow in one precision. Compilers divide `a` by `b` in
/// three parts: `v_div_scale` scales either, Newton's method ends in `v_div_fmas`, which undoes
/// the scaling, and `v_div_fixup` handles the special values.
pub struct Division {
    smallest_normal: f64,
    /// From this difference of exponents on, the quotient is near overflow.
    large_quotient: i32,
    /// Below this, the remainders of a numerator would be denormal.
    tiny_numerator: f64,
    step: i32,
}

pub const SINGLE: Division = Division {
    smallest_normal: f32::MIN_POSITIVE as f64,
    large_quotient: 96,
    tiny_numerator: f32::MIN_POSITIVE as f64 * (1u64 << 23) as f64,
    step: 64,
};

pub const DOUBLE: Division = Division {
    smallest_normal: f64::MIN_POSITIVE,
    large_quotient: 768,
    tiny_numerator: f64::MIN_POSITIVE * (1u64 << 53) as f64,
    step: 128,
};

impl Division {
    /// `value` is `a` or `b`. The flag says that only one of the two is scaled.
    #[inline(never)]
    pub fn scale(&self, value: f64, a: f64, b: f64) -> (f64, bool) {
        if a == 0.0 || b == 0.0 {
            return (f64::NAN, false);
        }
        let is_denormal = |number: f64| number.abs() < self.smallest_normal;
        let only =
            |which: f64, step| (if value == which { ldexp(value, step) } else { value }, true);
        if frexp(a).1 - frexp(b).1 >= self.large_quotient {
            only(b, self.step)
        } else if is_denormal(b) {
            (ldexp(value, self.step), false)
        } else if is_denormal(1.0 / b) && is_denormal(a / b) {
            only(b, -self.step)
        } else if is_denormal(1.0 / b) {
            (ldexp(value, -self.step), false)
        } else if is_denormal(a / b) {
            only(a, self.step)
        } else if a.abs() < self.tiny_numerator {
            (ldexp(value, self.step), false)
        } else {
            (value, false)
        }
    }

    /// `estimate` is the scaled quotient so far. It is large only if it was scaled down.
    #[inline(always)]
    pub fn unscale(&self, error: f64, reciprocal: f64, estimate: f64, is_scaled: bool) -> f64 {
        let step = if estimate.abs() >= 2.0 { self.step } else { -self.step };
        error.mul_add(reciprocal, estimate) * power_of_two(if is_scaled { step } else { 0 })
    }
}

#[inline(always)]
pub fn scale_single(value: f32, a: f32, b: f32) -> (f32, bool) {
    // Nearly every division is far from the limits, and this is much faster.
    let is_ordinary = |number: f32| (1e-12..1e12).contains(&number.abs());
    if is_ordinary(a) && is_ordinary(b) {
        return (value, false);
    }
    let (value, is_scaled) = SINGLE.scale(value.into(), a.into(), b.into());
    (value as f32, is_scaled)
}

#[inline(always)]
pub fn fix_up(quotient: f64, a: f64, b: f64) -> f64 {
    let is_special = |number: f64| number == 0.0 || !number.is_finite();
    if is_special(a) || is_special(b) || quotient.is_nan() {
        return a / b;
    }
    quotient.copysign(a * b.signum())
}
