//! Parses an instruction as LLVM's disassembler prints it.
//!
//! That text is no stable interface. So each modifier must be taken by the code that implements it,
//! and [`Text::finish`] refuses an instruction that has one left over.

use crate::half;
use crate::wave::{self, Uniform};

/// The error says what is not known.
pub type Decoded<T> = Result<T, String>;

pub struct Text<'a> {
    pub mnemonic: &'a str,
    pub operands: Vec<Operand>,
    /// `clamp` has an empty value, `offset:4` has `4`, and `hwreg(A, 1)` has `A, 1`.
    modifiers: Vec<(&'a str, &'a str)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Vgpr(usize),
    Sgpr(u8),
    Scc,
    /// `null` or `off`.
    Nothing,
    /// Written in decimal.
    Integer(i64),
    /// Written in hexadecimal.
    Literal(u64),
    Float(f64),
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub place: Place,
    /// The number of registers.
    pub count: usize,
    pub negate: bool,
    pub absolute: bool,
    pub sign_extend: bool,
    /// The high 16 bits of the register, as in `v1.h`.
    pub high: bool,
}

/// How an operation interprets an operand.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Int16,
    Int32,
    Int64,
    Uint64,
    Float16,
    /// Two halves in one register.
    Float16Pair,
    Float32,
    Float64,
    /// One bit for each lane of a vector operation, or SCC for a scalar one.
    Bool,
}

impl<'a> Text<'a> {
    pub fn parse(line: &'a str) -> Self {
        let mut words = split(line).into_iter();
        let mnemonic = words.next().unwrap_or_default();
        let mut text = Self { mnemonic, operands: Vec::new(), modifiers: Vec::new() };
        for word in words {
            if let Some(operand) = Operand::parse(word) {
                text.operands.push(operand);
            } else if let Some(pair) = word.split_once(':') {
                text.modifiers.push(pair);
            } else if let Some((name, arguments)) = word.split_once('(') {
                text.modifiers.push((name, arguments.trim_end_matches(')')));
            } else {
                text.modifiers.push((word, ""));
            }
        }
        text
    }

    pub fn take(&mut self, name: &str) -> Option<&'a str> {
        let index = self.modifiers.iter().position(|(each, _)| *each == name)?;
        Some(self.modifiers.remove(index).1)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.take(name).is_some()
    }

    pub fn number(&mut self, name: &str) -> Decoded<Option<i64>> {
        let Some(value) = self.take(name) else { return Ok(None) };
        integer(value).map(Some).ok_or_else(|| format!("the modifier {name}:{value}"))
    }

    /// A modifier such as `op_sel:[0,1,0]`.
    pub fn list(&mut self, name: &str) -> Decoded<Option<Vec<usize>>> {
        let Some(value) = self.take(name) else { return Ok(None) };
        let items = value.trim_matches(['[', ']']).split(',').map(str::parse);
        let items: Result<Vec<usize>, _> = items.collect();
        items.map(Some).map_err(|_| format!("the modifier {name}:{value}"))
    }

    /// A list of zeros and ones, with one for each of three operands.
    pub fn flags(&mut self, name: &str, default: bool) -> Decoded<[bool; 3]> {
        let list = self.list(name)?.unwrap_or_default();
        Ok([0, 1, 2].map(|index| list.get(index).map_or(default, |flag| *flag == 1)))
    }

    pub fn exactly<const COUNT: usize>(&self) -> Decoded<[Operand; COUNT]> {
        self.operands[..].try_into().map_err(|_| self.wrong_count())
    }

    pub fn wrong_count(&self) -> String {
        format!("a form with {} operands", self.operands.len())
    }

    pub fn finish(&self) -> Decoded<()> {
        match self.modifiers.first() {
            Some((name, _)) => Err(format!("the operand or modifier {name}")),
            None => Ok(()),
        }
    }
}

/// Splits at spaces and commas that are not inside brackets.
fn split(line: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |character| {
        match character {
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            _ => {}
        }
        depth == 0 && matches!(character, ' ' | '\t' | ',')
    };
    line.split(is_separator).filter(|word| !word.is_empty()).collect()
}

pub fn integer(word: &str) -> Option<i64> {
    if let Some(positive) = word.strip_prefix('-') {
        return integer(positive).map(i64::wrapping_neg);
    }
    match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok().map(|value| value as i64),
        None => word.parse().ok(),
    }
}

impl Operand {
    pub fn at(place: Place) -> Self {
        Self { place, count: 1, negate: false, absolute: false, sign_extend: false, high: false }
    }

    fn parse(word: &str) -> Option<Self> {
        if let Some(value) = integer(word) {
            let is_literal = word.starts_with("0x");
            let place =
                if is_literal { Place::Literal(value as u64) } else { Place::Integer(value) };
            return Some(Self::at(place));
        }
        if word.contains('.')
            && let Ok(value) = word.parse()
        {
            return Some(Self::at(Place::Float(value)));
        }
        let within =
            |start: &str, end: &str| Self::parse(word.strip_prefix(start)?.strip_suffix(end)?);
        if word.starts_with('-') {
            return Some(Self { negate: true, ..within("-", "")? });
        }
        if word.starts_with('|') {
            return Some(Self { absolute: true, ..within("|", "|")? });
        }
        match word.split_once('(') {
            Some(("neg", _)) => return Some(Self { negate: true, ..within("neg(", ")")? }),
            Some(("sext", _)) => return Some(Self { sign_extend: true, ..within("sext(", ")")? }),
            Some(("lit", _)) => return within("lit(", ")"),
            Some(_) => return None,
            None => {}
        }
        match word.split_once('.') {
            Some((register, "l")) => Self::register(register),
            Some((register, "h")) => Some(Self { high: true, ..Self::register(register)? }),
            _ => Self::register(word),
        }
    }

    fn register(word: &str) -> Option<Self> {
        let place = match word {
            "null" | "off" => Place::Nothing,
            "scc" | "src_scc" => Place::Scc,
            "vcc" | "vcc_lo" => Place::Sgpr(wave::VCC),
            "vcc_hi" => Place::Sgpr(wave::VCC + 1),
            "exec" | "exec_lo" => Place::Sgpr(wave::EXEC),
            "exec_hi" => Place::Sgpr(wave::EXEC + 1),
            "m0" => Place::Sgpr(wave::M0),
            "flat_scratch" | "flat_scratch_lo" => Place::Sgpr(wave::FLAT_SCRATCH),
            "flat_scratch_hi" => Place::Sgpr(wave::FLAT_SCRATCH + 1),
            "src_shared_base" => Place::Integer(wave::LDS_APERTURE as i64),
            "src_private_base" => Place::Integer(wave::SCRATCH_APERTURE as i64),
            _ => return Self::numbered_register(word),
        };
        Some(Self::at(place))
    }

    /// Such as `v3` or `s[4:7]`.
    fn numbered_register(word: &str) -> Option<Self> {
        let (file, range) = word.split_at(word.find(|c: char| c == '[' || c.is_ascii_digit())?);
        let range = range.trim_matches(['[', ']']);
        let (first, last) = range.split_once(':').unwrap_or((range, range));
        let first: u8 = first.parse().ok()?;
        let last: u8 = last.parse().ok()?;
        let place = match file {
            "v" => Place::Vgpr(usize::from(first)),
            "a" => Place::Vgpr(wave::FIRST_AGPR + usize::from(first)),
            "s" => Place::Sgpr(first),
            "ttmp" => Place::Sgpr(wave::TTMP.checked_add(first)?),
            _ => return None,
        };
        Some(Self { count: usize::from(last.checked_sub(first)?) + 1, ..Self::at(place) })
    }

    /// For an instruction that implements no modifier of an operand.
    fn plain(self) -> Decoded<Place> {
        if self.negate || self.absolute || self.sign_extend || self.high {
            return Err("a modifier of an operand".to_owned());
        }
        Ok(self.place)
    }

    pub fn vgpr(self) -> Decoded<usize> {
        match self.plain()? {
            Place::Vgpr(register) => Ok(register),
            _ => Err("an operand that is not a vector register".to_owned()),
        }
    }

    pub fn sgpr(self) -> Decoded<u8> {
        match self.plain()? {
            Place::Sgpr(register) => Ok(register),
            Place::Nothing => Ok(wave::DISCARD),
            _ => Err("an operand that is not a scalar register".to_owned()),
        }
    }

    pub fn uniform(self, kind: Type) -> Decoded<Uniform> {
        self.plain()?.uniform(kind)
    }

    pub fn constant(self) -> Decoded<i64> {
        match self.plain()? {
            Place::Integer(value) => Ok(value),
            Place::Literal(value) => Ok(value as i64),
            _ => Err("an operand that is not an integer".to_owned()),
        }
    }
}

impl Place {
    /// The bits of a constant depend on the type that the operation wants.
    pub fn uniform(self, kind: Type) -> Decoded<Uniform> {
        let bits = match (self, kind) {
            (Self::Vgpr(_), _) => return Err("a vector register as a scalar operand".to_owned()),
            (Self::Sgpr(register), _) => return Ok(Uniform::Sgpr(register)),
            (Self::Scc, _) => return Ok(Uniform::Scc),
            (Self::Nothing, _) => 0,
            (Self::Integer(value), _) => value as u64,
            // An instruction has room for only 32 bits of a literal.
            (Self::Literal(bits), Type::Float64) if bits >> 32 == 0 => bits << 32,
            (Self::Literal(bits), Type::Int64) if bits >> 32 == 0 => bits as i32 as u64,
            (Self::Literal(bits), _) => bits,
            (Self::Float(value), Type::Int16 | Type::Float16 | Type::Float16Pair) => {
                u64::from(half::from_single(value as f32))
            }
            (Self::Float(value), Type::Int64 | Type::Uint64 | Type::Float64) => value.to_bits(),
            (Self::Float(value), _) => u64::from((value as f32).to_bits()),
        };
        Ok(Uniform::Constant(bits))
    }
}

/// The name under which the tables have an instruction that some generation calls `name`.
pub fn resolve<'a>(name: &'a str, aliases: &[(&str, &'a str)]) -> &'a str {
    aliases.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, known)| known)
}

pub fn unknown<T>() -> Decoded<T> {
    Err("the instruction".to_owned())
}
