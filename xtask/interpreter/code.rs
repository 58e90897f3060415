//! Decodes instructions when a wave first reaches them, and runs a wave through them.

use std::collections::HashMap;

use crate::Stop;
use crate::access::Reach;
use crate::driver::Driver;
use crate::instruction::{Buffers, Instruction, Pause};
use crate::memory::Cursor;
use crate::wave::Wave;

const PAGE: u64 = 4096;
const WORDS_PER_PAGE: usize = PAGE as usize / 4;
pub const LONGEST_INSTRUCTION: usize = 20;

/// A wave that spins on another gives way after this many instructions.
const LONGEST_TURN: u64 = 1 << 20;

/// The decoded instructions of one thread.
#[derive(Default)]
pub struct Code {
    pages: Vec<Page>,
    /// The index in `pages` for each page's address.
    indices: HashMap<u64, usize>,
    /// The address and index of the pages that the current dispatch has used. A kernel has few.
    in_use: Vec<(u64, usize)>,
}

struct Page {
    /// To notice that the runtime has put other code at this address.
    bytes: Box<[u8; PAGE as usize]>,
    lines: Box<[Option<Box<Line>>; WORDS_PER_PAGE]>,
}

struct Line {
    size: u64,
    instruction: Instruction,
    text: String,
}

impl Code {
    pub fn start_dispatch(&mut self) {
        self.in_use.clear();
    }

    /// Runs the wave until it pauses, and adds its instructions to `executed`.
    pub fn run(
        &mut self,
        driver: &Driver,
        wave: &mut Wave,
        reach: &mut Reach,
        buffers: &mut Buffers,
        executed: &mut u64,
    ) -> Result<Pause, Stop> {
        let mut count = 0;
        let pause = 'turn: loop {
            let start = wave.pc / PAGE * PAGE;
            let page = self.page(start, reach.global)?;
            while wave.pc.wrapping_sub(start) < PAGE {
                let line = match &mut page.lines[wave.pc as usize / 4 % WORDS_PER_PAGE] {
                    Some(line) => line,
                    empty => empty.insert(decode(driver, wave.pc, reach.global)?),
                };
                wave.pc += line.size;
                count += 1;
                match line.instruction.execute(wave, reach, buffers) {
                    Ok(None) if count < LONGEST_TURN => {}
                    Ok(pause) => break 'turn pause.unwrap_or(Pause::Yield),
                    Err(stop) => return Err(line.explain(stop)),
                }
            }
        };
        *executed += count;
        Ok(pause)
    }

    fn page(&mut self, start: u64, mut memory: Cursor) -> Result<&mut Page, Stop> {
        if let Some((_, index)) = self.in_use.iter().find(|(address, _)| *address == start) {
            return Ok(&mut self.pages[*index]);
        }
        let outside =
            || Stop::Fault(format!("it jumps outside the GPU's allocations, to {start:#x}"));
        let bytes = memory.read(start).ok_or_else(outside)?;
        let empty =
            || Page { bytes: Box::new(bytes), lines: Box::new([const { None }; WORDS_PER_PAGE]) };
        let index = *self.indices.entry(start).or_insert_with(|| {
            self.pages.push(empty());
            self.pages.len() - 1
        });
        if *self.pages[index].bytes != bytes {
            self.pages[index] = empty();
        }
        self.in_use.push((start, index));
        Ok(&mut self.pages[index])
    }
}

#[cold]
fn decode(driver: &Driver, address: u64, mut memory: Cursor) -> Result<Box<Line>, Stop> {
    let words =
        (0..LONGEST_INSTRUCTION as u64 / 4).map_while(|word| memory.read::<4>(address + 4 * word));
    let bytes: Vec<u8> = words.flatten().collect();
    let Some((text, size)) = driver.disassemble(&bytes) else {
        return Err(Stop::Gap(format!("comgr cannot disassemble the bytes {bytes:02x?}")));
    };
    Ok(Box::new(Line {
        size: size as u64,
        instruction: Instruction::decode(&text, driver.isa),
        text,
    }))
}

impl Line {
    #[cold]
    fn explain(&self, stop: Stop) -> Stop {
        let text = &self.text;
        match stop {
            Stop::Fault(what) => Stop::Fault(format!("{what}, in `{text}`")),
            Stop::Gap(what) => Stop::Gap(format!("the interpreter does not know {what}: `{text}`")),
        }
    }
}
