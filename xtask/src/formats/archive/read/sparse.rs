//! Files with holes, as bsdtar and `tar --sparse --format=pax` store them: version 1.0 of the
//! format in GNU tar's manual. The content starts with a map, in decimal lines, of the runs of
//! data.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;

use super::BLOCK;

const MAX_RUNS: u64 = 1 << 20;

/// Reads as the file with its holes filled in.
pub struct Sparse<R> {
    stored: R,
    runs: VecDeque<Range<u64>>,
    position: u64,
    size: u64,
}

impl<R: Read> Sparse<R> {
    pub fn new(mut stored: R, size: u64) -> io::Result<Self> {
        let damaged = || io::Error::other("the map of a sparse file is damaged");
        let mut map_bytes = 0_u64;
        let mut number = || {
            let mut value = 0_u64;
            loop {
                let mut byte = [0];
                stored.read_exact(&mut byte)?;
                map_bytes += 1;
                value = match byte[0] {
                    b'\n' => return Ok(value),
                    digit @ b'0'..=b'9' => value
                        .checked_mul(10)
                        .and_then(|value| value.checked_add(u64::from(digit - b'0')))
                        .ok_or_else(damaged)?,
                    _ => return Err(damaged()),
                };
            }
        };
        let (count, mut runs) = (number()?, VecDeque::<Range<u64>>::new());
        if count > MAX_RUNS {
            return Err(super::unsupported(format!("a file has more than {MAX_RUNS} holes")));
        }
        for _ in 0..count {
            let start = number()?;
            let end = start.checked_add(number()?).filter(|end| *end <= size);
            let is_in_order = runs.back().is_none_or(|last| last.end <= start);
            runs.push_back(start..end.filter(|_| is_in_order).ok_or_else(damaged)?);
        }
        let padding = map_bytes.next_multiple_of(BLOCK) - map_bytes;
        io::copy(&mut stored.by_ref().take(padding), &mut io::sink())?;
        Ok(Self { stored, runs, position: 0, size })
    }
}

impl<R: Read> Read for Sparse<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.runs.front().is_some_and(|run| run.end <= self.position) {
            self.runs.pop_front();
        }
        let run = self.runs.front().cloned().unwrap_or(self.size..self.size);
        let is_data = run.contains(&self.position);
        let left = if is_data { run.end } else { run.start } - self.position;
        let count = left.min(buffer.len() as u64) as usize;
        if is_data {
            self.stored.read_exact(&mut buffer[..count])?;
        } else {
            buffer[..count].fill(0);
        }
        self.position += count as u64;
        Ok(count)
    }
}
