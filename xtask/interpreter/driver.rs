//! The C interface, which `interpreter.h` of the simulated driver declares, and the records that
//! the interpreter adds to the driver's journal.

#![allow(unsafe_code)]

use std::collections::HashSet;
use std::ffi::{CStr, CString, c_char};
use std::num::NonZero;
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{panic, thread};

use crate::dispatch::{Dispatch, Worker};
use crate::image::{self, Image, RUNTIME_KERNELS, Survey};
use crate::memory::{Allocation, Memory};
use crate::{Isa, Stop};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Settings {
    isa: u32,
    /// Writes the text of the instruction at the start of `code`, and returns its size, or else 0.
    disassemble:
        unsafe extern "C" fn(code: *const u8, size: usize, text: *mut u8, room: usize) -> usize,
    record: unsafe extern "C" fn(text: *const c_char),
    /// The kernel that is to do nothing, and the one that is to store wrong values. Either may be null.
    skipped: *const c_char,
    skewed: *const c_char,
}

pub struct Driver {
    pub isa: Isa,
    disassemble: Mutex<unsafe extern "C" fn(*const u8, usize, *mut u8, usize) -> usize>,
    record: unsafe extern "C" fn(*const c_char),
    skipped: Option<String>,
    skewed: Option<String>,
}

#[derive(Default)]
struct Gpu {
    workers: Vec<Worker>,
    launched: HashSet<String>,
}

static DRIVER: OnceLock<Driver> = OnceLock::new();
static MEMORY: Mutex<Memory> = Mutex::new(Memory::EMPTY);
/// One dispatch runs at a time, whichever queue it comes from.
static GPU: LazyLock<Mutex<Gpu>> = LazyLock::new(Mutex::default);
static SURVEY: LazyLock<Mutex<Survey>> = LazyLock::new(Mutex::default);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn driver() -> &'static Driver {
    DRIVER.get().expect("gfx_start comes first")
}

impl Driver {
    /// Returns the text of the first instruction, and its size.
    pub fn disassemble(&self, code: &[u8]) -> Option<(String, usize)> {
        let mut text = [0; 256];
        // SAFETY: the two buffers have the stated sizes, and the lock allows one call at a time.
        let size = unsafe {
            lock(&self.disassemble)(code.as_ptr(), code.len(), text.as_mut_ptr(), text.len())
        };
        let text = CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?;
        (1..=code.len()).contains(&size).then(|| (text.trim().to_owned(), size))
    }

    fn record(&self, word: &str, text: &str) {
        let line = CString::new(format!("{word} {text}")).unwrap_or_default();
        // SAFETY: the line ends with a zero byte.
        unsafe { (self.record)(line.as_ptr()) }
    }
}

/// # Safety
///
/// The functions in `settings` must behave as `interpreter.h` says, and its names must be C strings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gfx_start(settings: &Settings) {
    let name = |text: *const c_char| {
        // SAFETY: the caller promises it.
        (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
    };
    DRIVER.get_or_init(|| Driver {
        isa: Isa(settings.isa),
        disassemble: Mutex::new(settings.disassemble),
        record: settings.record,
        skipped: name(settings.skipped),
        skewed: name(settings.skewed),
    });
    // Otherwise a bug here would look like a crash of the program under test.
    panic::set_hook(Box::new(|cause| {
        driver().record("broken", &format!("the interpreter {cause}"))
    }));
}

/// # Safety
///
/// The `size` bytes at `host` must stay readable and writable for every kernel that uses them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gfx_allocate(start: u64, size: u64, host: u64, handle: u64) {
    // SAFETY: the caller promises it, and the memory belongs to the C program.
    lock(&MEMORY).add(unsafe { Allocation::new(start, size, host, handle) });
}

#[unsafe(no_mangle)]
pub extern "C" fn gfx_free(handle: u64) {
    lock(&MEMORY).remove(handle);
}

/// Runs the dispatch packet at this address. If it returns false, the journal says why.
#[unsafe(no_mangle)]
pub extern "C" fn gfx_dispatch(packet: u64, queue: u64) -> bool {
    let driver = driver();
    let Gpu { workers, launched } = &mut *lock(&GPU);
    if workers.is_empty() {
        workers
            .resize_with(thread::available_parallelism().map_or(1, NonZero::get), Worker::default);
    }
    let memory = lock(&MEMORY).clone();
    let mut name = None;
    let outcome = Dispatch::read(driver, &memory, packet, queue).and_then(|mut dispatch| {
        name = image::kernel_name(&memory, dispatch.kernel);
        let Some(own) = name.as_ref().filter(|name| !name.starts_with(RUNTIME_KERNELS)) else {
            return dispatch.run(workers).map(drop);
        };
        if launched.insert(own.clone()) {
            driver.record("launched", own);
        }
        dispatch.skews = name == driver.skewed;
        if name != driver.skipped {
            driver.record("executed", &dispatch.run(workers)?.to_string());
        }
        Ok(())
    });
    let name = name.as_deref().unwrap_or("a kernel of the runtime");
    match &outcome {
        Ok(()) => {}
        Err(Stop::Fault(cause)) => driver.record("fault", &format!("{name}: {cause}")),
        Err(Stop::Gap(cause)) => driver.record("gap", &format!("{name}: {cause}")),
    }
    outcome.is_ok()
}

/// Records the metadata of the code object that is loaded at `base`, and an example of each
/// instruction in it that is not known.
///
/// # Safety
///
/// The `size` bytes at `base` must be readable during the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gfx_survey(base: u64, size: u64) {
    let driver = driver();
    let mut memory = Memory::EMPTY;
    // SAFETY: the caller promises it, and no kernel runs in this memory.
    memory.add(unsafe { Allocation::new(base, size, base, 0) });
    let Some(image) = Image::at(&memory, base) else {
        return driver.record("broken", "a loaded code object has no ELF header");
    };
    let digits = image.notes().into_iter().flat_map(|byte| [byte >> 4, byte & 15]);
    driver.record(
        "notes",
        &digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect::<String>(),
    );
    let survey = &mut *lock(&SURVEY);
    survey.add(image, driver);
    for example in std::mem::take(&mut survey.unknown).values() {
        driver.record("unknown", example);
    }
}
