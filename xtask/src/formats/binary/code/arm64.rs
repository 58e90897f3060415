//! Decodes AArch64 instructions.

use disarm64::InsnOpcode;
use disarm64::decoder::decode as opcode;
use disarm64_defn::{InsnClass as Class, InsnFeatureSet as Set};

use super::{Flow, Instruction, Style};
use crate::formats::types::CpuFeature;

pub fn decode(bytes: &[u8], start: u64, mut visit: impl FnMut(Instruction) -> bool) {
    for (index, word) in bytes.as_chunks().0.iter().enumerate() {
        let word = u32::from_le_bytes(*word);
        let address = start.wrapping_add(4 * index as u64);
        let mut found =
            Instruction { address, flow: Flow::Stop, feature: None, style: None, tests_cpu: false };
        if let Some(known) = opcode(word).map(|opcode| opcode.definition()) {
            // A branch's offset is a signed count of instructions, in the `width` bits from bit
            // `low`.
            let target = |low: u32, width: u32| {
                let count = ((word << (32 - low - width)) as i32) >> (32 - width);
                address.wrapping_add_signed(i64::from(count) * 4)
            };
            found.flow = match (known.class, known.mnemonic) {
                (Class::BRANCH_IMM, "bl") => Flow::Call(Some(target(0, 26))),
                (Class::BRANCH_IMM, _) => Flow::Jump(Some(target(0, 26))),
                (Class::CONDBRANCH | Class::COMPBRANCH, _) => Flow::Branch(target(5, 19)),
                (Class::TESTBRANCH, _) => Flow::Branch(target(5, 14)),
                (Class::BRANCH_REG, name) if name.starts_with("bl") => Flow::Call(None),
                (Class::BRANCH_REG, name) if name.starts_with("br") => Flow::Jump(None),
                (Class::BRANCH_REG, _) => Flow::Return,
                (Class::EXCEPTION, "brk" | "hlt" | "udf") => Flow::Stop,
                _ => Flow::Next,
            };
            // The decoder mistakes some instructions for their half-precision variants, which
            // differ only in a size field.
            let is_misread = match known.feature_set {
                Set::FP_F16 => (word >> 22) & 3 != 3,
                Set::SIMD_F16 => matches!(known.class, Class::ASIMDSHF | Class::ASISDSHF),
                _ => false,
            };
            // libgcc's unwinder has `cntd`, for the frames of code that uses SVE.
            if !is_misread && known.mnemonic != "cntd" {
                found.feature = feature(known.feature_set);
            }
            found.style = match (known.class, found.feature) {
                (_, Some(CpuFeature::Lse)) => Some(Style::New),
                (Class::LDSTEXCL, _) if known.mnemonic.contains('x') => Some(Style::Old),
                _ => None,
            };
            // `mrs` from one of the CPU ID registers, which the kernel emulates.
            found.tests_cpu = word & 0xffff_f000 == 0xd538_0000;
        }
        if !visit(found) {
            return;
        }
    }
}

/// Pointer authentication, memory tagging and similar features are ignored. Libraries include such
/// instructions, but do not run them on CPUs that lack them.
fn feature(set: Set) -> Option<CpuFeature> {
    Some(match set {
        Set::CRC => CpuFeature::Crc,
        Set::AES | Set::SHA2 => CpuFeature::Crypto,
        Set::LSE => CpuFeature::Lse,
        Set::RDMA => CpuFeature::Rdma,
        Set::RCPC | Set::RCPC2 => CpuFeature::Rcpc,
        Set::FP_F16 | Set::SIMD_F16 | Set::FP_16_V8_2A => CpuFeature::Fp16,
        Set::DOTPROD => CpuFeature::Dotprod,
        Set::I8MM | Set::I8MM_SVE => CpuFeature::I8mm,
        Set::BFLOAT16 | Set::BFLOAT16_SVE => CpuFeature::Bf16,
        Set::SVE => CpuFeature::Sve,
        Set::SVE2 => CpuFeature::Sve2,
        _ => return None,
    })
}

pub fn name(bytes: &[u8]) -> String {
    let known = bytes.first_chunk().and_then(|word| opcode(u32::from_le_bytes(*word)));
    known.map(|opcode| opcode.definition().mnemonic).unwrap_or_default().to_owned()
}
