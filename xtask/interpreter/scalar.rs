//! The scalar unit's integer operations. Its floating-point ones share the vector table.

use crate::text::{self, Decoded, Operand, Place, Text, Type};
use crate::wave::{EXEC, Uniform, Wave};

/// Each line is `mnemonic(sources) -> result = expression;`. A `bool` is SCC, as a source or as a
/// result. If the instruction's text has one source too few, the destination is the first source.
macro_rules! operations {
    ($($name:ident($($source:ident: $kind:ty),*) -> $result:ty = $value:expr;)*) => {
        const TABLE: &[Operation] = &[$(Operation {
            name: stringify!($name),
            sources: &[$(<$kind as Source>::TYPE),*],
            registers: <$result as Output>::REGISTERS,
            run: |sources| {
                let [$($source,)* ..] = sources;
                $(let $source = <$kind as Source>::from_bits($source);)*
                let result: $result = $value;
                result.split()
            },
        }),*];
    };
}

operations! {
    s_mov_b32(a: u32) -> u32 = a;
    s_mov_b64(a: u64) -> u64 = a;
    s_movk_i32(k: i16) -> i32 = k.into();
    s_cmov_b32(old: u32, a: u32, scc: bool) -> u32 = if scc { a } else { old };
    s_cmov_b64(old: u64, a: u64, scc: bool) -> u64 = if scc { a } else { old };
    s_cmovk_i32(old: i32, k: i16, scc: bool) -> i32 = if scc { k.into() } else { old };
    s_cselect_b32(a: u32, b: u32, scc: bool) -> u32 = if scc { a } else { b };
    s_cselect_b64(a: u64, b: u64, scc: bool) -> u64 = if scc { a } else { b };
    s_sext_i32_i8(a: u32) -> i32 = (a as i8).into();
    s_sext_i32_i16(a: u32) -> i32 = (a as i16).into();
    s_pack_ll_b32_b16(a: u32, b: u32) -> u32 = a & 0xffff | b << 16;
    s_pack_lh_b32_b16(a: u32, b: u32) -> u32 = a & 0xffff | b & 0xffff_0000;
    s_pack_hl_b32_b16(a: u32, b: u32) -> u32 = a >> 16 | b << 16;
    s_pack_hh_b32_b16(a: u32, b: u32) -> u32 = a >> 16 | b & 0xffff_0000;

    s_add_u32(a: u32, b: u32) -> (u32, bool) = a.overflowing_add(b);
    s_sub_u32(a: u32, b: u32) -> (u32, bool) = a.overflowing_sub(b);
    s_add_i32(a: i32, b: i32) -> (i32, bool) = a.overflowing_add(b);
    s_sub_i32(a: i32, b: i32) -> (i32, bool) = a.overflowing_sub(b);
    s_addk_i32(a: i32, k: i16) -> (i32, bool) = a.overflowing_add(k.into());
    s_addc_u32(a: u32, b: u32, scc: bool) -> (u32, bool) = a.carrying_add(b, scc);
    s_subb_u32(a: u32, b: u32, scc: bool) -> (u32, bool) = a.borrowing_sub(b, scc);
    s_add_nc_u64(a: u64, b: u64) -> u64 = a.wrapping_add(b);
    s_sub_nc_u64(a: u64, b: u64) -> u64 = a.wrapping_sub(b);
    s_lshl1_add_u32(a: u32, b: u32) -> (u32, bool) = shift_and_add(a, 1, b);
    s_lshl2_add_u32(a: u32, b: u32) -> (u32, bool) = shift_and_add(a, 2, b);
    s_lshl3_add_u32(a: u32, b: u32) -> (u32, bool) = shift_and_add(a, 3, b);
    s_lshl4_add_u32(a: u32, b: u32) -> (u32, bool) = shift_and_add(a, 4, b);
    s_mul_i32(a: i32, b: i32) -> i32 = a.wrapping_mul(b);
    s_mulk_i32(a: i32, k: i16) -> i32 = a.wrapping_mul(k.into());
    s_mul_u64(a: u64, b: u64) -> u64 = a.wrapping_mul(b);
    s_mul_hi_u32(a: u32, b: u32) -> u32 = ((u64::from(a) * u64::from(b)) >> 32) as u32;
    s_mul_hi_i32(a: i32, b: i32) -> i32 = ((i64::from(a) * i64::from(b)) >> 32) as i32;
    s_abs_i32(a: i32) -> (i32, bool) = nonzero(a.wrapping_abs());
    s_absdiff_i32(a: i32, b: i32) -> (i32, bool) = nonzero(a.wrapping_sub(b).wrapping_abs());
    s_min_i32(a: i32, b: i32) -> (i32, bool) = (a.min(b), a < b);
    s_min_u32(a: u32, b: u32) -> (u32, bool) = (a.min(b), a < b);
    s_max_i32(a: i32, b: i32) -> (i32, bool) = (a.max(b), a >= b);
    s_max_u32(a: u32, b: u32) -> (u32, bool) = (a.max(b), a >= b);

    s_not_b32(a: u32) -> (u32, bool) = nonzero(!a);
    s_not_b64(a: u64) -> (u64, bool) = nonzero(!a);
    s_and_b32(a: u32, b: u32) -> (u32, bool) = nonzero(a & b);
    s_and_b64(a: u64, b: u64) -> (u64, bool) = nonzero(a & b);
    s_or_b32(a: u32, b: u32) -> (u32, bool) = nonzero(a | b);
    s_or_b64(a: u64, b: u64) -> (u64, bool) = nonzero(a | b);
    s_xor_b32(a: u32, b: u32) -> (u32, bool) = nonzero(a ^ b);
    s_xor_b64(a: u64, b: u64) -> (u64, bool) = nonzero(a ^ b);
    s_nand_b32(a: u32, b: u32) -> (u32, bool) = nonzero(!(a & b));
    s_nand_b64(a: u64, b: u64) -> (u64, bool) = nonzero(!(a & b));
    s_nor_b32(a: u32, b: u32) -> (u32, bool) = nonzero(!(a | b));
    s_nor_b64(a: u64, b: u64) -> (u64, bool) = nonzero(!(a | b));
    s_xnor_b32(a: u32, b: u32) -> (u32, bool) = nonzero(!(a ^ b));
    s_xnor_b64(a: u64, b: u64) -> (u64, bool) = nonzero(!(a ^ b));
    s_and_not1_b32(a: u32, b: u32) -> (u32, bool) = nonzero(a & !b);
    s_and_not1_b64(a: u64, b: u64) -> (u64, bool) = nonzero(a & !b);
    s_or_not1_b32(a: u32, b: u32) -> (u32, bool) = nonzero(a | !b);
    s_or_not1_b64(a: u64, b: u64) -> (u64, bool) = nonzero(a | !b);

    s_lshl_b32(a: u32, b: u32) -> (u32, bool) = nonzero(a.wrapping_shl(b));
    s_lshl_b64(a: u64, b: u32) -> (u64, bool) = nonzero(a.wrapping_shl(b));
    s_lshr_b32(a: u32, b: u32) -> (u32, bool) = nonzero(a.wrapping_shr(b));
    s_lshr_b64(a: u64, b: u32) -> (u64, bool) = nonzero(a.wrapping_shr(b));
    s_ashr_i32(a: i32, b: u32) -> (i32, bool) = nonzero(a.wrapping_shr(b));
    s_ashr_i64(a: i64, b: u32) -> (i64, bool) = nonzero(a.wrapping_shr(b));
    s_bfe_u32(a: u32, b: u32) -> (u32, bool) = nonzero(field(u64::from(a >> (b & 31)), b) as u32);
    s_bfe_u64(a: u64, b: u32) -> (u64, bool) = nonzero(field(a >> (b & 63), b));
    s_bfe_i32(a: i32, b: u32) -> (i32, bool) = nonzero(signed_field(i64::from(a >> (b & 31)), b) as i32);
    s_bfe_i64(a: i64, b: u32) -> (i64, bool) = nonzero(signed_field(a >> (b & 63), b));
    s_bfm_b32(a: u32, b: u32) -> u32 = ((1 << (a & 31)) - 1) << (b & 31);
    s_bfm_b64(a: u32, b: u32) -> u64 = ((1 << (a & 63)) - 1) << (b & 63);
    s_brev_b32(a: u32) -> u32 = a.reverse_bits();
    s_brev_b64(a: u64) -> u64 = a.reverse_bits();
    s_bitset0_b32(old: u32, a: u32) -> u32 = old & !(1 << (a & 31));
    s_bitset1_b32(old: u32, a: u32) -> u32 = old | 1 << (a & 31);
    s_bitset0_b64(old: u64, a: u32) -> u64 = old & !(1 << (a & 63));
    s_bitset1_b64(old: u64, a: u32) -> u64 = old | 1 << (a & 63);
    s_bcnt0_i32_b32(a: u32) -> (u32, bool) = nonzero(a.count_zeros());
    s_bcnt0_i32_b64(a: u64) -> (u32, bool) = nonzero(a.count_zeros());
    s_bcnt1_i32_b32(a: u32) -> (u32, bool) = nonzero(a.count_ones());
    s_bcnt1_i32_b64(a: u64) -> (u32, bool) = nonzero(a.count_ones());
    s_ctz_i32_b32(a: u32) -> u32 = if a == 0 { u32::MAX } else { a.trailing_zeros() };
    s_ctz_i32_b64(a: u64) -> u32 = if a == 0 { u32::MAX } else { a.trailing_zeros() };
    s_clz_i32_u32(a: u32) -> u32 = if a == 0 { u32::MAX } else { a.leading_zeros() };
    s_clz_i32_u64(a: u64) -> u32 = if a == 0 { u32::MAX } else { a.leading_zeros() };
    s_cls_i32(a: i32) -> u32 = if a == 0 || a == -1 { u32::MAX } else { (a ^ a >> 31).leading_zeros() };

    s_cmp_eq_i32(a: i32, b: i32) -> bool = a == b;
    s_cmp_lg_i32(a: i32, b: i32) -> bool = a != b;
    s_cmp_lt_i32(a: i32, b: i32) -> bool = a < b;
    s_cmp_le_i32(a: i32, b: i32) -> bool = a <= b;
    s_cmp_gt_i32(a: i32, b: i32) -> bool = a > b;
    s_cmp_ge_i32(a: i32, b: i32) -> bool = a >= b;
    s_cmp_eq_u32(a: u32, b: u32) -> bool = a == b;
    s_cmp_lg_u32(a: u32, b: u32) -> bool = a != b;
    s_cmp_lt_u32(a: u32, b: u32) -> bool = a < b;
    s_cmp_le_u32(a: u32, b: u32) -> bool = a <= b;
    s_cmp_gt_u32(a: u32, b: u32) -> bool = a > b;
    s_cmp_ge_u32(a: u32, b: u32) -> bool = a >= b;
    s_cmp_eq_u64(a: u64, b: u64) -> bool = a == b;
    s_cmp_lg_u64(a: u64, b: u64) -> bool = a != b;
    s_bitcmp0_b32(a: u32, b: u32) -> bool = a.wrapping_shr(b) & 1 == 0;
    s_bitcmp1_b32(a: u32, b: u32) -> bool = a.wrapping_shr(b) & 1 == 1;
    s_bitcmp0_b64(a: u64, b: u32) -> bool = a.wrapping_shr(b) & 1 == 0;
    s_bitcmp1_b64(a: u64, b: u32) -> bool = a.wrapping_shr(b) & 1 == 1;
}

const ALIASES: &[(&str, &str)] = &[
    // gfx9 and gfx10
    ("s_andn2_b32", "s_and_not1_b32"),
    ("s_andn2_b64", "s_and_not1_b64"),
    ("s_orn2_b32", "s_or_not1_b32"),
    ("s_orn2_b64", "s_or_not1_b64"),
    ("s_ff1_i32_b32", "s_ctz_i32_b32"),
    ("s_ff1_i32_b64", "s_ctz_i32_b64"),
    ("s_flbit_i32_b32", "s_clz_i32_u32"),
    ("s_flbit_i32_b64", "s_clz_i32_u64"),
    ("s_flbit_i32", "s_cls_i32"),
    // gfx12
    ("s_add_co_u32", "s_add_u32"),
    ("s_sub_co_u32", "s_sub_u32"),
    ("s_add_co_i32", "s_add_i32"),
    ("s_sub_co_i32", "s_sub_i32"),
    ("s_addk_co_i32", "s_addk_i32"),
    ("s_add_co_ci_u32", "s_addc_u32"),
    ("s_sub_co_ci_u32", "s_subb_u32"),
];

fn nonzero<T: Default + PartialEq + Copy>(value: T) -> (T, bool) {
    (value, value != T::default())
}

fn shift_and_add(a: u32, shift: u32, b: u32) -> (u32, bool) {
    let sum = (u64::from(a) << shift) + u64::from(b);
    (sum as u32, sum >> 32 != 0)
}

/// The low bits of `value`. Bits 16 to 22 of `control` say how many.
fn field(value: u64, control: u32) -> u64 {
    let unused = 64 - (control >> 16 & 127).min(64);
    value.unbounded_shl(unused).unbounded_shr(unused)
}

fn signed_field(value: i64, control: u32) -> i64 {
    let unused = 64 - (control >> 16 & 127).min(64);
    value.unbounded_shl(unused).unbounded_shr(unused)
}

type Run = fn([u64; 3]) -> (u64, Option<bool>);

struct Operation {
    name: &'static str,
    sources: &'static [Type],
    /// How many registers the result fills.
    registers: u8,
    /// Returns the result, and SCC if the operation sets it.
    run: Run,
}

trait Source {
    const TYPE: Type;
    fn from_bits(bits: u64) -> Self;
}

trait Output {
    const REGISTERS: u8;
    fn split(self) -> (u64, Option<bool>);
}

macro_rules! integers {
    ($($integer:ty: $kind:ident in $registers:literal),*) => {$(
        impl Source for $integer {
            const TYPE: Type = Type::$kind;
            fn from_bits(bits: u64) -> Self {
                bits as Self
            }
        }

        impl Output for $integer {
            const REGISTERS: u8 = $registers;
            fn split(self) -> (u64, Option<bool>) {
                (self as u64, None)
            }
        }
    )*};
}

integers!(i16: Int32 in 1, u32: Int32 in 1, i32: Int32 in 1, u64: Uint64 in 2, i64: Int64 in 2);

impl Source for bool {
    const TYPE: Type = Type::Bool;
    fn from_bits(bits: u64) -> Self {
        bits != 0
    }
}

impl Output for bool {
    const REGISTERS: u8 = 0;
    fn split(self) -> (u64, Option<bool>) {
        (0, Some(self))
    }
}

impl<T: Output> Output for (T, bool) {
    const REGISTERS: u8 = T::REGISTERS;
    fn split(self) -> (u64, Option<bool>) {
        (self.0.split().0, Some(self.1))
    }
}

pub struct Scalar {
    run: Run,
    sources: [Uniform; 3],
    destination: u8,
    registers: u8,
    /// For `s_*_saveexec_*`, whose result goes to EXEC: the register that gets the old EXEC.
    saves_exec_in: Option<u8>,
}

impl Scalar {
    /// Returns `None` if the table does not have the instruction.
    pub fn decode(text: &Text) -> Decoded<Option<Self>> {
        let mut name = text.mnemonic.to_owned();
        let mut operands = text.operands.clone();
        let mut saves_exec_in = None;
        if name.contains("_saveexec_") {
            let [saved, source] = text.exactly()?;
            let exec = Operand::at(Place::Sgpr(EXEC));
            name = name.replace("_saveexec_", "_");
            operands = vec![exec, source, exec];
            saves_exec_in = Some(saved.sgpr()?);
        } else if name.starts_with("s_cmpk_") {
            let [register, short] = text.exactly()?;
            let short = short.constant()?;
            let value =
                if name.ends_with("_i32") { i64::from(short as i16) } else { short & 0xffff };
            name = name.replace("s_cmpk_", "s_cmp_");
            operands = vec![register, Operand::at(Place::Integer(value))];
        }
        let name = text::resolve(&name, ALIASES);
        let Some(operation) = TABLE.iter().find(|operation| operation.name == name) else {
            return Ok(None);
        };

        let written = operation.sources.iter().filter(|kind| **kind != Type::Bool).count();
        let mut destination = 0;
        if operation.registers > 0 {
            destination = operands.first().ok_or_else(|| text.wrong_count())?.sgpr()?;
            if operands.len() > written {
                operands.remove(0);
            }
        }
        if operands.len() != written {
            return Err(text.wrong_count());
        }
        let mut sources = [Uniform::Scc; 3];
        for (index, operand) in operands.iter().enumerate() {
            sources[index] = operand.uniform(operation.sources[index])?;
        }
        let &Operation { run, registers, .. } = operation;
        Ok(Some(Self { run, sources, destination, registers, saves_exec_in }))
    }

    #[inline(always)]
    pub fn execute(&self, wave: &mut Wave) {
        let [a, b, c] = self.sources;
        let (value, scc) = (self.run)([wave.uniform(a), wave.uniform(b), wave.uniform(c)]);
        if let Some(register) = self.saves_exec_in {
            self.write(wave, register, wave.pair(EXEC));
        }
        self.write(wave, self.destination, value);
        wave.scc = scc.unwrap_or(wave.scc);
    }

    #[inline(always)]
    fn write(&self, wave: &mut Wave, register: u8, value: u64) {
        match self.registers {
            0 => {}
            1 => wave.set_sgpr(register, value as u32),
            _ => wave.set_pair(register, value),
        }
    }
}
