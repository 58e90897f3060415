//! Sorts instructions into their kinds, and executes those that control a wave.

use crate::access::{Access, Reach, ScalarLoad};
use crate::lanes::CrossLane;
use crate::matrix::Matrix;
use crate::scalar::Scalar;
use crate::text::{self, Decoded, Text, Type};
use crate::vector::{self, Vector};
use crate::wave::{DISCARD, EXEC, M0, Row, Uniform, VCC, Wave};
use crate::{Isa, Stop};

/// The starts of the mnemonics that only affect timing and caches. gfx12's barrier is a signal and
/// then a wait, and the wait alone stands for both.
const WITHOUT_EFFECT: &[&str] = &[
    "s_nop",
    "v_nop",
    "s_wait",
    "s_delay_alu",
    "s_clause",
    "s_setprio",
    "s_barrier_signal ",
    "s_sendmsg ",
    "s_denorm_mode",
    "s_inst_prefetch",
    "s_set_inst_prefetch_distance",
    "s_prefetch_",
    "s_icache_inv",
    "s_dcache_inv",
    "s_dcache_wb",
    "s_gl1_inv",
    "buffer_gl0_inv",
    "buffer_gl1_inv",
    "buffer_inv",
    "buffer_wbinvl1",
    "buffer_wbl2",
    "global_inv",
    "global_wb",
];

pub enum Instruction {
    Nothing,
    Scalar(Scalar),
    Vector(Vector),
    CrossLane(CrossLane),
    Matrix(Matrix),
    Access(Access),
    ScalarLoad(ScalarLoad),
    Branch {
        is_taken: fn(&Wave) -> bool,
        bytes: i64,
    },
    /// Saves the address of the next instruction, and then jumps if there is a target.
    Call {
        saves_in: u8,
        target: Option<Uniform>,
    },
    /// `s_movrels` and `s_movreld`: M0 is added to one of the two registers.
    MoveIndexed {
        destination: u8,
        source: Uniform,
        words: u8,
        indexes_source: bool,
    },
    /// Sets M0 and [`Wave::indexed`], where they are given.
    SetIndexing {
        index: Option<Uniform>,
        operands: Option<u32>,
    },
    Pause(Pause),
    Trap,
    /// What about it is not known. It stops a kernel only if a wave reaches it.
    Unknown(String),
}

/// Why a wave lets the others run.
#[derive(Clone, Copy, PartialEq)]
pub enum Pause {
    Yield,
    Barrier,
    End,
}

/// Working memory, which carries nothing from one instruction to the next.
#[derive(Default)]
pub struct Buffers {
    vector: vector::Buffers,
    data: [Row; 4],
}

impl Instruction {
    pub fn decode(line: &str, isa: Isa) -> Self {
        let line = line.trim();
        if WITHOUT_EFFECT.iter().any(|start| line.starts_with(start)) {
            return Self::Nothing;
        }
        let decoded = match line.split_once(" :: ") {
            Some((first, second)) => vector::decode_dual([first, second], isa).map(Self::Vector),
            None => {
                let mut text = Text::parse(line);
                Self::of_text(&mut text, isa).and_then(|known| text.finish().map(|()| known))
            }
        };
        decoded.unwrap_or_else(Self::Unknown)
    }

    fn of_text(text: &mut Text, isa: Isa) -> Decoded<Self> {
        let name = text.mnemonic;
        if let Some(control) = Self::control(text)? {
            return Ok(control);
        }
        if let Some(cross_lane) = CrossLane::decode(text, isa)? {
            return Ok(Self::CrossLane(cross_lane));
        }
        if let Some(scalar) = Scalar::decode(text)? {
            return Ok(Self::Scalar(scalar));
        }
        if name.starts_with("s_load_") {
            ScalarLoad::decode(text, isa).map(Self::ScalarLoad)
        } else if name.starts_with("v_wmma_") || name.starts_with("v_mfma_") {
            Matrix::decode(text, isa).map(Self::Matrix)
        } else if name.starts_with("v_") || name.starts_with("s_") {
            vector::decode(text, isa).map(Self::Vector)
        } else {
            Access::decode(text, isa).map(Self::Access)
        }
    }

    fn control(text: &mut Text) -> Decoded<Option<Self>> {
        let branch = |is_taken| {
            let [words] = text.exactly()?;
            Ok(Some(Self::Branch { is_taken, bytes: 4 * i64::from(words.constant()? as i16) }))
        };
        let name = text.mnemonic;
        Ok(Some(match name {
            "s_branch" => return branch(|_| true),
            "s_cbranch_scc0" => return branch(|wave| !wave.scc),
            "s_cbranch_scc1" => return branch(|wave| wave.scc),
            "s_cbranch_vccz" => return branch(|wave| wave.mask(VCC) == 0),
            "s_cbranch_vccnz" => return branch(|wave| wave.mask(VCC) != 0),
            "s_cbranch_execz" => return branch(|wave| wave.mask(EXEC) == 0),
            "s_cbranch_execnz" => return branch(|wave| wave.mask(EXEC) != 0),
            "s_getpc_b64" => {
                let [saved] = text.exactly()?;
                Self::Call { saves_in: saved.sgpr()?, target: None }
            }
            "s_setpc_b64" => {
                let [target] = text.exactly()?;
                Self::Call { saves_in: DISCARD, target: Some(target.uniform(Type::Uint64)?) }
            }
            "s_swappc_b64" => {
                let [saved, target] = text.exactly()?;
                Self::Call { saves_in: saved.sgpr()?, target: Some(target.uniform(Type::Uint64)?) }
            }
            "s_movrels_b32" | "s_movrels_b64" | "s_movreld_b32" | "s_movreld_b64" => {
                let [destination, source] = text.exactly()?;
                let is_long = name.ends_with("64");
                Self::MoveIndexed {
                    destination: destination.sgpr()?,
                    source: source.uniform(if is_long { Type::Uint64 } else { Type::Int32 })?,
                    words: if is_long { 2 } else { 1 },
                    indexes_source: name.starts_with("s_movrels"),
                }
            }
            "s_set_gpr_idx_on" => {
                let [index] = text.exactly()?;
                let index = Some(index.uniform(Type::Int32)?);
                Self::SetIndexing { index, operands: Some(indexed_operands(text)) }
            }
            "s_set_gpr_idx_mode" => {
                Self::SetIndexing { index: None, operands: Some(indexed_operands(text)) }
            }
            "s_set_gpr_idx_off" => Self::SetIndexing { index: None, operands: Some(0) },
            "s_setreg_b32" | "s_setreg_imm32_b32" => hardware_register(text)?,
            "s_sleep" => Self::Pause(Pause::Yield),
            "s_barrier" | "s_barrier_wait" => Self::Pause(Pause::Barrier),
            "s_endpgm" => Self::Pause(Pause::End),
            // The last two only pad the code.
            "s_trap" | "s_sethalt" | "s_code_end" | "v_illegal" => Self::Trap,
            // On gfx11, compilers follow a trap with this, in case the trap is ignored.
            "s_sendmsg_rtn_b32" if text.take("sendmsg") == Some("MSG_RTN_GET_DOORBELL") => {
                Self::Trap
            }
            _ => return Ok(None),
        }))
    }

    /// The wave's program counter is already past this instruction.
    #[inline(always)]
    pub fn execute(
        &self,
        wave: &mut Wave,
        reach: &mut Reach,
        buffers: &mut Buffers,
    ) -> Result<Option<Pause>, Stop> {
        match self {
            Self::Nothing => {}
            Self::Scalar(scalar) => scalar.execute(wave),
            Self::Vector(vector) => vector.execute(wave, &mut buffers.vector),
            Self::CrossLane(cross_lane) => cross_lane.execute(wave),
            Self::Matrix(matrix) => matrix.execute(wave)?,
            Self::Access(access) => access.execute(wave, reach, &mut buffers.data)?,
            Self::ScalarLoad(load) => load.execute(wave, &mut reach.global)?,
            Self::Branch { is_taken, bytes } => {
                if is_taken(wave) {
                    wave.pc = wave.pc.wrapping_add_signed(*bytes);
                }
            }
            Self::Call { saves_in, target } => {
                let next = target.map_or(wave.pc, |target| wave.uniform(target));
                wave.set_pair(*saves_in, wave.pc);
                wave.pc = next;
            }
            &Self::MoveIndexed { mut destination, mut source, words, indexes_source } => {
                let index = wave.sgpr(M0) as u8;
                match &mut source {
                    Uniform::Sgpr(register) if indexes_source => {
                        *register = register.wrapping_add(index)
                    }
                    _ => destination = destination.wrapping_add(index),
                }
                let value = wave.uniform(source);
                for word in 0..words {
                    wave.set_sgpr(destination.wrapping_add(word), (value >> (32 * word)) as u32);
                }
            }
            Self::SetIndexing { index, operands } => {
                if let Some(index) = index {
                    wave.set_sgpr(M0, wave.uniform(*index) as u32 & 0xff);
                }
                wave.indexed = operands.unwrap_or(wave.indexed);
            }
            Self::Pause(pause) => return Ok(Some(*pause)),
            Self::Trap => return Err(Stop::Fault("it traps".to_owned())),
            Self::Unknown(what) => return Err(Stop::Gap(what.clone())),
        }
        Ok(None)
    }
}

/// Reads a list such as `gpr_idx(SRC0,DST)`.
fn indexed_operands(text: &mut Text) -> u32 {
    let names = text.take("gpr_idx").unwrap_or_default();
    let bits = ["SRC0", "SRC1", "SRC2", "DST"].into_iter().enumerate();
    bits.map(|(bit, name)| u32::from(names.contains(name)) << bit).sum()
}

/// Scratch needs no base address here, and denormals are never flushed. So a program may set
/// those two. Any other setting, such as a rounding mode, would change results.
fn hardware_register(text: &mut Text) -> Decoded<Instruction> {
    let register = text.take("hwreg").unwrap_or_default();
    let fields: Vec<&str> = register.split(", ").collect();
    let number = |word| text::integer(word).unwrap_or(-1);
    match fields[..] {
        [name] if name.contains("FLAT_SCR") => Ok(Instruction::Nothing),
        [name, first, width]
            if name.ends_with("_MODE")
                && number(first) >= 4
                && number(first) + number(width) <= 8 =>
        {
            Ok(Instruction::Nothing)
        }
        _ => Err(format!("hwreg({register})")),
    }
}
