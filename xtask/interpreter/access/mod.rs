//! Executes loads, stores and atomic operations, in global memory, LDS and scratch.

mod atomic;
mod decode;

use std::array;
use std::sync::{Mutex, PoisonError};

use self::atomic::Atomic;
use crate::Stop;
use crate::memory::Cursor;
use crate::wave::{EXEC, LANES, LDS_APERTURE, Row, SCRATCH_APERTURE, Uniform, Wave, half_of};

/// The memory that a work-group can reach.
pub struct Reach<'a> {
    pub global: Cursor<'a>,
    pub lds: &'a mut [u8],
    /// Whether to plant a fault, by making every store to global memory wrong.
    pub skews: bool,
}

/// Changes an `f32` or `f16` by an eighth to a quarter, and gives integers wrong bits.
const SKEW: u32 = 0x0020_0100;

/// In the last word of a buffer's descriptor. HIP sets it only for scratch.
pub const ADD_LANE_NUMBER: u32 = 1 << 23;

/// Work-groups run on several threads, and atomic operations are rare.
static ATOMICS: Mutex<()> = Mutex::new(());

/// A vector memory instruction.
pub struct Access {
    segment: Segment,
    /// The register with each lane's address or offset, and whether it has 64 bits.
    address: Option<(usize, bool)>,
    base: Uniform,
    format: Format,
    action: Action,
    /// The first data register and the constant offset. `ds_load_2addr` and the like have two.
    parts: Vec<(usize, i64)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Segment {
    Global,
    Flat,
    Scratch,
    Lds,
    /// With the first register of its descriptor.
    Buffer(u8),
}

enum Action {
    Load,
    Store,
    Atomic(Atomic),
}

#[derive(Clone, Copy)]
struct Format {
    bytes: usize,
    is_signed: bool,
    /// For a `d16` instruction, the bit at which the value starts in its register.
    half: Option<u32>,
    /// Whether a `d16` load leaves the other half alone.
    preserves: bool,
}

/// `None` means that the address is not valid.
trait Space {
    fn read<const SIZE: usize>(&mut self, lane: usize, address: u64) -> Option<[u8; SIZE]>;
    fn write<const SIZE: usize>(
        &mut self,
        lane: usize,
        address: u64,
        bytes: [u8; SIZE],
    ) -> Option<()>;
}

impl Space for Cursor<'_> {
    #[inline(always)]
    fn read<const SIZE: usize>(&mut self, _: usize, address: u64) -> Option<[u8; SIZE]> {
        Cursor::read(self, address)
    }

    #[inline(always)]
    fn write<const SIZE: usize>(
        &mut self,
        _: usize,
        address: u64,
        bytes: [u8; SIZE],
    ) -> Option<()> {
        Cursor::write(self, address, bytes)
    }
}

/// The hardware defines what happens beyond the end: a read gives zero, and a write is dropped.
struct Lds<'a>(&'a mut [u8]);

impl Space for Lds<'_> {
    #[inline(always)]
    fn read<const SIZE: usize>(&mut self, _: usize, address: u64) -> Option<[u8; SIZE]> {
        let start = address as u32 as usize;
        Some(
            self.0
                .get(start..start + SIZE)
                .and_then(<[u8]>::first_chunk)
                .copied()
                .unwrap_or([0; SIZE]),
        )
    }

    #[inline(always)]
    fn write<const SIZE: usize>(
        &mut self,
        _: usize,
        address: u64,
        bytes: [u8; SIZE],
    ) -> Option<()> {
        let start = address as u32 as usize;
        if let Some(place) = self.0.get_mut(start..start + SIZE) {
            place.copy_from_slice(&bytes);
        }
        Some(())
    }
}

/// As in LDS, each word beyond the end reads as zero and is not written. Tensile relies on that.
struct Buffer<'a> {
    global: Cursor<'a>,
    start: u64,
    size: u64,
}

impl Space for Buffer<'_> {
    #[inline(always)]
    fn read<const SIZE: usize>(&mut self, _: usize, offset: u64) -> Option<[u8; SIZE]> {
        let room = self.size.saturating_sub(offset) as usize;
        if SIZE <= room {
            return self.global.read(self.start + offset);
        }
        let mut bytes = [0; SIZE];
        for (index, word) in bytes.as_chunks_mut::<4>().0.iter_mut().enumerate().take(room / 4) {
            *word = self.global.read(self.start + offset + 4 * index as u64)?;
        }
        Some(bytes)
    }

    #[inline(always)]
    fn write<const SIZE: usize>(&mut self, _: usize, offset: u64, bytes: [u8; SIZE]) -> Option<()> {
        let room = self.size.saturating_sub(offset) as usize;
        if SIZE <= room {
            return self.global.write(self.start + offset, bytes);
        }
        for (index, word) in bytes.as_chunks::<4>().0.iter().enumerate().take(room / 4) {
            self.global.write(self.start + offset + 4 * index as u64, *word)?;
        }
        Some(())
    }
}

/// Global memory, with windows on LDS and on the lane's scratch.
struct Flat<'a, 'b> {
    global: Cursor<'a>,
    lds: Lds<'b>,
    scratch: &'b mut [u8],
    per_lane: usize,
}

impl Flat<'_, '_> {
    #[inline(always)]
    fn private<const SIZE: usize>(&mut self, lane: usize, address: u64) -> Option<&mut [u8; SIZE]> {
        let own = &mut self.scratch[lane * self.per_lane..][..self.per_lane];
        own.get_mut(address as u32 as usize..)?.first_chunk_mut()
    }
}

impl Space for Flat<'_, '_> {
    #[inline(always)]
    fn read<const SIZE: usize>(&mut self, lane: usize, address: u64) -> Option<[u8; SIZE]> {
        match address >> 32 << 32 {
            LDS_APERTURE => self.lds.read(lane, address),
            SCRATCH_APERTURE => self.private(lane, address).copied(),
            _ => self.global.read(address),
        }
    }

    #[inline(always)]
    fn write<const SIZE: usize>(
        &mut self,
        lane: usize,
        address: u64,
        bytes: [u8; SIZE],
    ) -> Option<()> {
        match address >> 32 << 32 {
            LDS_APERTURE => self.lds.write(lane, address, bytes),
            SCRATCH_APERTURE => self.private(lane, address).map(|place| *place = bytes),
            _ => self.global.write(address, bytes),
        }
    }
}

/// One part of an access, by one half of a wave.
struct Request<'a> {
    addresses: &'a [u64; LANES],
    offset: u64,
    active: u32,
    first_lane: usize,
    /// What is stored, or what was loaded.
    data: &'a mut [Row; 4],
}

impl Request<'_> {
    /// The error is the address that is not valid.
    #[inline(never)]
    fn run<const SIZE: usize>(
        &mut self,
        space: &mut impl Space,
        action: &Action,
    ) -> Result<(), u64> {
        let &mut Self { addresses, offset, active, first_lane, .. } = self;
        let data = &mut *self.data;
        let lanes = (0..LANES).filter(|lane| active >> lane & 1 == 1);
        match action {
            Action::Load => {
                for lane in lanes {
                    let address = addresses[lane].wrapping_add(offset);
                    let bytes = space.read::<SIZE>(first_lane + lane, address).ok_or(address)?;
                    let mut padded = [0; 16];
                    padded[..SIZE].copy_from_slice(&bytes);
                    for (row, word) in
                        data.iter_mut().zip(padded.as_chunks().0).take(SIZE.div_ceil(4))
                    {
                        row[lane] = u32::from_le_bytes(*word);
                    }
                }
            }
            Action::Store => {
                for lane in lanes {
                    let address = addresses[lane].wrapping_add(offset);
                    let words: [[u8; 4]; 4] =
                        array::from_fn(|index| data[index][lane].to_le_bytes());
                    let mut bytes = [0; SIZE];
                    bytes.copy_from_slice(&words.as_flattened()[..SIZE]);
                    space.write(first_lane + lane, address, bytes).ok_or(address)?;
                }
            }
            Action::Atomic(atomic) if SIZE == 4 || SIZE == 8 => {
                let _alone = ATOMICS.lock().unwrap_or_else(PoisonError::into_inner);
                for lane in lanes {
                    let address = addresses[lane].wrapping_add(offset);
                    let bytes = space.read::<SIZE>(first_lane + lane, address).ok_or(address)?;
                    let old =
                        bytes.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte));
                    let pair = |row: usize| {
                        u64::from(data[row][lane]) | u64::from(data[row + 1][lane]) << 32
                    };
                    let new = (atomic.update)(old, pair(0), pair(2));
                    let bytes: [u8; SIZE] = array::from_fn(|index| new.to_le_bytes()[index]);
                    space.write(first_lane + lane, address, bytes).ok_or(address)?;
                    data[0][lane] = old as u32;
                    data[1][lane] = (old >> 32) as u32;
                }
            }
            Action::Atomic(_) => unreachable!("atomic operations have 4 or 8 bytes"),
        }
        Ok(())
    }

    #[inline(always)]
    fn send(&mut self, space: &mut impl Space, access: &Access) -> Result<(), u64> {
        match access.format.bytes {
            1 => self.run::<1>(space, &access.action),
            2 => self.run::<2>(space, &access.action),
            4 => self.run::<4>(space, &access.action),
            8 => self.run::<8>(space, &access.action),
            12 => self.run::<12>(space, &access.action),
            _ => self.run::<16>(space, &access.action),
        }
    }
}

impl Access {
    #[inline(never)]
    pub fn execute(
        &self,
        wave: &mut Wave,
        reach: &mut Reach,
        data: &mut [Row; 4],
    ) -> Result<(), Stop> {
        let segment = match self.segment {
            Segment::Buffer(descriptor) if wave.sgpr(descriptor + 3) & ADD_LANE_NUMBER != 0 => {
                Segment::Scratch
            }
            segment => segment,
        };
        for half in 0..wave.halves {
            let active = half_of(wave.mask(EXEC), half);
            if active == 0 {
                continue;
            }
            let addresses = self.addresses(wave, half, segment);
            for &(register, offset) in &self.parts {
                self.read_registers(wave, half, register, data);
                if reach.skews && !matches!(segment, Segment::Lds | Segment::Scratch) {
                    data.as_flattened_mut().iter_mut().for_each(|word| *word ^= SKEW);
                }
                let offset = if segment == Segment::Scratch { 0 } else { offset as u64 };
                let mut request = Request {
                    addresses: &addresses,
                    offset,
                    active,
                    first_lane: half * LANES,
                    data,
                };
                self.send(&mut request, segment, wave, reach)
                    .map_err(|address| self.fault(address, wave))?;
                self.write_registers(wave, half, register, data, active);
            }
        }
        Ok(())
    }

    /// Each lane's address. For scratch it is a flat address, which includes the constant offset.
    #[inline(always)]
    fn addresses(&self, wave: &Wave, half: usize, segment: Segment) -> [u64; LANES] {
        let (low, high) = match self.address {
            Some((register, true)) => (wave.row(half, register), wave.row(half, register + 1)),
            Some((register, false)) => (wave.row(half, register), &[0; LANES]),
            None => (&[0; LANES], &[0; LANES]),
        };
        let mut base = wave.uniform(self.base);
        if segment != Segment::Global {
            base &= 0xffff_ffff;
        }
        if segment != Segment::Scratch {
            return array::from_fn(|lane| {
                (u64::from(low[lane]) | u64::from(high[lane]) << 32).wrapping_add(base)
            });
        }
        // Through a buffer, the uniform offsets count the bytes of all lanes.
        if let Segment::Buffer(descriptor) = self.segment {
            base = (base + u64::from(wave.sgpr(descriptor))) / wave.lanes() as u64;
        }
        let base = (base as u32).wrapping_add(self.parts[0].1 as u32);
        array::from_fn(|lane| SCRATCH_APERTURE | u64::from(low[lane].wrapping_add(base)))
    }

    #[inline(always)]
    fn send(
        &self,
        request: &mut Request,
        segment: Segment,
        wave: &mut Wave,
        reach: &mut Reach,
    ) -> Result<(), u64> {
        let global = reach.global;
        match segment {
            Segment::Global => request.send(&mut reach.global, self),
            Segment::Lds => request.send(&mut Lds(reach.lds), self),
            Segment::Buffer(descriptor) => {
                let start = wave.pair(descriptor) & 0xffff_ffff_ffff;
                let size = wave.sgpr(descriptor + 2).into();
                request
                    .send(&mut Buffer { global, start, size }, self)
                    .map_err(|offset| start + offset)
            }
            Segment::Flat | Segment::Scratch => {
                let per_lane = wave.scratch.len() / wave.lanes();
                let scratch = &mut wave.scratch;
                request.send(&mut Flat { global, lds: Lds(reach.lds), scratch, per_lane }, self)
            }
        }
    }

    #[inline(always)]
    fn read_registers(&self, wave: &Wave, half: usize, register: usize, data: &mut [Row; 4]) {
        let words = self.format.bytes.div_ceil(4);
        match &self.action {
            Action::Load => {}
            Action::Store => {
                let shift = self.format.half.unwrap_or(0);
                for (index, row) in data.iter_mut().enumerate().take(words) {
                    let source = wave.row(half, register + index);
                    *row = array::from_fn(|lane| source[lane] >> shift);
                }
            }
            Action::Atomic(atomic) => {
                for index in 0..words {
                    data[index] = *wave.row(half, register + index);
                    data[2 + index] = *wave.row(half, atomic.compared + index);
                }
            }
        }
    }

    #[inline(always)]
    fn write_registers(
        &self,
        wave: &mut Wave,
        half: usize,
        register: usize,
        data: &mut [Row; 4],
        active: u32,
    ) {
        let register = match &self.action {
            Action::Load => register,
            Action::Atomic(Atomic { returns: Some(register), .. }) => *register,
            _ => return,
        };
        let Format { bytes, is_signed, preserves, .. } = self.format;
        if is_signed && bytes < 4 {
            let unused = 32 - 8 * bytes as u32;
            data[0] = array::from_fn(|lane| ((data[0][lane] << unused) as i32 >> unused) as u32);
        }
        if let Some(shift) = self.format.half {
            let kept = if preserves { !(0xffff << shift) } else { 0 };
            let old = wave.row(half, register);
            data[0] = array::from_fn(|lane| (data[0][lane] & 0xffff) << shift | old[lane] & kept);
        }
        for (index, row) in data.iter().enumerate().take(bytes.div_ceil(4)) {
            wave.write(half, register + index, row, active);
        }
    }

    #[cold]
    fn fault(&self, address: u64, wave: &Wave) -> Stop {
        let verb = if matches!(self.action, Action::Load) { "reads" } else { "writes" };
        if address >> 32 << 32 == SCRATCH_APERTURE {
            let size = wave.scratch.len() / wave.lanes();
            return Stop::Fault(format!(
                "it {verb} at byte {} of its {size} bytes of scratch",
                address as u32
            ));
        }
        Stop::Fault(format!("it {verb} outside the GPU's allocations, at {address:#x}"))
    }
}

/// `s_load`
pub struct ScalarLoad {
    destination: u8,
    base: u8,
    offset: Uniform,
    constant: i64,
    format: Format,
}

impl ScalarLoad {
    #[inline(never)]
    pub fn execute(&self, wave: &mut Wave, global: &mut Cursor) -> Result<(), Stop> {
        let Format { bytes, is_signed, .. } = self.format;
        let offset = u64::from(wave.uniform(self.offset) as u32);
        let address = wave.pair(self.base).wrapping_add(offset).wrapping_add_signed(self.constant);
        // The hardware ignores the address bits that would make the load unaligned.
        let address = address & !(bytes.min(4) as u64 - 1);
        for index in 0..bytes.div_ceil(4) {
            let at = (address & !3).wrapping_add(4 * index as u64);
            let outside =
                || Stop::Fault(format!("it reads outside the GPU's allocations, at {at:#x}"));
            let unused = 32 - 8 * bytes.min(4) as u32;
            let word = global.word(at).ok_or_else(outside)? >> (address % 4 * 8) << unused;
            let value = if is_signed { (word as i32 >> unused) as u32 } else { word >> unused };
            wave.set_sgpr(self.destination + index as u8, value);
        }
        Ok(())
    }
}
