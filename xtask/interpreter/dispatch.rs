//! Runs a dispatch: sets up each work-group's waves as the hardware does, and schedules them.
//!
//! The offsets are those of HSA's dispatch packet and of the kernel descriptor, which LLVM's "User
//! Guide for AMDGPU Backend" describes.

use std::sync::atomic::{AtomicU64, Ordering};
use std::{array, panic, thread};

use crate::Stop;
use crate::access::{ADD_LANE_NUMBER, Reach};
use crate::code::Code;
use crate::driver::Driver;
use crate::instruction::{Buffers, Pause};
use crate::memory::Memory;
use crate::wave::{EXEC, FIRST_AGPR, LANES, TTMP, UNWRITTEN, Wave};

const MAX_GROUP_SIZE: u64 = 1024;
const LDS_GRANULE: usize = 512;

/// What a thread keeps from one dispatch to the next.
#[derive(Default)]
pub struct Worker {
    code: Code,
    waves: Vec<Wave>,
    lds: Vec<u8>,
    buffers: Buffers,
}

pub struct Dispatch<'a> {
    driver: &'a Driver,
    memory: &'a Memory,
    /// The address of the kernel descriptor.
    pub kernel: u64,
    entry: u64,
    group_size: [u32; 3],
    /// In work-items.
    grid_size: [u32; 3],
    halves: usize,
    vgprs: usize,
    lds_size: usize,
    scratch_size: usize,
    user_sgprs: Vec<u32>,
    /// The descriptor's COMPUTE_PGM_RSRC2, which says which system registers the kernel wants.
    resources: u32,
    pub skews: bool,
}

fn number<const SIZE: usize>(bytes: &[u8; 64], offset: usize) -> u64 {
    bytes[offset..offset + SIZE].iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte))
}

impl<'a> Dispatch<'a> {
    /// `address` is that of the packet, and `queue` that of its `amd_queue_t`.
    pub fn read(
        driver: &'a Driver,
        memory: &'a Memory,
        address: u64,
        queue: u64,
    ) -> Result<Self, Stop> {
        let mut cursor = memory.cursor();
        let outside =
            |what: &str| Stop::Fault(format!("its {what} is outside the GPU's allocations"));
        let packet = cursor.read(address).ok_or_else(|| outside("packet"))?;
        let kernel = number::<8>(&packet, 32);
        let arguments = number::<8>(&packet, 40);
        let scratch_size = number::<4>(&packet, 24);
        let descriptor = cursor.read(kernel).ok_or_else(|| outside("descriptor"))?;
        let properties = number::<2>(&descriptor, 56);
        let mut entry = kernel.wrapping_add(number::<8>(&descriptor, 16));

        let pair = |value: u64| vec![value as u32, (value >> 32) as u32];
        let offered = [
            vec![0, 0, 0, ADD_LANE_NUMBER], // The buffer descriptor of scratch.
            pair(address),
            pair(queue),
            pair(arguments),
            pair(0), // The dispatch's ID.
            pair(0), // The base of flat scratch.
            vec![scratch_size as u32],
        ];
        let wanted = offered.into_iter().enumerate().filter(|(bit, _)| properties >> bit & 1 == 1);
        let mut user_sgprs: Vec<u32> = wanted.flat_map(|(_, words)| words).collect();
        let preload =
            if driver.isa.is_cdna_2_or_later() { number::<2>(&descriptor, 58) } else { 0 };
        for word in 0..preload & 0x7f {
            let at = arguments + 4 * (word + (preload >> 7));
            user_sgprs.push(cursor.word(at).ok_or_else(|| outside("argument"))?);
        }
        // The first 256 bytes load the arguments, for firmware that does not.
        if preload & 0x7f != 0 {
            entry += 256;
        }

        let group_size = [4, 6, 8].map(|offset| number::<2>(&packet, offset) as u32);
        let items: u64 = group_size.into_iter().map(u64::from).product();
        if items == 0 || items > MAX_GROUP_SIZE {
            return Err(Stop::Fault(format!("its work-groups have the size {group_size:?}")));
        }
        Ok(Self {
            driver,
            memory,
            kernel,
            entry,
            group_size,
            grid_size: [12, 16, 20].map(|offset| number::<4>(&packet, offset) as u32),
            halves: if properties >> 10 & 1 == 1 { 1 } else { 2 },
            // In units of 4 or 8, by ISA. Filling a few more does no harm.
            vgprs: (8 * (number::<1>(&descriptor, 48) as usize % 64 + 1)).min(FIRST_AGPR),
            lds_size: (number::<4>(&packet, 28) as usize).next_multiple_of(LDS_GRANULE),
            scratch_size: scratch_size as usize,
            user_sgprs,
            resources: number::<4>(&descriptor, 52) as u32,
            skews: false,
        })
    }

    /// Runs every work-group, on a thread for each worker. Returns how many instructions the waves
    /// executed.
    pub fn run(&self, workers: &mut [Worker]) -> Result<u64, Stop> {
        let counts: [u64; 3] =
            array::from_fn(|axis| self.grid_size[axis].div_ceil(self.group_size[axis]).into());
        let total = counts[0].saturating_mul(counts[1]).saturating_mul(counts[2]);
        let next = AtomicU64::new(0);
        let work = |worker: &mut Worker| {
            worker.code.start_dispatch();
            let mut executed = 0;
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                if index >= total {
                    return Ok(executed);
                }
                let id = [
                    index % counts[0],
                    index / counts[0] % counts[1],
                    index / counts[0] / counts[1],
                ];
                match self.run_group(id.map(|number| number as u32), worker) {
                    Ok(count) => executed += count,
                    Err(stop) => {
                        next.store(total, Ordering::Relaxed);
                        return Err(stop);
                    }
                }
            }
        };
        let (own, others) = workers.split_first_mut().expect("there is a worker");
        thread::scope(|scope| {
            let others = others.iter_mut().take(total.saturating_sub(1) as usize);
            let threads: Vec<_> = others.map(|worker| scope.spawn(|| work(worker))).collect();
            let mut executed = work(own)?;
            for thread in threads {
                executed += thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?;
            }
            Ok(executed)
        })
    }

    fn run_group(&self, id: [u32; 3], worker: &mut Worker) -> Result<u64, Stop> {
        let Worker { code, waves, lds, buffers } = worker;
        // The last group on each axis may be smaller.
        let size: [u32; 3] = array::from_fn(|axis| {
            self.group_size[axis].min(self.grid_size[axis] - id[axis] * self.group_size[axis])
        });
        let count = (size.iter().product::<u32>() as usize).div_ceil(self.halves * LANES);
        while waves.len() < count {
            waves.push(Wave::new());
        }
        for (number, wave) in waves.iter_mut().enumerate().take(count) {
            self.start_wave(wave, id, size, number as u32);
        }
        lds.clear();
        lds.resize(self.lds_size, UNWRITTEN as u8);

        let mut reach = Reach { global: self.memory.cursor(), lds, skews: self.skews };
        let mut states = [Pause::Yield; MAX_GROUP_SIZE as usize / LANES];
        let states = &mut states[..count];
        let mut executed = 0;
        while states.iter().any(|state| *state != Pause::End) {
            let is_barrier_open = !states.contains(&Pause::Yield);
            for (wave, state) in waves.iter_mut().zip(states.iter_mut()) {
                if *state == Pause::Yield || *state == Pause::Barrier && is_barrier_open {
                    *state = code.run(self.driver, wave, &mut reach, buffers, &mut executed)?;
                }
            }
        }
        Ok(executed)
    }

    fn start_wave(&self, wave: &mut Wave, id: [u32; 3], size: [u32; 3], number: u32) {
        let isa = self.driver.isa;
        wave.pc = self.entry;
        wave.halves = self.halves;
        wave.indexed = 0;
        wave.scratch.clear();
        wave.scratch.resize(self.scratch_size * self.halves * LANES, UNWRITTEN as u8);

        wave.sgprs.fill(UNWRITTEN);
        wave.sgprs[..self.user_sgprs.len()].copy_from_slice(&self.user_sgprs);
        if isa.generation() >= 12 {
            wave.set_sgpr(TTMP + 7, id[1] | id[2] << 16);
            wave.set_sgpr(TTMP + 8, number << 25);
            wave.set_sgpr(TTMP + 9, id[0]);
        } else {
            // The group's ID, a word about the group, and the wave's offset in scratch.
            let offered = [(7, id[0]), (8, id[1]), (9, id[2]), (10, number << 20), (0, 0)];
            let wanted = offered.into_iter().filter(|(bit, _)| self.resources >> bit & 1 == 1);
            for (register, (_, value)) in (self.resources as u8 >> 1 & 31..).zip(wanted) {
                wave.set_sgpr(register, value);
            }
        }
        let lanes = wave.lanes() as u32;
        let first = number * lanes;
        let active = (size.iter().product::<u32>() - first).min(lanes);
        wave.set_pair(EXEC, u64::MAX >> (64 - active));

        let is_packed = isa.generation() >= 11 || isa.is_cdna_2_or_later();
        let axes = (self.resources as usize >> 11 & 3).min(2) + 1;
        let mut item = [first % size[0], first / size[0] % size[1], first / size[0] / size[1]];
        for registers in wave.vgprs.iter_mut().take(self.halves) {
            let rows = &mut registers.0;
            rows[..self.vgprs].fill([UNWRITTEN; LANES]);
            if isa.is_cdna() {
                rows[FIRST_AGPR..][..self.vgprs].fill([UNWRITTEN; LANES]);
            }
            for lane in 0..LANES {
                if is_packed {
                    rows[0][lane] = item[0] | item[1] << 10 | item[2] << 20;
                } else {
                    rows.iter_mut().zip(item).take(axes).for_each(|(row, index)| row[lane] = index);
                }
                advance(&mut item, size);
            }
        }
    }
}

/// Moves on to the next work-item of a group.
fn advance(item: &mut [u32; 3], size: [u32; 3]) {
    for (index, limit) in item.iter_mut().zip(size) {
        *index += 1;
        if *index < limit {
            return;
        }
        *index = 0;
    }
}
