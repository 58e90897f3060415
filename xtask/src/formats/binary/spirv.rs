//! Finds the SPIR-V modules that a file embeds, and checks that each is complete.

use std::collections::BTreeSet;

use memchr::memmem;

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;

const OP_MEMORY_MODEL: u16 = 14;
const OP_ENTRY_POINT: u16 = 15;
const OP_FUNCTION: u16 = 54;
const OP_FUNCTION_END: u16 = 56;
const OP_FUNCTION_CALL: u16 = 57;
/// The first word of an OpFunction, which always has five.
const FUNCTION_START: u32 = 5 << 16 | OP_FUNCTION as u32;

pub struct Module<'a> {
    /// Where it starts in the file.
    pub offset: usize,
    /// The module's version is SPIR-V 1.`minor`.
    pub minor: u8,
    /// Its bytes, or what is wrong with it.
    pub code: Result<&'a [u8], &'static str>,
}

/// Finds the SPIR-V modules in a file. A module does not state its length, so each is parsed to its
/// end.
pub fn find_modules(file: &[u8]) -> Vec<Module<'_>> {
    let magic = MAGIC.to_le_bytes();
    let at = |offset: usize| match file[offset + magic.len()..] {
        // The version, the generator, the bound of the IDs, and a word that is always zero.
        [0, minor, 1, 0, _, _, _, _, _, _, _, _, 0, 0, 0, 0, ..] => {
            Some(Module { offset, minor, code: read(&file[offset..]) })
        }
        _ => None,
    };
    memmem::find_iter(file, &magic).filter_map(at).collect()
}

/// Parses the module at the start of `bytes`, and returns its bytes. It ends with its last
/// function.
fn read(bytes: &[u8]) -> Result<&[u8], &'static str> {
    const CUT_OFF: &str = "is cut off, or has an instruction of the wrong length";
    let word =
        |index: usize| bytes.get(4 * index..)?.first_chunk().copied().map(u32::from_le_bytes);
    let mut defined = BTreeSet::new();
    let mut called = BTreeSet::new();
    let mut entry_points = BTreeSet::new();
    let mut next = HEADER_WORDS;
    let mut has_memory_model = false;
    let mut is_in_function = false;
    loop {
        let first =
            word(next).filter(|first| *first != MAGIC && first >> 16 != 0).ok_or(CUT_OFF)?;
        let start = next;
        let opcode = first as u16;
        next += (first >> 16) as usize;
        let operand = |index| word(start + index).ok_or(CUT_OFF);
        match opcode {
            OP_MEMORY_MODEL => has_memory_model = true,
            OP_ENTRY_POINT => {
                entry_points.insert(operand(2)?);
            }
            OP_FUNCTION_CALL => {
                called.insert(operand(3)?);
            }
            OP_FUNCTION if !is_in_function => is_in_function = defined.insert(operand(2)?),
            OP_FUNCTION_END if is_in_function && word(next) != Some(FUNCTION_START) => break,
            OP_FUNCTION_END if is_in_function => is_in_function = false,
            OP_FUNCTION | OP_FUNCTION_END => {
                return Err("has a function that does not start or end");
            }
            _ => {}
        }
    }
    if !has_memory_model || entry_points.is_empty() {
        Err("has no memory model or no entry point")
    } else if !entry_points.is_subset(&defined) || !called.is_subset(&defined) {
        Err("names a function that it does not have")
    } else {
        bytes.get(..4 * next).ok_or(CUT_OFF)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::TestRunner;

    /// An empty compute shader, whose entry point is the ID `main`.
    fn shader(main: u32) -> Vec<u8> {
        let words: [&[u32]; 10] = [
            &[MAGIC, 0x0001_0300, 0, 5, 0],
            &[0x2_0011, 1],
            &[0x3_000e, 0, 1],
            &[0x4_000f, 5, main, u32::from(b'm')],
            &[0x2_0013, 1],
            &[0x3_0021, 2, 1],
            &[FUNCTION_START, 1, 3, 0, 2],
            &[0x2_00f8, 4],
            &[0x1_00fd],
            &[0x1_0038],
        ];
        words.concat().into_iter().flat_map(u32::to_le_bytes).collect()
    }

    #[test]
    fn modules_are_found_at_any_offset_and_the_bare_magic_number_is_none() {
        let valid = shader(3);
        let file = [b"x", &valid[..], &valid, &MAGIC.to_le_bytes(), &[7; 40]].concat();
        let found: Vec<_> = find_modules(&file)
            .into_iter()
            .map(|each| (each.offset, each.minor, each.code))
            .collect();
        assert_eq!(found, [(1, 3, Ok(&valid[..])), (1 + valid.len(), 3, Ok(&valid[..]))]);
    }

    #[test]
    fn a_module_that_is_cut_anywhere_or_lacks_its_function_is_damaged() {
        let valid = shader(3);
        for length in 4 * HEADER_WORDS..valid.len() - 1 {
            for next in [&[][..], &[0; 64], &valid] {
                let file = [&valid[..length / 4 * 4], next].concat();
                let code = find_modules(&file)[0].code;
                assert!(code.is_err() || code != Ok(&valid[..]), "{length}");
            }
            assert!(find_modules(&valid[..length])[0].code.is_err(), "{length}");
        }
        assert_eq!(find_modules(&shader(4))[0].code, Err("names a function that it does not have"));
    }

    #[test]
    fn damage_never_panics() {
        let changes = prop::collection::vec((0..shader(3).len(), any::<u8>()), 1..6);
        let damaged = |changes: Vec<(usize, u8)>| {
            let mut file = shader(3);
            for (offset, byte) in changes {
                file[offset] = byte;
            }
            prop_assert!(find_modules(&file).len() <= 1);
            Ok(())
        };
        TestRunner::deterministic().run(&changes, damaged).unwrap();
    }
}
