//! The instructions that move values between lanes, or that depend on a lane's number.

use std::array;

use crate::Isa;
use crate::text::{self, Decoded, Operand, Place, Text, Type};
use crate::wave::{EXEC, LANES, TEMPORARY, Uniform, Wave, half_of};

/// A value for each lane of the widest wave.
type AllLanes<T> = [T; 2 * LANES];

fn read(wave: &Wave, register: usize) -> AllLanes<u32> {
    let mut values = [0; 2 * LANES];
    values[..LANES].copy_from_slice(wave.row(0, register));
    values[LANES..].copy_from_slice(wave.row(wave.halves - 1, register));
    values
}

fn write(wave: &mut Wave, register: usize, values: &AllLanes<u32>, active: u64) {
    for (half, row) in values.as_chunks().0.iter().enumerate().take(wave.halves) {
        wave.write(half, register, row, half_of(active, half));
    }
}

/// What a lane gets if the lane that it reads is inactive or does not exist.
#[derive(Clone, Copy)]
pub struct Missing {
    reads_inactive: bool,
    /// Otherwise the lane is not written.
    gives_zero: bool,
}

/// Gives each lane the value of the lane that `pick` names. Also returns the lanes to write.
#[inline(always)]
fn gather(
    wave: &Wave,
    register: usize,
    missing: Missing,
    pick: impl Fn(usize) -> Option<usize>,
) -> (AllLanes<u32>, u64) {
    let values = read(wave, register);
    let mut active = wave.mask(EXEC);
    let readable = if missing.reads_inactive { u64::MAX } else { active };
    let mut gathered = [0; 2 * LANES];
    for (lane, value) in gathered.iter_mut().enumerate().take(wave.lanes()) {
        match pick(lane) {
            Some(from) if readable >> (from % 64) & 1 == 1 => *value = values[from % 64],
            _ if missing.gives_zero => {}
            _ => active &= !(1 << lane),
        }
    }
    (gathered, active)
}

/// The lane that a lane reads under a DPP control with a number, such as `row_shl:2`.
type Control = fn(lane: isize, number: isize) -> Option<isize>;

const DPP_CONTROLS: &[(&str, Control)] = &[
    ("row_shl", |lane, n| (lane % 16 + n < 16).then_some(lane + n)),
    ("row_shr", |lane, n| (lane % 16 >= n).then_some(lane - n)),
    ("row_ror", |lane, n| Some(lane & !15 | (lane - n) & 15)),
    ("row_share", |lane, n| Some(lane & !15 | n)),
    ("row_newbcast", |lane, n| Some(lane & !15 | n)),
    ("row_xmask", |lane, n| Some(lane ^ n)),
    ("row_mirror", |lane, _| Some(lane ^ 15)),
    ("row_half_mirror", |lane, _| Some(lane ^ 7)),
    ("row_bcast", |lane, n| (lane > n).then_some((lane & !n) - 1)),
    ("wave_shl", |lane, _| (lane < 63).then_some(lane + 1)),
    ("wave_shr", |lane, _| (lane > 0).then_some(lane - 1)),
    ("wave_rol", |lane, _| Some((lane + 1) & 63)),
    ("wave_ror", |lane, _| Some((lane - 1) & 63)),
];

/// Permutes the first source of a vector instruction.
pub struct Dpp {
    register: usize,
    from: AllLanes<Option<u8>>,
    /// The lanes that `row_mask` and `bank_mask` allow.
    enabled: u64,
    missing: Missing,
}

impl Dpp {
    pub fn decode(register: usize, text: &mut Text) -> Decoded<Self> {
        let mut missing =
            Missing { reads_inactive: text.flag("fi"), gives_zero: text.flag("bound_ctrl") };
        let pattern = text.list("quad_perm")?.or(text.list("dpp8")?);
        let from = if let Some(pattern) = pattern {
            let size = pattern.len();
            missing.gives_zero |= size == 8;
            array::from_fn(|lane| Some((lane / size * size + pattern[lane % size]) as u8))
        } else {
            let mut controls = DPP_CONTROLS.iter();
            let found = controls.find_map(|(name, control)| Some((text.take(name)?, control)));
            let (number, control) = found.ok_or("this DPP control")?;
            let number = text::integer(number).unwrap_or(0) as isize;
            array::from_fn(|lane| control(lane as isize, number).map(|from| from as u8))
        };
        let rows = text.number("row_mask")?.unwrap_or(15);
        let banks = text.number("bank_mask")?.unwrap_or(15);
        let is_enabled = |lane: &usize| rows >> (lane / 16) & banks >> (lane % 16 / 4) & 1 == 1;
        let enabled = (0..2 * LANES).filter(is_enabled).map(|lane| 1u64 << lane).sum();
        Ok(Self { register, from, enabled, missing })
    }

    /// Puts the permuted source into [`TEMPORARY`], and returns the lanes that are to be written.
    #[inline(never)]
    pub fn permute(&self, wave: &mut Wave) -> u64 {
        let pick = |lane: usize| self.from[lane].map(usize::from);
        let (values, active) = gather(wave, self.register, self.missing, pick);
        write(wave, TEMPORARY, &values, u64::MAX);
        active & self.enabled
    }
}

pub enum CrossLane {
    /// Without a lane, the first active one.
    Read {
        destination: u8,
        source: Value,
        lane: Option<Uniform>,
    },
    Write {
        destination: usize,
        source: Uniform,
        lane: Uniform,
    },
    /// `v_mbcnt`: counts the bits of a mask that belong to lower lanes.
    CountBelow {
        destination: usize,
        mask: Value,
        first_lane: u32,
        addend: Value,
    },
    Gather {
        destination: usize,
        source: usize,
        pick: Pick,
        missing: Missing,
    },
    /// `ds_permute_b32`: each lane names the lane that receives its value.
    Scatter {
        destination: usize,
        source: usize,
        to: Addresses,
    },
}

pub enum Pick {
    Fixed(Box<AllLanes<u8>>),
    /// `v_permlane16`: four bits for each lane of a row. `other_row` is 16 to read the row beside it.
    Nibbles {
        low: Uniform,
        high: Uniform,
        other_row: usize,
    },
    Addressed(Addresses),
}

/// A register in which each lane has four times the number of another lane.
pub struct Addresses {
    register: usize,
    offset: u32,
    /// The bits of a lane's number that an address can change.
    reach: usize,
}

#[derive(Clone, Copy)]
pub enum Value {
    Vgpr(usize),
    Uniform(Uniform),
}

impl Value {
    fn decode(operand: Operand) -> Decoded<Self> {
        match operand.place {
            Place::Vgpr(_) => operand.vgpr().map(Self::Vgpr),
            _ => operand.uniform(Type::Int32).map(Self::Uniform),
        }
    }

    fn of(self, wave: &Wave, lane: usize) -> u32 {
        match self {
            Self::Vgpr(register) => wave.row(lane / LANES, register)[lane % LANES],
            Self::Uniform(uniform) => wave.uniform(uniform) as u32,
        }
    }
}

impl Addresses {
    fn decode(register: Operand, text: &mut Text, isa: Isa) -> Decoded<Self> {
        let offset = text.number("offset")?.unwrap_or(0) as u32;
        let reach = if matches!(isa.generation(), 10 | 11) { 31 } else { 63 };
        Ok(Self { register: register.vgpr()?, offset, reach })
    }

    #[inline(always)]
    fn lanes(&self, wave: &Wave) -> impl Fn(usize) -> usize + use<> {
        let addresses = read(wave, self.register);
        let reach = self.reach & (wave.lanes() - 1);
        let offset = self.offset;
        move |lane| (addresses[lane].wrapping_add(offset) / 4) as usize & reach | lane & !reach
    }
}

const ZERO_IF_INACTIVE: Missing = Missing { reads_inactive: false, gives_zero: true };

impl CrossLane {
    /// Returns `None` for an instruction of another kind.
    pub fn decode(text: &mut Text, isa: Isa) -> Decoded<Option<Self>> {
        let name = text.mnemonic.trim_end_matches("_e32").trim_end_matches("_e64");
        let uniform = |operand: Operand| operand.uniform(Type::Int32);
        let gather = |destination: Operand, source: Operand, pick, missing| {
            let destination = destination.vgpr()?;
            Ok(Some(Self::Gather { destination, source: source.vgpr()?, pick, missing }))
        };
        Ok(Some(match name {
            "v_readfirstlane_b32" => {
                let [destination, source] = text.exactly()?;
                let source = Value::decode(source)?;
                Self::Read { destination: destination.sgpr()?, source, lane: None }
            }
            "v_readlane_b32" => {
                let [destination, source, lane] = text.exactly()?;
                let source = Value::decode(source)?;
                Self::Read { destination: destination.sgpr()?, source, lane: Some(uniform(lane)?) }
            }
            "v_writelane_b32" => {
                let [destination, source, lane] = text.exactly()?;
                let destination = destination.vgpr()?;
                Self::Write { destination, source: uniform(source)?, lane: uniform(lane)? }
            }
            "v_mbcnt_lo_u32_b32" | "v_mbcnt_hi_u32_b32" => {
                let [destination, mask, addend] = text.exactly()?;
                Self::CountBelow {
                    destination: destination.vgpr()?,
                    mask: Value::decode(mask)?,
                    first_lane: if name.contains("_hi_") { 32 } else { 0 },
                    addend: Value::decode(addend)?,
                }
            }
            "v_permlane16_b32" | "v_permlanex16_b32" => {
                let [destination, source, low, high] = text.exactly()?;
                let [reads_inactive, gives_zero, _] = text.flags("op_sel", false)?;
                let other_row = if name.contains("x16") { 16 } else { 0 };
                let pick = Pick::Nibbles { low: uniform(low)?, high: uniform(high)?, other_row };
                return gather(destination, source, pick, Missing { reads_inactive, gives_zero });
            }
            "ds_bpermute_b32" => {
                let [destination, addresses, source] = text.exactly()?;
                let pick = Pick::Addressed(Addresses::decode(addresses, text, isa)?);
                return gather(destination, source, pick, ZERO_IF_INACTIVE);
            }
            "ds_permute_b32" => {
                let [destination, addresses, source] = text.exactly()?;
                let to = Addresses::decode(addresses, text, isa)?;
                Self::Scatter { destination: destination.vgpr()?, source: source.vgpr()?, to }
            }
            "ds_swizzle_b32" => {
                let [destination, source] = text.exactly()?;
                let pattern = text.take("offset").unwrap_or_default();
                let from = swizzle(pattern).ok_or_else(|| format!("offset:{pattern}"))?;
                return gather(destination, source, Pick::Fixed(Box::new(from)), ZERO_IF_INACTIVE);
            }
            _ => return Ok(None),
        }))
    }

    #[inline(never)]
    pub fn execute(&self, wave: &mut Wave) {
        let exec = wave.mask(EXEC);
        let last_lane = wave.lanes() - 1;
        match self {
            Self::Read { destination, source, lane } => {
                let lane = lane.map_or(exec.trailing_zeros().into(), |lane| wave.uniform(lane));
                wave.set_sgpr(*destination, source.of(wave, lane as usize & last_lane));
            }
            Self::Write { destination, source, lane } => {
                let lane = wave.uniform(*lane) as usize & last_lane;
                let value = wave.uniform(*source) as u32;
                wave.row_mut(lane / LANES, *destination)[lane % LANES] = value;
            }
            Self::CountBelow { destination, mask, first_lane, addend } => {
                let mut counts = [0; 2 * LANES];
                for (lane, count) in counts.iter_mut().enumerate().take(wave.lanes()) {
                    let below = (((1u64 << lane) - 1) >> first_lane) as u32;
                    let ones = (mask.of(wave, lane) & below).count_ones();
                    *count = ones.wrapping_add(addend.of(wave, lane));
                }
                write(wave, *destination, &counts, exec);
            }
            Self::Gather { destination, source, pick, missing } => {
                let (values, active) = match pick {
                    Pick::Fixed(from) => {
                        gather(wave, *source, *missing, |lane| Some(from[lane].into()))
                    }
                    Pick::Nibbles { low, high, other_row } => {
                        let nibbles = wave.uniform(*high) << 32 | wave.uniform(*low) & 0xffff_ffff;
                        let within = |lane: usize| (nibbles >> (lane % 16 * 4)) as usize & 15;
                        gather(wave, *source, *missing, |lane| {
                            Some((lane & !15 ^ other_row) | within(lane))
                        })
                    }
                    Pick::Addressed(addresses) => {
                        let from = addresses.lanes(wave);
                        gather(wave, *source, *missing, |lane| Some(from(lane)))
                    }
                };
                write(wave, *destination, &values, active);
            }
            Self::Scatter { destination, source, to } => {
                let to = to.lanes(wave);
                let mut received = [0; 2 * LANES];
                for (lane, value) in read(wave, *source).into_iter().enumerate() {
                    if exec >> lane & 1 == 1 {
                        received[to(lane)] = value;
                    }
                }
                write(wave, *destination, &received, exec);
            }
        }
    }
}

/// The lane that each lane reads under a pattern such as `swizzle(SWAP,16)`.
fn swizzle(pattern: &str) -> Option<AllLanes<u8>> {
    let (mode, arguments) = pattern.strip_prefix("swizzle(")?.strip_suffix(')')?.split_once(',')?;
    let numbers: Vec<usize> = arguments.split(',').filter_map(|word| word.parse().ok()).collect();
    let from = |lane: usize| match (mode, &numbers[..]) {
        ("SWAP", [size]) => Some(lane ^ size),
        ("REVERSE", [size]) => Some(lane ^ (size - 1)),
        ("BROADCAST", [size, chosen]) => Some(lane & !(size - 1) | chosen),
        ("QUAD_PERM", [_, _, _, _]) => Some(lane & !3 | numbers[lane % 4]),
        // A letter for each bit of the lane's number: 0, 1, preserve or invert.
        ("BITMASK_PERM", []) => {
            let mut from = lane;
            for (bit, letter) in arguments.trim_matches('"').chars().rev().enumerate() {
                match letter {
                    '0' => from &= !(1 << bit),
                    '1' => from |= 1 << bit,
                    'i' => from ^= 1 << bit,
                    'p' => {}
                    _ => return None,
                }
            }
            Some(from)
        }
        _ => None,
    };
    let mut lanes = [0; 2 * LANES];
    for (lane, entry) in lanes.iter_mut().enumerate() {
        *entry = from(lane)? as u8;
    }
    Some(lanes)
}
