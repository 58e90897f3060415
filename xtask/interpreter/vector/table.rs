//! What each vector operation computes in one lane, under its name in the manual of RDNA 3.
//!
//! Modifiers, packed forms and the scalar unit's floating-point instructions are built from these
//! lines by `decode.rs`. `F16` values are computed as `f32`, and rounded when they are written.

use std::f64::consts::TAU;

use super::math::*;
use super::types::*;
use crate::wave::LANES;

/// Each line is `mnemonic(sources) -> result = expression;`. A result `(T, Bool)` has a carry.
/// An integer operation that saturates under `clamp` has a line of its own, with `_clamp`.
macro_rules! operations {
    ($($name:ident($($source:ident: $kind:ty),*) -> $result:ty = $value:expr;)*) => {
        pub const TABLE: &[Operation] = &[$(Operation {
            name: stringify!($name),
            sources: &[$(<$kind as Source>::TYPE),*],
            result: <$result as Output>::TYPE,
            has_carry: <$result as Output>::HAS_CARRY,
            run: |sources, result| {
                let [$($source,)* ..] = *sources;
                // A local result cannot overlap the sources, so the loop can be vectorised.
                let mut local = <$result as Output>::EMPTY;
                for lane in 0..LANES {
                    $(let $source = <$kind as Source>::get($source, lane);)*
                    <$result as Output>::set(&mut local, lane, $value);
                }
                <$result as Output>::copy(&local, result);
            },
        }),*];
    };
}

operations! {
    v_mov_b16(a: U16) -> U16 = a;
    v_mov_b32(a: U32) -> U32 = a;
    v_mov_b64(a: U64) -> U64 = a;
    v_cndmask_b16(a: U16, b: U16, c: Bool) -> U16 = if c { b } else { a };
    v_cndmask_b32(a: U32, b: U32, c: Bool) -> U32 = if c { b } else { a };

    // Bits
    v_not_b16(a: U16) -> U16 = !a;
    v_and_b16(a: U16, b: U16) -> U16 = a & b;
    v_or_b16(a: U16, b: U16) -> U16 = a | b;
    v_xor_b16(a: U16, b: U16) -> U16 = a ^ b;
    v_not_b32(a: U32) -> U32 = !a;
    v_and_b32(a: U32, b: U32) -> U32 = a & b;
    v_or_b32(a: U32, b: U32) -> U32 = a | b;
    v_xor_b32(a: U32, b: U32) -> U32 = a ^ b;
    v_xnor_b32(a: U32, b: U32) -> U32 = !(a ^ b);
    v_or3_b32(a: U32, b: U32, c: U32) -> U32 = a | b | c;
    v_xor3_b32(a: U32, b: U32, c: U32) -> U32 = a ^ b ^ c;
    v_and_or_b32(a: U32, b: U32, c: U32) -> U32 = a & b | c;
    v_bfi_b32(a: U32, b: U32, c: U32) -> U32 = a & b | !a & c;
    v_bfm_b32(a: U32, b: U32) -> U32 = ((1 << (a & 31)) - 1) << (b & 31);
    v_bfe_u32(a: U32, b: U32, c: U32) -> U32 = a.wrapping_shr(b) & ((1 << (c & 31)) - 1);
    v_bfe_i32(a: I32, b: U32, c: U32) -> I32 = sign_extend(a.wrapping_shr(b), c & 31);
    v_bfrev_b32(a: U32) -> U32 = a.reverse_bits();
    v_bcnt_u32_b32(a: U32, b: U32) -> U32 = a.count_ones().wrapping_add(b);
    v_clz_i32_u32(a: U32) -> U32 = if a == 0 { u32::MAX } else { a.leading_zeros() };
    v_ctz_i32_b32(a: U32) -> U32 = if a == 0 { u32::MAX } else { a.trailing_zeros() };
    v_cls_i32(a: I32) -> U32 = if a == 0 || a == -1 { u32::MAX } else { (a ^ a >> 31).leading_zeros() };
    v_lshlrev_b16(a: U16, b: U16) -> U16 = b << (a & 15);
    v_lshrrev_b16(a: U16, b: U16) -> U16 = b >> (a & 15);
    v_ashrrev_i16(a: U16, b: I16) -> I16 = b >> (a & 15);
    v_lshlrev_b32(a: U32, b: U32) -> U32 = b.wrapping_shl(a);
    v_lshrrev_b32(a: U32, b: U32) -> U32 = b.wrapping_shr(a);
    v_ashrrev_i32(a: U32, b: I32) -> I32 = b.wrapping_shr(a);
    v_lshlrev_b64(a: U32, b: U64) -> U64 = b.wrapping_shl(a);
    v_lshrrev_b64(a: U32, b: U64) -> U64 = b.wrapping_shr(a);
    v_ashrrev_i64(a: U32, b: I64) -> I64 = b.wrapping_shr(a);
    v_lshl_or_b32(a: U32, b: U32, c: U32) -> U32 = a.wrapping_shl(b) | c;
    v_alignbit_b32(a: U32, b: U32, c: U32) -> U32 = (join(a, b) >> (c & 31)) as u32;
    v_alignbyte_b32(a: U32, b: U32, c: U32) -> U32 = (join(a, b) >> (8 * (c & 3))) as u32;
    v_perm_b32(a: U32, b: U32, c: U32) -> U32 = permute_bytes(a, b, c);
    v_pack_b32_f16(a: U16, b: U16) -> U32 = u32::from(a) | u32::from(b) << 16;

    // Integers of 16 bits
    v_add_nc_u16(a: U16, b: U16) -> U16 = a.wrapping_add(b);
    v_add_nc_i16(a: I16, b: I16) -> I16 = a.wrapping_add(b);
    v_sub_nc_u16(a: U16, b: U16) -> U16 = a.wrapping_sub(b);
    v_sub_nc_i16(a: I16, b: I16) -> I16 = a.wrapping_sub(b);
    v_subrev_u16(a: U16, b: U16) -> U16 = b.wrapping_sub(a);
    v_add_nc_u16_clamp(a: U16, b: U16) -> U16 = a.saturating_add(b);
    v_add_nc_i16_clamp(a: I16, b: I16) -> I16 = a.saturating_add(b);
    v_sub_nc_u16_clamp(a: U16, b: U16) -> U16 = a.saturating_sub(b);
    v_sub_nc_i16_clamp(a: I16, b: I16) -> I16 = a.saturating_sub(b);
    v_mul_lo_u16(a: U16, b: U16) -> U16 = a.wrapping_mul(b);
    v_mad_u16(a: U16, b: U16, c: U16) -> U16 = a.wrapping_mul(b).wrapping_add(c);
    v_mad_i16(a: I16, b: I16, c: I16) -> I16 = a.wrapping_mul(b).wrapping_add(c);
    v_mad_u32_u16(a: U16, b: U16, c: U32) -> U32 = (u32::from(a) * u32::from(b)).wrapping_add(c);
    v_mad_i32_i16(a: I16, b: I16, c: I32) -> I32 = (i32::from(a) * i32::from(b)).wrapping_add(c);
    v_min_u16(a: U16, b: U16) -> U16 = a.min(b);
    v_min_i16(a: I16, b: I16) -> I16 = a.min(b);
    v_max_u16(a: U16, b: U16) -> U16 = a.max(b);
    v_max_i16(a: I16, b: I16) -> I16 = a.max(b);
    v_min3_u16(a: U16, b: U16, c: U16) -> U16 = a.min(b).min(c);
    v_min3_i16(a: I16, b: I16, c: I16) -> I16 = a.min(b).min(c);
    v_max3_u16(a: U16, b: U16, c: U16) -> U16 = a.max(b).max(c);
    v_max3_i16(a: I16, b: I16, c: I16) -> I16 = a.max(b).max(c);
    v_med3_u16(a: U16, b: U16, c: U16) -> U16 = median(a, b, c);
    v_med3_i16(a: I16, b: I16, c: I16) -> I16 = median(a, b, c);

    // Integers of 32 and 64 bits
    v_add_nc_u32(a: U32, b: U32) -> U32 = a.wrapping_add(b);
    v_add_nc_i32(a: I32, b: I32) -> I32 = a.wrapping_add(b);
    v_sub_nc_u32(a: U32, b: U32) -> U32 = a.wrapping_sub(b);
    v_sub_nc_i32(a: I32, b: I32) -> I32 = a.wrapping_sub(b);
    v_subrev_nc_u32(a: U32, b: U32) -> U32 = b.wrapping_sub(a);
    v_add_nc_u32_clamp(a: U32, b: U32) -> U32 = a.saturating_add(b);
    v_add_nc_i32_clamp(a: I32, b: I32) -> I32 = a.saturating_add(b);
    v_sub_nc_u32_clamp(a: U32, b: U32) -> U32 = a.saturating_sub(b);
    v_sub_nc_i32_clamp(a: I32, b: I32) -> I32 = a.saturating_sub(b);
    v_add_co_u32(a: U32, b: U32) -> (U32, Bool) = add(a, b, false);
    v_sub_co_u32(a: U32, b: U32) -> (U32, Bool) = subtract(a, b, false);
    v_subrev_co_u32(a: U32, b: U32) -> (U32, Bool) = subtract(b, a, false);
    v_add_co_ci_u32(a: U32, b: U32, c: Bool) -> (U32, Bool) = add(a, b, c);
    v_sub_co_ci_u32(a: U32, b: U32, c: Bool) -> (U32, Bool) = subtract(a, b, c);
    v_subrev_co_ci_u32(a: U32, b: U32, c: Bool) -> (U32, Bool) = subtract(b, a, c);
    v_add3_u32(a: U32, b: U32, c: U32) -> U32 = a.wrapping_add(b).wrapping_add(c);
    v_xad_u32(a: U32, b: U32, c: U32) -> U32 = (a ^ b).wrapping_add(c);
    v_sad_u32(a: U32, b: U32, c: U32) -> U32 = a.abs_diff(b).wrapping_add(c);
    v_add_lshl_u32(a: U32, b: U32, c: U32) -> U32 = a.wrapping_add(b).wrapping_shl(c);
    v_lshl_add_u32(a: U32, b: U32, c: U32) -> U32 = a.wrapping_shl(b).wrapping_add(c);
    v_lshl_add_u64(a: U64, b: U32, c: U64) -> U64 = (a << (b & 7)).wrapping_add(c);
    v_mul_lo_u32(a: U32, b: U32) -> U32 = a.wrapping_mul(b);
    v_mul_hi_u32(a: U32, b: U32) -> U32 = (product(a, b) >> 32) as u32;
    v_mul_hi_i32(a: I32, b: I32) -> I32 = (signed_product(a, b) >> 32) as i32;
    v_mul_u32_u24(a: U32, b: U32) -> U32 = u24(a).wrapping_mul(u24(b));
    v_mul_i32_i24(a: I32, b: I32) -> I32 = i24(a).wrapping_mul(i24(b));
    v_mul_hi_u32_u24(a: U32, b: U32) -> U32 = (product(u24(a), u24(b)) >> 32) as u32;
    v_mul_hi_i32_i24(a: I32, b: I32) -> I32 = (signed_product(i24(a), i24(b)) >> 32) as i32;
    v_mad_u32_u24(a: U32, b: U32, c: U32) -> U32 = u24(a).wrapping_mul(u24(b)).wrapping_add(c);
    v_mad_i32_i24(a: I32, b: I32, c: I32) -> I32 = i24(a).wrapping_mul(i24(b)).wrapping_add(c);
    v_mad_u64_u32(a: U32, b: U32, c: U64) -> (U64, Bool) = add_wide(product(a, b), c);
    v_mad_i64_i32(a: I32, b: I32, c: I64) -> (I64, Bool) = add_signed_wide(signed_product(a, b), c);
    v_min_u32(a: U32, b: U32) -> U32 = a.min(b);
    v_min_i32(a: I32, b: I32) -> I32 = a.min(b);
    v_max_u32(a: U32, b: U32) -> U32 = a.max(b);
    v_max_i32(a: I32, b: I32) -> I32 = a.max(b);
    v_min3_u32(a: U32, b: U32, c: U32) -> U32 = a.min(b).min(c);
    v_min3_i32(a: I32, b: I32, c: I32) -> I32 = a.min(b).min(c);
    v_max3_u32(a: U32, b: U32, c: U32) -> U32 = a.max(b).max(c);
    v_max3_i32(a: I32, b: I32, c: I32) -> I32 = a.max(b).max(c);
    v_med3_u32(a: U32, b: U32, c: U32) -> U32 = median(a, b, c);
    v_med3_i32(a: I32, b: I32, c: I32) -> I32 = median(a, b, c);
    v_minmax_u32(a: U32, b: U32, c: U32) -> U32 = a.min(b).max(c);
    v_minmax_i32(a: I32, b: I32, c: I32) -> I32 = a.min(b).max(c);
    v_maxmin_u32(a: U32, b: U32, c: U32) -> U32 = a.max(b).min(c);
    v_maxmin_i32(a: I32, b: I32, c: I32) -> I32 = a.max(b).min(c);

    // Dot products. `v_dot4_i32_iu8` becomes one of these, by which of its sources are signed.
    v_dot4_i32_i8(a: U32, b: U32, c: I32) -> I32 = dot_bytes(a, true, b, true).wrapping_add(c);
    v_dot4_u32_u8(a: U32, b: U32, c: I32) -> I32 = dot_bytes(a, false, b, false).wrapping_add(c);
    v_dot4_i32_i8_u8(a: U32, b: U32, c: I32) -> I32 = dot_bytes(a, true, b, false).wrapping_add(c);
    v_dot4_i32_u8_i8(a: U32, b: U32, c: I32) -> I32 = dot_bytes(a, false, b, true).wrapping_add(c);
    v_dot4_i32_i8_clamp(a: U32, b: U32, c: I32) -> I32 = dot_bytes(a, true, b, true).saturating_add(c);
    v_dot2_f32_f16(a: F16Pair, b: F16Pair, c: F32) -> F32 = a.1.mul_add(b.1, a.0.mul_add(b.0, c));
    v_dot2_f16_f16(a: F16Pair, b: F16Pair, c: F16) -> F16 = a.1.mul_add(b.1, a.0.mul_add(b.0, c));
    v_dot2_f32_bf16(a: U32, b: U32, c: F32) -> F32 = bf16(a >> 16).mul_add(bf16(b >> 16), bf16(a).mul_add(bf16(b), c));

    // Half precision
    v_add_f16(a: F16, b: F16) -> F16 = a + b;
    v_sub_f16(a: F16, b: F16) -> F16 = a - b;
    v_subrev_f16(a: F16, b: F16) -> F16 = b - a;
    v_mul_f16(a: F16, b: F16) -> F16 = a * b;
    v_fma_f16(a: F16, b: F16, c: F16) -> F16 = a.mul_add(b, c);
    v_min_f16(a: F16, b: F16) -> F16 = min(a, b);
    v_max_f16(a: F16, b: F16) -> F16 = max(a, b);
    v_min3_f16(a: F16, b: F16, c: F16) -> F16 = min(min(a, b), c);
    v_max3_f16(a: F16, b: F16, c: F16) -> F16 = max(max(a, b), c);
    v_med3_f16(a: F16, b: F16, c: F16) -> F16 = float_median(a, b, c);
    v_minmax_f16(a: F16, b: F16, c: F16) -> F16 = max(min(a, b), c);
    v_maxmin_f16(a: F16, b: F16, c: F16) -> F16 = min(max(a, b), c);
    v_floor_f16(a: F16) -> F16 = a.floor();
    v_ceil_f16(a: F16) -> F16 = a.ceil();
    v_trunc_f16(a: F16) -> F16 = a.trunc();
    v_rndne_f16(a: F16) -> F16 = a.round_ties_even();
    v_rcp_f16(a: F16) -> F16 = 1.0 / a;
    v_rsq_f16(a: F16) -> F16 = 1.0 / a.sqrt();
    v_sqrt_f16(a: F16) -> F16 = a.sqrt();
    v_exp_f16(a: F16) -> F16 = a.exp2();
    v_log_f16(a: F16) -> F16 = a.log2();
    v_ldexp_f16(a: F16, b: I16) -> F16 = ldexp(a.into(), b.into()) as f32;
    v_div_fixup_f16(quotient: F16, b: F16, a: F16) -> F16 = fix_up(quotient.into(), a.into(), b.into()) as f32;

    // Single precision
    v_add_f32(a: F32, b: F32) -> F32 = a + b;
    v_sub_f32(a: F32, b: F32) -> F32 = a - b;
    v_subrev_f32(a: F32, b: F32) -> F32 = b - a;
    v_mul_f32(a: F32, b: F32) -> F32 = a * b;
    v_mul_dx9_zero_f32(a: F32, b: F32) -> F32 = if a == 0.0 || b == 0.0 { 0.0 } else { a * b };
    v_mad_f32(a: F32, b: F32, c: F32) -> F32 = a * b + c;
    v_fma_f32(a: F32, b: F32, c: F32) -> F32 = a.mul_add(b, c);
    v_min_f32(a: F32, b: F32) -> F32 = min(a, b);
    v_max_f32(a: F32, b: F32) -> F32 = max(a, b);
    v_minimum_f32(a: F32, b: F32) -> F32 = if a.is_nan() || b.is_nan() { f32::NAN } else { min(a, b) };
    v_maximum_f32(a: F32, b: F32) -> F32 = if a.is_nan() || b.is_nan() { f32::NAN } else { max(a, b) };
    v_min3_f32(a: F32, b: F32, c: F32) -> F32 = min(min(a, b), c);
    v_max3_f32(a: F32, b: F32, c: F32) -> F32 = max(max(a, b), c);
    v_med3_f32(a: F32, b: F32, c: F32) -> F32 = float_median(a, b, c);
    v_minmax_f32(a: F32, b: F32, c: F32) -> F32 = max(min(a, b), c);
    v_maxmin_f32(a: F32, b: F32, c: F32) -> F32 = min(max(a, b), c);
    v_floor_f32(a: F32) -> F32 = a.floor();
    v_ceil_f32(a: F32) -> F32 = a.ceil();
    v_trunc_f32(a: F32) -> F32 = a.trunc();
    v_rndne_f32(a: F32) -> F32 = a.round_ties_even();
    v_fract_f32(a: F32) -> F32 = if a - a.floor() >= 1.0 { 1f32.next_down() } else { a - a.floor() };
    v_rcp_f32(a: F32) -> F32 = 1.0 / a;
    v_rsq_f32(a: F32) -> F32 = 1.0 / a.sqrt();
    v_sqrt_f32(a: F32) -> F32 = a.sqrt();
    v_exp_f32(a: F32) -> F32 = a.exp2();
    v_log_f32(a: F32) -> F32 = a.log2();
    v_sin_f32(turns: F32) -> F32 = (f64::from(turns.fract()) * TAU).sin() as f32;
    v_cos_f32(turns: F32) -> F32 = (f64::from(turns.fract()) * TAU).cos() as f32;
    v_ldexp_f32(a: F32, b: I32) -> F32 = ldexp(a.into(), b) as f32;
    v_frexp_mant_f32(a: F32) -> F32 = frexp(a.into()).0 as f32;
    v_frexp_exp_i32_f32(a: F32) -> I32 = frexp(a.into()).1;
    v_div_scale_f32(value: F32, b: F32, a: F32) -> (F32, Bool) = scale_single(value, a, b);
    v_div_fmas_f32(a: F32, b: F32, c: F32, scaled: Bool) -> F32 = SINGLE.unscale(a.into(), b.into(), c.into(), scaled) as f32;
    v_div_fixup_f32(quotient: F32, b: F32, a: F32) -> F32 = fix_up(quotient.into(), a.into(), b.into()) as f32;

    // Double precision
    v_add_f64(a: F64, b: F64) -> F64 = a + b;
    v_mul_f64(a: F64, b: F64) -> F64 = a * b;
    v_fma_f64(a: F64, b: F64, c: F64) -> F64 = a.mul_add(b, c);
    v_min_f64(a: F64, b: F64) -> F64 = if b.is_nan() || a < b || a == b && a.is_sign_negative() { a } else { b };
    v_max_f64(a: F64, b: F64) -> F64 = if b.is_nan() || a > b || a == b && a.is_sign_positive() { a } else { b };
    v_floor_f64(a: F64) -> F64 = a.floor();
    v_ceil_f64(a: F64) -> F64 = a.ceil();
    v_trunc_f64(a: F64) -> F64 = a.trunc();
    v_rndne_f64(a: F64) -> F64 = a.round_ties_even();
    v_fract_f64(a: F64) -> F64 = if a - a.floor() >= 1.0 { 1f64.next_down() } else { a - a.floor() };
    v_rcp_f64(a: F64) -> F64 = 1.0 / a;
    v_rsq_f64(a: F64) -> F64 = 1.0 / a.sqrt();
    v_sqrt_f64(a: F64) -> F64 = a.sqrt();
    v_ldexp_f64(a: F64, b: I32) -> F64 = ldexp(a, b);
    v_frexp_mant_f64(a: F64) -> F64 = frexp(a).0;
    v_frexp_exp_i32_f64(a: F64) -> I32 = frexp(a).1;
    v_div_scale_f64(value: F64, b: F64, a: F64) -> (F64, Bool) = DOUBLE.scale(value, a, b);
    v_div_fmas_f64(a: F64, b: F64, c: F64, scaled: Bool) -> F64 = DOUBLE.unscale(a, b, c, scaled);
    v_div_fixup_f64(quotient: F64, b: F64, a: F64) -> F64 = fix_up(quotient, a, b);

    // Conversions. Like Rust's, those to integers saturate, and give 0 for NaN.
    v_cvt_f16_f32(a: F32) -> F16 = a;
    v_cvt_f16_i16(a: I16) -> F16 = a.into();
    v_cvt_f16_u16(a: U16) -> F16 = a.into();
    v_cvt_i16_f16(a: F16) -> I16 = a as i16;
    v_cvt_u16_f16(a: F16) -> U16 = a as u16;
    v_cvt_i32_i16(a: I16) -> I32 = a.into();
    v_cvt_u32_u16(a: U16) -> U32 = a.into();
    v_cvt_f32_f16(a: F16) -> F32 = a;
    v_cvt_hi_f32_f16(a: F16Pair) -> F32 = a.1;
    v_cvt_f32_f64(a: F64) -> F32 = a as f32;
    v_cvt_f32_i32(a: I32) -> F32 = a as f32;
    v_cvt_f32_u32(a: U32) -> F32 = a as f32;
    v_cvt_f32_ubyte0(a: U32) -> F32 = (a as u8).into();
    v_cvt_f32_ubyte1(a: U32) -> F32 = ((a >> 8) as u8).into();
    v_cvt_f32_ubyte2(a: U32) -> F32 = ((a >> 16) as u8).into();
    v_cvt_f32_ubyte3(a: U32) -> F32 = ((a >> 24) as u8).into();
    v_cvt_i32_f32(a: F32) -> I32 = a as i32;
    v_cvt_u32_f32(a: F32) -> U32 = a as u32;
    v_cvt_floor_i32_f32(a: F32) -> I32 = a.floor() as i32;
    v_cvt_nearest_i32_f32(a: F32) -> I32 = (a + 0.5).floor() as i32;
    v_cvt_f64_f32(a: F32) -> F64 = a.into();
    v_cvt_f64_i32(a: I32) -> F64 = a.into();
    v_cvt_f64_u32(a: U32) -> F64 = a.into();
    v_cvt_i32_f64(a: F64) -> I32 = a as i32;
    v_cvt_u32_f64(a: F64) -> U32 = a as u32;
    v_cvt_pk_rtz_f16_f32(a: F32, b: F32) -> U32 = half_towards_zero(a) | half_towards_zero(b) << 16;
    v_cvt_pk_i16_i32(a: I32, b: I32) -> U32 = (a.clamp(-32768, 32767) & 0xffff | b.clamp(-32768, 32767) << 16) as u32;
    v_cvt_pk_u16_u32(a: U32, b: U32) -> U32 = a.min(0xffff) | b.min(0xffff) << 16;

    // `v_cmp_lt_f32` and the like test this result for the relations in their name.
    v_cmp_f16(a: F16, b: F16) -> Relation = relation(a, b);
    v_cmp_f32(a: F32, b: F32) -> Relation = relation(a, b);
    v_cmp_f64(a: F64, b: F64) -> Relation = relation(a, b);
    v_cmp_i16(a: I16, b: I16) -> Relation = relation(a, b);
    v_cmp_i32(a: I32, b: I32) -> Relation = relation(a, b);
    v_cmp_i64(a: I64, b: I64) -> Relation = relation(a, b);
    v_cmp_u16(a: U16, b: U16) -> Relation = relation(a, b);
    v_cmp_u32(a: U32, b: U32) -> Relation = relation(a, b);
    v_cmp_u64(a: U64, b: U64) -> Relation = relation(a, b);
    v_cmp_class_f16(a: U16, b: U16) -> Relation = class(a.into(), 5, 10) & u32::from(b);
    v_cmp_class_f32(a: U32, b: U32) -> Relation = class(a.into(), 8, 23) & b;
    v_cmp_class_f64(a: F64, b: U32) -> Relation = class(a.to_bits(), 11, 52) & b;
}

/// Other names for the same operations. gfx12's `_num_` is removed before this list is used.
pub const ALIASES: &[(&str, &str)] = &[
    // These differ only in where a constant is encoded.
    ("v_fmaak_f16", "v_fma_f16"),
    ("v_fmamk_f16", "v_fma_f16"),
    ("v_fmaak_f32", "v_fma_f32"),
    ("v_fmamk_f32", "v_fma_f32"),
    ("v_madak_f32", "v_mad_f32"),
    ("v_madmk_f32", "v_mad_f32"),
    ("v_rcp_iflag_f32", "v_rcp_f32"),
    // gfx9
    ("v_accvgpr_mov_b32", "v_mov_b32"),
    ("v_accvgpr_read_b32", "v_mov_b32"),
    ("v_accvgpr_write_b32", "v_mov_b32"),
    ("v_add_u16", "v_add_nc_u16"),
    ("v_add_i16", "v_add_nc_i16"),
    ("v_sub_u16", "v_sub_nc_u16"),
    ("v_sub_i16", "v_sub_nc_i16"),
    ("v_add_u32", "v_add_nc_u32"),
    ("v_add_i32", "v_add_nc_i32"),
    ("v_sub_u32", "v_sub_nc_u32"),
    ("v_sub_i32", "v_sub_nc_i32"),
    ("v_subrev_u32", "v_subrev_nc_u32"),
    ("v_addc_co_u32", "v_add_co_ci_u32"),
    ("v_subb_co_u32", "v_sub_co_ci_u32"),
    ("v_subbrev_co_u32", "v_subrev_co_ci_u32"),
    ("v_mad_legacy_u16", "v_mad_u16"),
    ("v_mad_legacy_i16", "v_mad_i16"),
    // gfx9 and gfx10
    ("v_ffbh_u32", "v_clz_i32_u32"),
    ("v_ffbl_b32", "v_ctz_i32_b32"),
    ("v_ffbh_i32", "v_cls_i32"),
    ("v_mul_legacy_f32", "v_mul_dx9_zero_f32"),
    ("v_cvt_flr_i32_f32", "v_cvt_floor_i32_f32"),
    ("v_cvt_rpi_i32_f32", "v_cvt_nearest_i32_f32"),
    ("v_cvt_pkrtz_f16_f32", "v_cvt_pk_rtz_f16_f32"),
    // gfx12
    ("v_mad_co_u64_u32", "v_mad_u64_u32"),
    ("v_mad_co_i64_i32", "v_mad_i64_i32"),
];

/// Instructions whose destination is also their third source.
pub const ACCUMULATING: &[(&str, &str)] = &[
    ("v_fmac_f16", "v_fma_f16"),
    ("v_fmac_f32", "v_fma_f32"),
    ("v_fmac_f64", "v_fma_f64"),
    ("v_mac_f32", "v_mad_f32"),
    ("v_dot2c_f32_f16", "v_dot2_f32_f16"),
    ("v_dot2acc_f32_f16", "v_dot2_f32_f16"),
    ("v_dot2acc_f32_bf16", "v_dot2_f32_bf16"),
    ("v_dot4c_i32_i8", "v_dot4_i32_i8"),
];
