//! What each atomic operation stores.

use crate::half;
use crate::text::{self, Decoded};

/// Takes the value in memory, the lane's data, and the value that `cmpswap` compares with. An
/// operation on 32 bits ignores the high bits of the last two.
type Update = fn(u64, u64, u64) -> u64;

pub struct Atomic {
    pub update: Update,
    /// The register with the value to compare with.
    pub compared: usize,
    /// The register that gets the old value.
    pub returns: Option<usize>,
}

/// Each name with its size in bytes.
const TABLE: &[(&str, usize, Update)] = &[
    ("swap_b32", 4, |_, data, _| data),
    ("swap_b64", 8, |_, data, _| data),
    ("cmpswap_b32", 4, |old, data, test| if old as u32 == test as u32 { data } else { old }),
    ("cmpswap_b64", 8, |old, data, test| if old == test { data } else { old }),
    ("add_u32", 4, |old, data, _| old.wrapping_add(data)),
    ("add_u64", 8, |old, data, _| old.wrapping_add(data)),
    ("sub_u32", 4, |old, data, _| old.wrapping_sub(data)),
    ("sub_u64", 8, |old, data, _| old.wrapping_sub(data)),
    ("and_b32", 4, |old, data, _| old & data),
    ("and_b64", 8, |old, data, _| old & data),
    ("or_b32", 4, |old, data, _| old | data),
    ("or_b64", 8, |old, data, _| old | data),
    ("xor_b32", 4, |old, data, _| old ^ data),
    ("xor_b64", 8, |old, data, _| old ^ data),
    ("min_u32", 4, |old, data, _| (old as u32).min(data as u32).into()),
    ("min_u64", 8, |old, data, _| old.min(data)),
    ("max_u32", 4, |old, data, _| (old as u32).max(data as u32).into()),
    ("max_u64", 8, |old, data, _| old.max(data)),
    ("min_i32", 4, |old, data, _| (old as i32).min(data as i32) as u64),
    ("min_i64", 8, |old, data, _| (old as i64).min(data as i64) as u64),
    ("max_i32", 4, |old, data, _| (old as i32).max(data as i32) as u64),
    ("max_i64", 8, |old, data, _| (old as i64).max(data as i64) as u64),
    ("inc_u32", 4, |old, data, _| if old as u32 >= data as u32 { 0 } else { old + 1 }),
    (
        "dec_u32",
        4,
        |old, data, _| if old == 0 || old as u32 > data as u32 { data } else { old - 1 },
    ),
    ("add_f32", 4, |old, data, _| (single(old) + single(data)).to_bits().into()),
    ("min_f32", 4, |old, data, _| single(old).min(single(data)).to_bits().into()),
    ("max_f32", 4, |old, data, _| single(old).max(single(data)).to_bits().into()),
    ("add_f64", 8, |old, data, _| (f64::from_bits(old) + f64::from_bits(data)).to_bits()),
    ("pk_add_f16", 4, |old, data, _| {
        add_halves(old, data) | add_halves(old >> 16, data >> 16) << 16
    }),
];

const ALIASES: &[(&str, &str)] = &[
    // gfx9 and gfx10
    ("swap", "swap_b32"),
    ("swap_x2", "swap_b64"),
    ("cmpswap", "cmpswap_b32"),
    ("cmpswap_x2", "cmpswap_b64"),
    ("add", "add_u32"),
    ("add_x2", "add_u64"),
    ("sub", "sub_u32"),
    ("sub_x2", "sub_u64"),
    ("and", "and_b32"),
    ("and_x2", "and_b64"),
    ("or", "or_b32"),
    ("or_x2", "or_b64"),
    ("xor", "xor_b32"),
    ("xor_x2", "xor_b64"),
    ("umin", "min_u32"),
    ("umin_x2", "min_u64"),
    ("umax", "max_u32"),
    ("umax_x2", "max_u64"),
    ("smin", "min_i32"),
    ("smin_x2", "min_i64"),
    ("smax", "max_i32"),
    ("smax_x2", "max_i64"),
    ("inc", "inc_u32"),
    ("dec", "dec_u32"),
    ("fmin", "min_f32"),
    ("fmax", "max_f32"),
    // gfx12
    ("min_num_f32", "min_f32"),
    ("max_num_f32", "max_f32"),
    // LDS
    ("wrxchg_b32", "swap_b32"),
    ("wrxchg_b64", "swap_b64"),
    ("storexchg_b32", "swap_b32"),
    ("storexchg_b64", "swap_b64"),
    ("cmpst_b32", "cmpswap_b32"),
    ("cmpst_b64", "cmpswap_b64"),
    ("cmpstore_b32", "cmpswap_b32"),
    ("cmpstore_b64", "cmpswap_b64"),
];

pub fn find(name: &str) -> Decoded<(usize, Update)> {
    let name = text::resolve(name, ALIASES);
    match TABLE.iter().find(|line| line.0 == name) {
        Some(&(_, bytes, update)) => Ok((bytes, update)),
        None => text::unknown(),
    }
}

fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

fn add_halves(a: u64, b: u64) -> u64 {
    half::from_single(half::to_single(a as u32) + half::to_single(b as u32)).into()
}
