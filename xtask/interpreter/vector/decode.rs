//! Turns the text of a vector instruction into lines of the table, with their operands.

use super::math::{EQUAL, GREATER, LESS, UNORDERED};
use super::table::{ACCUMULATING, ALIASES, TABLE};
use super::types::Operation;
use super::{
    Field, INDEXED_DESTINATION, MaskTarget, Modified, Origin, Source, Step, Target, Vector,
};
use crate::Isa;
use crate::lanes::Dpp;
use crate::text::{self, Decoded, Operand, Place, Text, Type};
use crate::wave::{EXEC, TEMPORARY, Uniform, VCC};

/// An instruction on its way to becoming a [`Step`].
#[derive(Clone)]
struct Draft {
    operation: &'static Operation,
    destination: Operand,
    sources: Vec<Operand>,
    mask: Option<MaskTarget>,
    clamp: bool,
    scale: f32,
}

/// Decodes a vector instruction, or a floating-point instruction of the scalar unit.
pub fn decode(text: &mut Text, isa: Isa) -> Decoded<Vector> {
    let (name, encoding) = match text.mnemonic.rsplit_once('_') {
        Some((name, encoding @ ("e32" | "e64" | "sdwa"))) => (name, encoding),
        Some((name, "dpp")) => (name.trim_end_matches("_e64"), "dpp"),
        _ => (text.mnemonic, ""),
    };
    let name = name.replace("_num_", "_").replace("v_dual_", "v_");
    if let Some(rest) = name.strip_prefix("s_").or(name.strip_prefix("v_s_")) {
        return scalar(&format!("v_{rest}"), text);
    }
    if let Some(operands) = indexed_operands(&name) {
        return Ok(Vector::Indexed(operands, Draft::new("v_mov_b32", text)?.step(true)?));
    }
    if name.starts_with("v_pk_") {
        return packed(&name, text);
    }
    if let Some(result) = name.strip_prefix("v_fma_mix") {
        return mixed("v_fma_f32", result, text);
    }
    if let Some(result) = name.strip_prefix("v_mad_mix") {
        return mixed("v_mad_f32", result, text);
    }
    if name == "v_swap_b32" {
        let [a, b] = text.exactly()?;
        return Ok(Vector::Two(copy(a, b)?, Box::new(copy(b, a)?)));
    }

    let mut draft = Draft::new(&signed_dot(name, text)?, text)?;
    if encoding == "sdwa" {
        return sub_word(&draft, text).map(Vector::One);
    }
    if draft.operation.name == "v_dot2_f32_f16" && encoding.is_empty() {
        return packed_dot(&draft, text).map(Vector::One);
    }
    draft.select_halves(text)?;
    // On gfx9, the 16-bit instructions that gfx8 had too clear the rest of their destination.
    let clears =
        isa.generation() == 9 && (!encoding.is_empty() || text.mnemonic.contains("legacy"));
    if encoding == "dpp" {
        let Place::Vgpr(register) = draft.sources[0].place else { return text::unknown() };
        draft.sources[0].place = Place::Vgpr(TEMPORARY);
        if draft.sources[0].count > 1 {
            return Err("DPP on 64 bits".to_owned());
        }
        return Ok(Vector::Permuted(Box::new(Dpp::decode(register, text)?), draft.step(!clears)?));
    }
    draft.step(!clears).map(Vector::One)
}

/// Decodes the two halves of a VOPD instruction.
pub fn decode_dual(halves: [&str; 2], isa: Isa) -> Decoded<Vector> {
    let [first, second] = halves.map(|line| {
        let mut text = Text::parse(line);
        let vector = decode(&mut text, isa)?;
        text.finish()?;
        match vector {
            Vector::One(step) if step.mask.is_none() => Ok(step),
            _ => text::unknown(),
        }
    });
    Ok(Vector::Two(first?, Box::new(second?)))
}

fn find(name: &str) -> Decoded<&'static Operation> {
    match TABLE.iter().find(|operation| operation.name == name) {
        Some(operation) => Ok(operation),
        None => text::unknown(),
    }
}

fn is_float(kind: Type) -> bool {
    matches!(kind, Type::Float16 | Type::Float32 | Type::Float64)
}

fn is_short(kind: Type) -> bool {
    matches!(kind, Type::Int16 | Type::Float16)
}

fn is_long(kind: Type) -> bool {
    matches!(kind, Type::Int64 | Type::Uint64 | Type::Float64)
}

/// The relations for which a comparison such as `nlt` is true.
fn relations(name: &str) -> Decoded<u32> {
    const ALL: u32 = LESS | EQUAL | GREATER | UNORDERED;
    Ok(match name {
        "f" => 0,
        "lt" => LESS,
        "eq" => EQUAL,
        "gt" => GREATER,
        "le" => LESS | EQUAL,
        "ge" => GREATER | EQUAL,
        "lg" | "ne" => LESS | GREATER,
        "o" => LESS | EQUAL | GREATER,
        "u" => UNORDERED,
        "t" | "tru" => ALL,
        "nlt" | "neq" | "ngt" | "nle" | "nge" | "nlg" => ALL ^ relations(&name[1..])?,
        _ => return text::unknown(),
    })
}

impl Draft {
    fn new(name: &str, text: &mut Text) -> Decoded<Self> {
        let mut sources = text.operands.clone();
        if sources.is_empty() {
            return text::unknown();
        }
        let mut name = text::resolve(name, ALIASES).to_owned();
        let mut mask = None;
        if let Some((prefix @ ("v_cmp" | "v_cmpx"), relation, kind)) = split_comparison(&name) {
            let sets_exec = prefix == "v_cmpx";
            // From gfx10 on, v_cmpx writes only EXEC, and does not name it.
            if sets_exec && sources.len() == 2 {
                sources.insert(0, Operand::at(Place::Sgpr(EXEC)));
            }
            let wanted = if relation == "class" { u32::MAX } else { relations(relation)? };
            mask = Some(MaskTarget { register: sources[0].sgpr()?, row: 0, wanted, sets_exec });
            name = format!("v_cmp_{}{kind}", if relation == "class" { "class_" } else { "" });
        }
        let destination = sources.remove(0);
        let accumulates = text::resolve(&name, ACCUMULATING);
        if accumulates != name {
            sources.push(destination);
        }
        let mut operation = find(accumulates)?;

        let mut clamp = text.flag("clamp");
        if clamp && !is_float(operation.result) {
            operation = find(&format!("{}_clamp", operation.name)).map_err(|_| "clamp here")?;
            clamp = false;
        }
        let mut scale = 1.0;
        if is_float(operation.result) {
            scale =
                text.number("mul")?.unwrap_or(1) as f32 / text.number("div")?.unwrap_or(1) as f32;
        }
        if operation.has_carry && !sources.is_empty() {
            let register = sources.remove(0).sgpr()?;
            mask = Some(MaskTarget { register, row: 2, wanted: 1, sets_exec: false });
        }
        if operation.sources.get(sources.len()) == Some(&Type::Bool) {
            sources.push(Operand::at(Place::Sgpr(VCC)));
        }
        if sources.len() != operation.sources.len() {
            return Err(text.wrong_count());
        }
        Ok(Self { operation, destination, sources, mask, clamp, scale })
    }

    /// Applies `op_sel`, which has a flag for each source, and then one for the destination.
    fn select_halves(&mut self, text: &mut Text) -> Decoded<()> {
        let Some(mut flags) = text.list("op_sel")? else { return Ok(()) };
        if is_short(self.operation.result) {
            self.destination.high |= flags.pop() == Some(1);
        }
        for (index, flag) in flags.into_iter().enumerate() {
            match self.operation.sources.get(index) {
                _ if flag == 0 => {}
                Some(kind) if is_short(*kind) => self.sources[index].high = true,
                _ => return Err("op_sel on an operand that is not 16 bits wide".to_owned()),
            }
        }
        // An accumulating instruction does not name its third source.
        if text.operands.len() == 3 && self.operation.name == "v_fma_f16" {
            self.sources[2].high = self.destination.high;
        }
        Ok(())
    }

    fn modified(&self, kind: Type, field: Field, preserves: bool) -> Decoded<Target> {
        let register = Operand { high: false, ..self.destination }.vgpr()?;
        let &Self { scale, clamp, .. } = self;
        Ok(Target::Modified(Modified { register, kind, scale, clamp, field, preserves }))
    }

    /// `preserves` says whether a 16-bit result leaves the other half of its register alone.
    fn target(&self, preserves: bool) -> Decoded<Target> {
        let kind = self.operation.result;
        let is_modified = self.clamp || self.scale != 1.0;
        match self.destination.place {
            _ if kind == Type::Bool => Ok(Target::None),
            Place::Sgpr(register) if !is_modified && !is_long(kind) => {
                Ok(Target::Sgpr(register, kind))
            }
            _ if is_short(kind) => {
                self.modified(kind, Field::half(self.destination.high), preserves)
            }
            _ if is_modified => self.modified(kind, Field::WHOLE, false),
            _ if is_long(kind) => self.destination.vgpr().map(Target::Pair),
            _ => self.destination.vgpr().map(Target::Word),
        }
    }

    fn step(&self, preserves: bool) -> Decoded<Step> {
        let unused = Source::new(Operand::at(Place::Nothing), Type::Int32)?;
        let mut sources = [unused; 4];
        for (index, operand) in self.sources.iter().enumerate() {
            sources[index] = Source::new(*operand, self.operation.sources[index])?;
        }
        Ok(Step {
            run: self.operation.run,
            sources,
            source_count: self.sources.len(),
            target: self.target(preserves)?,
            mask: self.mask,
        })
    }
}

/// Splits `v_cmp_lt_f32` into `v_cmp`, `lt` and `f32`.
fn split_comparison(name: &str) -> Option<(&str, &str, &str)> {
    let (rest, kind) = name.rsplit_once('_')?;
    let (prefix, relation) = rest.rsplit_once('_')?;
    Some((prefix, relation, kind))
}

impl Source {
    fn new(operand: Operand, kind: Type) -> Decoded<Self> {
        let field = if operand.high { Field::half(true) } else { Field::WHOLE };
        if operand.sign_extend || operand.high && !is_short(kind) {
            return Err("a modifier of an operand".to_owned());
        }
        Self::from_field(operand, kind, field)
    }

    fn from_field(operand: Operand, kind: Type, field: Field) -> Decoded<Self> {
        let origin = match operand.place {
            Place::Vgpr(register) => Origin::Vgpr(register),
            place => Origin::Uniform(place.uniform(kind)?),
        };
        let sign = match kind {
            Type::Int16 | Type::Float16 => 0x8000,
            Type::Float16Pair => 0x8000_8000,
            _ => 0x8000_0000,
        };
        let clear = if operand.absolute { sign } else { 0 };
        let flip = if operand.negate { sign } else { 0 };
        let needs_converting = match kind {
            Type::Float16 | Type::Float16Pair | Type::Bool => true,
            _ => is_long(kind) && matches!(origin, Origin::Uniform(_)),
        };
        let is_plain = !needs_converting && field == Field::WHOLE && clear | flip == 0;
        Ok(Self { origin, kind, fields: [field, Field::half(true)], clear, flip, is_plain })
    }
}

fn copy(destination: Operand, source: Operand) -> Decoded<Step> {
    let operation = find("v_mov_b32")?;
    Draft { operation, destination, sources: vec![source], mask: None, clamp: false, scale: 1.0 }
        .step(true)
}

fn indexed_operands(name: &str) -> Option<u32> {
    match name {
        "v_movrels_b32" => Some(1),
        "v_movreld_b32" => Some(INDEXED_DESTINATION),
        "v_movrelsd_b32" => Some(1 | INDEXED_DESTINATION),
        _ => None,
    }
}

fn scalar(name: &str, text: &mut Text) -> Decoded<Vector> {
    if !name.contains("_f16") && !name.contains("_f32") {
        return text::unknown();
    }
    if name.starts_with("v_cmp_") {
        text.operands.insert(0, Operand::at(Place::Nothing));
    }
    let mut step = Draft::new(name, text)?.step(false)?;
    if let Some(mask) = step.mask.take() {
        step.target = Target::Scc(mask.wanted);
    }
    Ok(Vector::Scalar(step))
}

/// In `v_dot4_i32_iu8`, `neg_lo` says which sources are signed.
fn signed_dot(name: String, text: &mut Text) -> Decoded<String> {
    if name != "v_dot4_i32_iu8" {
        return Ok(name);
    }
    let name = match text.flags("neg_lo", false)? {
        [true, true, false] => "v_dot4_i32_i8",
        [true, false, false] => "v_dot4_i32_i8_u8",
        [false, true, false] => "v_dot4_i32_u8_i8",
        [false, false, false] => "v_dot4_u32_u8",
        _ => return Err("a negated accumulator".to_owned()),
    };
    Ok(name.to_owned())
}

/// For the low and then the high result of a packed instruction: which sources give their high
/// half, and which are negated.
fn packed_modifiers(text: &mut Text) -> Decoded<[([bool; 3], [bool; 3]); 2]> {
    Ok([
        (text.flags("op_sel", false)?, text.flags("neg_lo", false)?),
        (text.flags("op_sel_hi", true)?, text.flags("neg_hi", false)?),
    ])
}

/// A packed instruction is the ordinary one, twice.
fn packed(name: &str, text: &mut Text) -> Decoded<Vector> {
    let [low, high] = packed_modifiers(text)?;
    if name == "v_pk_mov_b32" {
        let [destination, first, second] = text.exactly()?;
        let (selected, _) = low;
        let low = copy(destination, word_of(first, selected[0])?)?;
        let high = copy(word_of(destination, true)?, word_of(second, selected[1])?)?;
        return Ok(Vector::Two(low, Box::new(high)));
    }
    let whole = Draft::new(&name.replace("v_pk_", "v_"), text)?;
    let is_16_bit = is_short(whole.operation.result);
    let part = |operand: Operand, high: bool| {
        if is_16_bit { Ok(Operand { high, ..operand }) } else { word_of(operand, high) }
    };
    let step = |is_high: bool, (selected, negated): ([bool; 3], [bool; 3])| {
        let mut draft = whole.clone();
        draft.destination = part(draft.destination, is_high)?;
        for (index, source) in draft.sources.iter_mut().enumerate() {
            *source = Operand { negate: negated[index], ..part(*source, selected[index])? };
        }
        draft.step(true)
    };
    Ok(Vector::Two(step(false, low)?, Box::new(step(true, high)?)))
}

/// One word of a 64-bit operand. A constant fills only the low one.
fn word_of(operand: Operand, is_high: bool) -> Decoded<Operand> {
    let place = match operand.place {
        place if !is_high => place,
        Place::Vgpr(register) => Place::Vgpr(register + 1),
        Place::Sgpr(register) => Place::Sgpr(register + 1),
        place => match place.uniform(Type::Float32)? {
            Uniform::Constant(bits) => Place::Literal(bits >> 32),
            _ => return Err("SCC as a packed operand".to_owned()),
        },
    };
    Ok(Operand { place, ..operand })
}

fn packed_dot(draft: &Draft, text: &mut Text) -> Decoded<Step> {
    let [(low, negate_low), (high, negate_high)] = packed_modifiers(text)?;
    let mut draft = draft.clone();
    draft.sources[2].negate = negate_low[2];
    draft.sources[2].absolute = negate_high[2];
    let mut step = draft.step(true)?;
    for (index, source) in step.sources[..2].iter_mut().enumerate() {
        source.fields = [Field::half(low[index]), Field::half(high[index])];
        source.flip = u32::from(negate_low[index]) << 15 | u32::from(negate_high[index]) << 31;
    }
    Ok(step)
}

/// `v_fma_mix*` computes in single precision. `op_sel_hi` says which sources are halves.
fn mixed(name: &str, result: &str, text: &mut Text) -> Decoded<Vector> {
    let draft = Draft::new(name, text)?;
    let is_half = text.flags("op_sel_hi", false)?;
    let is_high = text.flags("op_sel", false)?;
    let mut step = draft.step(true)?;
    for (index, operand) in draft.sources.iter().enumerate() {
        if is_half[index] {
            step.sources[index] =
                Source::new(Operand { high: is_high[index], ..*operand }, Type::Float16)?;
        }
    }
    match result {
        "_f32" => {}
        "lo_f16" => step.target = draft.modified(Type::Float16, Field::half(false), true)?,
        "hi_f16" => step.target = draft.modified(Type::Float16, Field::half(true), true)?,
        _ => return text::unknown(),
    }
    Ok(Vector::One(step))
}

/// SDWA takes the first two sources from a part of their registers, and writes to a part of one.
fn sub_word(draft: &Draft, text: &mut Text) -> Decoded<Step> {
    let mut field = |name: &str| {
        let (shift, width) = match text.take(name) {
            None | Some("DWORD") => (0, 32),
            Some("WORD_0") => (0, 16),
            Some("WORD_1") => (16, 16),
            Some("BYTE_0") => (0, 8),
            Some("BYTE_1") => (8, 8),
            Some("BYTE_2") => (16, 8),
            Some("BYTE_3") => (24, 8),
            Some(other) => return Err(format!("{name}:{other}")),
        };
        Ok(Field { shift, width, is_signed: false })
    };
    let mut plain = draft.clone();
    for source in &mut plain.sources {
        source.sign_extend = false;
    }
    let mut step = plain.step(false)?;
    for (index, name) in ["src0_sel", "src1_sel"].into_iter().enumerate().take(draft.sources.len())
    {
        let operand = draft.sources[index];
        let field = Field { is_signed: operand.sign_extend, ..field(name)? };
        step.sources[index] = Source::from_field(operand, draft.operation.sources[index], field)?;
    }
    if draft.operation.result != Type::Bool {
        let field = field("dst_sel")?;
        let preserves = match text.take("dst_unused") {
            None | Some("UNUSED_PAD") => false,
            Some("UNUSED_PRESERVE") => true,
            Some(other) => return Err(format!("dst_unused:{other}")),
        };
        step.target = draft.modified(draft.operation.result, field, preserves)?;
    }
    Ok(step)
}
