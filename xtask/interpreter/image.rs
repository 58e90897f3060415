//! Reads a code object as the runtime has loaded it: an ELF file with each segment at its address.
//! `object` cannot, because the section headers are gone and `build.rs` links no other crate.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::code::LONGEST_INSTRUCTION;
use crate::driver::Driver;
use crate::instruction::Instruction;
use crate::memory::{Cursor, Memory};

/// The kernels with which HIP copies and fills memory. They are not the program's work.
pub const RUNTIME_KERNELS: &str = "__amd_rocclr_";

const PAGE: u64 = 4096;
const MAGIC: [u8; 8] = *b"\x7fELF\x02\x01\x01\x40";

const PT_DYNAMIC: u32 = 2;
const PT_NOTE: u32 = 4;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const STT_FUNC: u8 = 2;

#[derive(Clone, Copy)]
pub struct Image<'a> {
    memory: Cursor<'a>,
    base: u64,
}

struct Symbol {
    /// The address of its name.
    name: u64,
    is_function: bool,
    address: u64,
    size: u64,
}

/// The name of the kernel with this descriptor. The HSA runtime's own kernels have none.
pub fn kernel_name(memory: &Memory, descriptor: u64) -> Option<String> {
    let mut pages = (memory.start_of(descriptor)? / PAGE..=descriptor / PAGE).rev();
    let image = pages.find_map(|page| Image::at(memory, page * PAGE))?;
    let symbol = image.symbols()?.find(|symbol| symbol.address == descriptor)?;
    image.text(symbol.name).strip_suffix(".kd").map(str::to_owned)
}

impl<'a> Image<'a> {
    pub fn at(memory: &'a Memory, base: u64) -> Option<Self> {
        let mut memory = memory.cursor();
        (memory.read(base)? == MAGIC).then_some(Self { memory, base })
    }

    fn number<const SIZE: usize>(mut self, address: u64) -> Option<u64> {
        let bytes = self.memory.read::<SIZE>(address)?;
        Some(bytes.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte)))
    }

    fn bytes(mut self, address: u64) -> impl Iterator<Item = u8> {
        (address..).map_while(move |at| self.memory.read(at).map(u8::from_le_bytes))
    }

    fn text(self, address: u64) -> String {
        self.bytes(address).take_while(|byte| *byte != 0).map(char::from).collect()
    }

    /// The address and size of the first segment of this type.
    fn segment(self, kind: u32) -> Option<(u64, u64)> {
        let table = self.base + self.number::<8>(self.base + 32)?;
        let mut headers = (0..self.number::<2>(self.base + 56)?).map(|index| table + 56 * index);
        let header = headers.find(|header| self.number::<4>(*header) == Some(kind.into()))?;
        Some((self.base + self.number::<8>(header + 16)?, self.number::<8>(header + 32)?))
    }

    fn table(self, tag: u64) -> Option<u64> {
        let (start, size) = self.segment(PT_DYNAMIC)?;
        let entry = (start..start + size)
            .step_by(16)
            .find(|entry| self.number::<8>(*entry) == Some(tag))?;
        Some(self.base + self.number::<8>(entry + 8)?)
    }

    fn symbols(self) -> Option<impl Iterator<Item = Symbol>> {
        let symbols = self.table(DT_SYMTAB)?;
        let names = self.table(DT_STRTAB)?;
        let count = self.number::<4>(self.table(DT_HASH)? + 4)?;
        Some((1..count).map_while(move |index| {
            let entry = symbols + 24 * index;
            Some(Symbol {
                name: names + self.number::<4>(entry)?,
                is_function: self.number::<1>(entry + 4)? as u8 & 15 == STT_FUNC,
                address: self.base + self.number::<8>(entry + 8)?,
                size: self.number::<8>(entry + 16)?,
            })
        }))
    }

    /// The ELF notes, which hold the kernels' metadata.
    pub fn notes(self) -> Vec<u8> {
        let (start, size) = self.segment(PT_NOTE).unwrap_or_default();
        self.bytes(start).take(size as usize).collect()
    }
}

/// Looks for instructions that the interpreter does not know, without running them.
#[derive(Default)]
pub struct Survey {
    /// The size of each instruction that was seen, by its first eight bytes or its only four. Most
    /// instructions occur many times, and disassembling is slow.
    sizes: HashMap<u64, u8>,
    /// The lines that were decoded, without their numbers.
    shapes: HashSet<String>,
    /// An example of each unknown mnemonic.
    pub unknown: BTreeMap<String, String>,
}

impl Survey {
    pub fn add(&mut self, image: Image, driver: &Driver) {
        let functions = image.symbols().into_iter().flatten().filter(|symbol| symbol.is_function);
        for function in functions {
            // Some of these are for images and other features that no engine uses.
            if image.text(function.name).starts_with(RUNTIME_KERNELS) {
                continue;
            }
            let code: Vec<u8> =
                image.bytes(function.address).take(function.size as usize).collect();
            let mut rest = &code[..];
            // Data may follow the instructions, so what cannot be disassembled ends the function.
            while let Some(size) = self.next(rest, driver) {
                rest = rest.get(size..).unwrap_or_default();
            }
        }
    }

    /// Checks the first instruction of `code`, and returns its size.
    fn next(&mut self, code: &[u8], driver: &Driver) -> Option<usize> {
        let short = u64::from(u32::from_le_bytes(*code.first_chunk()?));
        if self.sizes.get(&short) == Some(&4) {
            return Some(4);
        }
        let long = code.first_chunk().map_or(short, |bytes| u64::from_le_bytes(*bytes));
        if let Some(size) = self.sizes.get(&long) {
            return Some(usize::from(*size));
        }
        let (text, size) = driver.disassemble(&code[..code.len().min(LONGEST_INSTRUCTION)])?;
        self.sizes.insert(if size == 4 { short } else { long }, size as u8);
        self.check(text, driver);
        Some(size)
    }

    fn check(&mut self, text: String, driver: &Driver) {
        let (mnemonic, operands) = text.split_once(' ').unwrap_or((&text, ""));
        let letters = operands.chars().filter(|character| !character.is_ascii_digit());
        if self.shapes.insert(mnemonic.chars().chain(letters).collect())
            && let Instruction::Unknown(_) = Instruction::decode(&text, driver.isa)
        {
            self.unknown.entry(mnemonic.to_owned()).or_insert(text);
        }
    }
}
