//! Decodes x86-64 instructions.

use iced_x86::{
    CpuidFeature as Cpuid, Decoder, DecoderOptions, EncodingKind, FlowControl, Mnemonic, OpKind,
    Register,
};

use super::{Flow, Instruction, Style};
use crate::formats::types::CpuFeature;

fn decoder(bytes: &[u8], address: u64) -> Decoder<'_> {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE)
}

pub fn decode(bytes: &[u8], address: u64, mut visit: impl FnMut(Instruction) -> bool) {
    let mut decoder = decoder(bytes, address);
    let mut raw = iced_x86::Instruction::default();
    while decoder.can_decode() {
        decoder.decode_out(&mut raw);
        let target = || (raw.op0_kind() == OpKind::NearBranch64).then(|| raw.near_branch_target());
        let flow = match raw.flow_control() {
            FlowControl::Next => Flow::Next,
            FlowControl::Call | FlowControl::IndirectCall => Flow::Call(target()),
            FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => Flow::Jump(target()),
            FlowControl::ConditionalBranch | FlowControl::XbeginXabortXend => {
                Flow::Branch(target().unwrap_or(0))
            }
            FlowControl::Return => Flow::Return,
            _ => Flow::Stop,
        };
        let needs = raw.cpuid_features();
        let is_vector =
            || raw.op0_register().is_vector_register() || raw.op1_register().is_vector_register();
        let style = match raw.encoding() {
            EncodingKind::Legacy if matches!(needs, [Cpuid::SSE | Cpuid::SSE2]) && is_vector() => {
                Some(Style::Old)
            }
            EncodingKind::VEX | EncodingKind::EVEX if is_vector() => Some(Style::New),
            _ => None,
        };
        // Older CPUs run `tzcnt` as `bsf`, and compilers rely on that.
        let feature = if raw.mnemonic() == Mnemonic::Tzcnt {
            None
        } else {
            needs.iter().filter_map(level).max()
        };
        let tests_cpu = raw.mnemonic() == Mnemonic::Cpuid;
        if !visit(Instruction { address: raw.ip(), flow, feature, style, tests_cpu }) {
            return;
        }
    }
}

/// The level that a CPUID feature belongs to. Only features that compilers emit, by themselves or
/// through intrinsics, are listed. Hints that older CPUs ignore are not.
fn level(feature: &Cpuid) -> Option<CpuFeature> {
    use Cpuid::*;
    Some(match feature {
        SSE3 | SSSE3 | SSE4_1 | SSE4_2 | POPCNT => CpuFeature::V2,
        // No level has AES and PCLMUL, but CPUs with AVX2 have them.
        AVX | AVX2 | BMI1 | BMI2 | F16C | FMA | LZCNT | MOVBE | AES | PCLMULQDQ => CpuFeature::V3,
        AVX512F | AVX512BW | AVX512CD | AVX512DQ | AVX512VL => CpuFeature::V4,
        AVX512_VBMI | AVX512_VBMI2 | AVX512_VNNI | AVX512_BF16 | AVX512_FP16 | AVX512_IFMA
        | AVX512_BITALG | AVX512_VPOPCNTDQ | AVX_VNNI | AMX_TILE | AMX_INT8 | AMX_BF16 | GFNI
        | VAES | VPCLMULQDQ | SHA | SSE4A | FMA4 | XOP => CpuFeature::BeyondV4,
        _ => return None,
    })
}

pub fn name(bytes: &[u8]) -> String {
    format!("{:?}", decoder(bytes, 0).decode().mnemonic()).to_lowercase()
}

/// Finds the address of `main`, which `_start` passes as the first argument of its first call.
pub fn main_address(start: &[u8], address: u64) -> Option<u64> {
    let before_call = decoder(start, address)
        .into_iter()
        .take_while(|each| each.flow_control() == FlowControl::Next);
    let last = before_call
        .filter(|each| matches!(each.op0_register(), Register::RDI | Register::EDI))
        .last()?;
    match last.mnemonic() {
        Mnemonic::Lea if last.is_ip_rel_memory_operand() => Some(last.ip_rel_memory_address()),
        Mnemonic::Mov => last.try_immediate(1).ok(),
        _ => None,
    }
}
