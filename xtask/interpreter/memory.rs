//! The GPU's memory: the allocations that the runtime has asked the driver for. Every access is
//! checked against them.

#![allow(unsafe_code)]

#[derive(Clone, Copy, Default)]
pub struct Allocation {
    /// The address that kernels use.
    start: u64,
    size: u64,
    /// The address in this process. It differs from `start` for pinned host memory.
    host: u64,
    handle: u64,
}

impl Allocation {
    /// # Safety
    ///
    /// Whenever a kernel runs while a [`Memory`] holds this allocation, the `size` bytes at `host`
    /// must be readable and writable, and no Rust reference may point into them.
    pub unsafe fn new(start: u64, size: u64, host: u64, handle: u64) -> Self {
        Self { start, size, host, handle }
    }

    #[inline(always)]
    fn pointer(&self, address: u64, size: usize) -> Option<*mut u8> {
        let offset = address.wrapping_sub(self.start);
        if offset < self.size && size as u64 <= self.size - offset {
            Some((self.host + offset) as *mut u8)
        } else {
            None
        }
    }
}

#[derive(Clone)]
pub struct Memory {
    /// Sorted by `start`.
    allocations: Vec<Allocation>,
}

impl Memory {
    pub const EMPTY: Self = Self { allocations: Vec::new() };

    pub fn add(&mut self, allocation: Allocation) {
        let index = self.allocations.partition_point(|each| each.start <= allocation.start);
        self.allocations.insert(index, allocation);
    }

    pub fn remove(&mut self, handle: u64) {
        self.allocations.retain(|each| each.handle != handle);
    }

    pub fn cursor(&self) -> Cursor<'_> {
        Cursor { memory: self, last: Allocation::default() }
    }

    /// The only allocation that may contain `address`.
    #[inline(never)]
    fn candidate(&self, address: u64) -> Allocation {
        let index = self.allocations.partition_point(|each| each.start <= address);
        self.allocations[..index].last().copied().unwrap_or_default()
    }

    /// The first address of the allocation that contains `address`.
    pub fn start_of(&self, address: u64) -> Option<u64> {
        let allocation = self.candidate(address);
        allocation.pointer(address, 1).map(|_| allocation.start)
    }
}

/// Reads and writes memory. It remembers the last allocation, which the next lane nearly always uses.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    memory: &'a Memory,
    last: Allocation,
}

impl Cursor<'_> {
    #[inline(always)]
    fn pointer(&mut self, address: u64, size: usize) -> Option<*mut u8> {
        if let Some(pointer) = self.last.pointer(address, size) {
            return Some(pointer);
        }
        self.last = self.memory.candidate(address);
        self.last.pointer(address, size)
    }

    #[inline(always)]
    pub fn read<const SIZE: usize>(&mut self, address: u64) -> Option<[u8; SIZE]> {
        let pointer = self.pointer(address, SIZE)?;
        // SAFETY: the bytes are inside an allocation. If the kernel under test races with another
        // work-group, this returns a mix of old and new bytes, all of which are valid values.
        Some(unsafe { pointer.cast::<[u8; SIZE]>().read() })
    }

    #[inline(always)]
    pub fn write<const SIZE: usize>(&mut self, address: u64, bytes: [u8; SIZE]) -> Option<()> {
        let pointer = self.pointer(address, SIZE)?;
        // SAFETY: the bytes are inside an allocation.
        unsafe { pointer.cast::<[u8; SIZE]>().write(bytes) };
        Some(())
    }

    pub fn word(&mut self, address: u64) -> Option<u32> {
        self.read(address).map(u32::from_le_bytes)
    }
}
