//! Reads the text of memory instructions. Their mnemonics are made of words: a segment, an action
//! and a format, as in `global_load_d16_hi_u8`, which gfx9 calls `global_load_ubyte_d16_hi`.

use super::atomic::{self, Atomic};
use super::{Access, Action, Format, ScalarLoad, Segment};
use crate::Isa;
use crate::text::{self, Decoded, Operand, Place, Text, Type};
use crate::wave::Uniform;

/// The names of each format, its size in bytes, and whether it is signed.
const FORMATS: &[(&[&str], usize, bool)] = &[
    (&["u8", "b8", "ubyte", "byte"], 1, false),
    (&["i8", "sbyte"], 1, true),
    (&["u16", "b16", "ushort", "short"], 2, false),
    (&["i16", "sshort"], 2, true),
    (&["b32", "dword"], 4, false),
    (&["b64", "dwordx2"], 8, false),
    (&["b96", "dwordx3"], 12, false),
    (&["b128", "dwordx4"], 16, false),
    (&["b256", "dwordx8"], 32, false),
    (&["b512", "dwordx16"], 64, false),
];

/// Takes the modifiers that only control caches. For an atomic operation some of them also ask for
/// the old value, and the result says whether one did.
fn take_cache_policy(text: &mut Text) -> bool {
    for name in ["slc", "dlc", "sc1", "nt", "scope"] {
        text.take(name);
    }
    let hint = text.take("th").unwrap_or_default();
    text.flag("glc") | text.flag("sc0") | hint.contains("RETURN")
}

impl Format {
    fn of_size(bytes: usize) -> Self {
        Self { bytes, is_signed: false, half: None, preserves: true }
    }

    /// `words` is the part of a mnemonic after the action.
    fn decode(words: &str, isa: Isa) -> Decoded<Self> {
        // Memory with error correction always writes a whole register.
        let mut format = Self { preserves: !isa.is_cdna(), ..Self::of_size(0) };
        for word in words.split('_') {
            match FORMATS.iter().find(|(names, ..)| names.contains(&word)) {
                Some(&(_, bytes, is_signed)) => format = Self { bytes, is_signed, ..format },
                None if word == "d16" => format.half = Some(0),
                None if word == "hi" => format.half = Some(16),
                None => return text::unknown(),
            }
        }
        if format.bytes == 0 { text::unknown() } else { Ok(format) }
    }

    /// Returns the first register. Newer LLVMs repeat the half that the mnemonic names, as `v1.h`.
    fn data(self, operand: Operand) -> Decoded<usize> {
        if self.bytes > 16 {
            return text::unknown();
        }
        Operand { high: operand.high && self.half != Some(16), ..operand }.vgpr()
    }
}

fn address(operand: Operand) -> Decoded<Option<(usize, bool)>> {
    if operand.place == Place::Nothing {
        return Ok(None);
    }
    Ok(Some((operand.vgpr()?, operand.count == 2)))
}

impl Access {
    pub fn decode(text: &mut Text, isa: Isa) -> Decoded<Self> {
        let Some((segment, rest)) = text.mnemonic.split_once('_') else { return text::unknown() };
        let segment = match segment {
            "ds" => return Self::lds(rest, text, isa),
            "global" => Segment::Global,
            "flat" => Segment::Flat,
            "scratch" => Segment::Scratch,
            "buffer" => Segment::Buffer(0),
            _ => return text::unknown(),
        };
        let Some((action, rest)) = rest.split_once('_') else { return text::unknown() };
        let wants_old_value = take_cache_policy(text);
        let offset = text.number("offset")?.unwrap_or(0);

        // The operands are put in this order: the data, the address, and the base.
        let mut operands = text.operands.clone();
        let mut returns = None;
        if operands.len() < 2 {
            return Err(text.wrong_count());
        }
        let is_buffer = segment == Segment::Buffer(0);
        if action == "atomic" && wants_old_value {
            returns = Some(if is_buffer { operands[0] } else { operands.remove(0) }.vgpr()?);
        }
        if action != "load" && !is_buffer {
            operands.swap(0, 1);
        }
        let (segment, base) = match (segment, &operands[2..]) {
            (Segment::Flat, []) => (segment, Uniform::Constant(0)),
            (Segment::Global | Segment::Scratch, [base]) => (segment, base.uniform(Type::Uint64)?),
            (Segment::Buffer(_), [descriptor, base]) => {
                text.take("offen");
                (Segment::Buffer(descriptor.sgpr()?), base.uniform(Type::Int32)?)
            }
            _ => return Err(text.wrong_count()),
        };

        let (action, format) = match action {
            "load" => (Action::Load, Format::decode(rest, isa)?),
            "store" => (Action::Store, Format::decode(rest, isa)?),
            "atomic" => {
                let (bytes, update) = atomic::find(rest)?;
                let data = operands[0];
                let compared = data.vgpr()? + data.count.saturating_sub(bytes / 4);
                (Action::Atomic(Atomic { update, compared, returns }), Format::of_size(bytes))
            }
            _ => return text::unknown(),
        };
        let parts = vec![(format.data(operands[0])?, offset)];
        Ok(Self { segment, address: address(operands[1])?, base, format, action, parts })
    }

    fn lds(name: &str, text: &mut Text, isa: Isa) -> Decoded<Self> {
        let Some((verb, rest)) = name.split_once('_') else { return text::unknown() };
        let rest = match verb {
            "read2" | "write2" => format!("2addr_{rest}"),
            "read2st64" | "write2st64" => format!("2addr_stride64_{rest}"),
            "read" | "write" | "load" | "store" => rest.to_owned(),
            _ => return Self::lds_atomic(name, text),
        };
        let is_load = verb.starts_with("read") || verb == "load";
        let words = rest.trim_start_matches("2addr_").trim_start_matches("stride64_");
        let format = Format::decode(words, isa)?;
        let mut operands = text.operands.clone();
        if operands.len() < 2 {
            return Err(text.wrong_count());
        }
        let lanes = operands.remove(usize::from(is_load));
        let mut registers =
            operands.iter().map(|data| format.data(*data)).collect::<Decoded<Vec<_>>>()?;

        let offsets = if rest.starts_with("2addr_") {
            if is_load {
                registers.push(registers[0] + format.bytes / 4);
            }
            let stride = format.bytes as i64 * if rest.contains("stride64") { 64 } else { 1 };
            vec![
                stride * text.number("offset0")?.unwrap_or(0),
                stride * text.number("offset1")?.unwrap_or(0),
            ]
        } else {
            vec![text.number("offset")?.unwrap_or(0)]
        };
        if registers.len() != offsets.len() {
            return Err(text.wrong_count());
        }
        Ok(Self {
            segment: Segment::Lds,
            address: address(lanes)?,
            base: Uniform::Constant(0),
            format,
            action: if is_load { Action::Load } else { Action::Store },
            parts: registers.into_iter().zip(offsets).collect(),
        })
    }

    fn lds_atomic(name: &str, text: &mut Text) -> Decoded<Self> {
        let (bytes, update) = atomic::find(&name.replace("_rtn_", "_"))?;
        let mut registers =
            text.operands.iter().map(|each| each.vgpr()).collect::<Decoded<Vec<_>>>()?;
        let returns = if name.contains("_rtn_") && !registers.is_empty() {
            Some(registers.remove(0))
        } else {
            None
        };
        let (lanes, data, compared) = match registers[..] {
            [lanes, data] => (lanes, data, data),
            // gfx11 renamed the instruction when it swapped these two.
            [lanes, compared, data] if name.starts_with("cmpst_") => (lanes, data, compared),
            [lanes, data, compared] => (lanes, data, compared),
            _ => return Err(text.wrong_count()),
        };
        Ok(Self {
            segment: Segment::Lds,
            address: Some((lanes, false)),
            base: Uniform::Constant(0),
            format: Format::of_size(bytes),
            action: Action::Atomic(Atomic { update, compared, returns }),
            parts: vec![(data, text.number("offset")?.unwrap_or(0))],
        })
    }
}

impl ScalarLoad {
    pub fn decode(text: &mut Text, isa: Isa) -> Decoded<Self> {
        let format = Format::decode(text.mnemonic.trim_start_matches("s_load_"), isa)?;
        let [destination, base, offset] = text.exactly()?;
        take_cache_policy(text);
        let constant = text.number("offset")?.unwrap_or(0);
        let (offset, constant) = match offset.constant() {
            Ok(signed) => (Uniform::Constant(0), constant + signed),
            Err(_) => (offset.uniform(Type::Int32)?, constant),
        };
        Ok(Self { destination: destination.sgpr()?, base: base.sgpr()?, offset, constant, format })
    }
}
