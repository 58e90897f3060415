//! The device process. The driver in `icd/` starts one, and sends it the program's calls.

/// Unless the condition holds, returns an error that blames the program under test.
macro_rules! ensure {
    ($holds:expr, $($cause:tt)+) => { if !$holds { return Err(fault!($($cause)+)); } };
}

mod kernel;
mod memory;

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use self::kernel::{Kernel, Program, Range};
use self::memory::{Image, Objects};
use super::compiler::Compiler;
use crate::gpu::simulator::{Journal, Mutation};
use crate::sys::{Error, Result, fault, files};

pub const COMMAND: &str = "run-simulated-adreno";

#[derive(Serialize, Deserialize)]
pub struct Settings {
    /// The folder for the journal and the buffers.
    pub folder: Utf8PathBuf,
    pub compiler: Compiler,
    pub mutation: Option<Mutation>,
}

struct Device<'a> {
    settings: &'a Settings,
    memory: Objects,
    sources: HashMap<u64, String>,
    programs: HashMap<u64, std::rc::Rc<Program>>,
    kernels: HashMap<u64, Kernel>,
}

/// Serves calls until the program ends. After an error it stops answering, which stops the program.
pub fn run(settings: &Utf8Path) -> Result<()> {
    let settings: Settings = files::read_json(settings)?;
    serve(&settings).or_else(|error| {
        let word = if error.is_fault() { "fault" } else { "broken" };
        Journal::append(&settings.folder, word, error.cause()).and(Err(error))
    })
}

/// `send_call` in `icd/objects.c` describes the requests and answers.
fn serve(settings: &Settings) -> Result<()> {
    let mut device = Device {
        settings,
        memory: Objects::new(&settings.folder),
        sources: HashMap::new(),
        programs: HashMap::new(),
        kernels: HashMap::new(),
    };
    let mut requests = io::stdin().lock();
    let mut answers = io::stdout().lock();
    loop {
        let mut line = String::new();
        let mut bytes = Vec::new();
        requests.read_line(&mut line)?;
        let mut words = line.split_whitespace();
        let call = words.next().unwrap_or_default();
        let numbers: Vec<_> = words.filter_map(|word| word.parse::<u64>().ok()).collect();
        // If the program has ended, even in the middle of a call, its own exit status decides the
        // test.
        if !line.ends_with('\n') {
            return Ok(());
        }
        let Some((size, numbers)) = numbers.split_first() else { return Ok(()) };
        if (requests.by_ref().take(*size).read_to_end(&mut bytes)? as u64) < *size {
            return Ok(());
        }
        match call {
            "fail" => return Err(Error::fault(String::from_utf8_lossy(&bytes))),
            "lack" => return Err(Error::cannot_run(String::from_utf8_lossy(&bytes))),
            _ => {}
        }
        let answer = device.call(call, numbers, bytes).map_err(|error| error.within(call))?;
        let answer = [&(answer.len() as u64).to_le_bytes(), &answer[..]].concat();
        if answers.write_all(&answer).and_then(|()| answers.flush()).is_err() {
            return Ok(());
        }
    }
}

impl Device<'_> {
    fn call(&mut self, call: &str, numbers: &[u64], bytes: Vec<u8>) -> Result<Vec<u8>> {
        let memory = &mut self.memory;
        let text = || String::from_utf8_lossy(&bytes);
        match (call, numbers) {
            ("clCreateProgramWithSource", &[id]) => {
                self.sources.insert(id, text().into());
            }
            ("clBuildProgram", &[id]) => {
                let source = self.sources.entry(id).or_default();
                let program = Program::build(source, &text(), &self.settings.compiler)?;
                self.programs.insert(id, program.into());
            }
            ("clCreateKernel", &[id, program]) => {
                let program = self
                    .programs
                    .get(&program)
                    .ok_or_else(|| fault!("the program of {} has not been built", text()))?;
                let Some(kernel) = Kernel::find(program.clone(), &text())? else {
                    let remark = format!("it asked for {}, which its program lacks", text());
                    Journal::append(&self.settings.folder, "remarks", &remark)?;
                    return Ok(vec![false.into()]);
                };
                Journal::append(&self.settings.folder, "ready", &kernel.identity())?;
                self.kernels.insert(id, kernel);
                return Ok(vec![true.into()]);
            }
            ("clGetKernelInfo", &[id]) => {
                return Ok(kernel(&mut self.kernels, id)?.argument_count().to_le_bytes().to_vec());
            }
            ("clSetKernelArg", &[id, index, size]) => {
                kernel(&mut self.kernels, id)?.set_argument(index, size, &bytes, memory)?;
            }
            ("clEnqueueNDRangeKernel", &[id, ref range @ ..]) => {
                let range = Range::read(range)?;
                kernel(&mut self.kernels, id)?.launch(range, memory, self.settings)?;
            }
            ("clCreateBuffer", &[id, writable, size]) => {
                memory.create_buffer(id, writable != 0, size)?;
                memory.write(id, 0, &bytes)?;
            }
            ("clCreateSubBuffer", &[id, writable, parent, origin, size]) => {
                memory.create_sub_buffer(id, writable != 0, parent, origin, size)?;
            }
            (
                "clCreateImage",
                &[id, writable, buffer, dimensions, width, height, depth, channels, format],
            ) => {
                let image = Image { dimensions, width, height, depth, channels, format };
                memory.create_image(id, writable != 0, buffer, image)?;
            }
            ("clReleaseMemObject", &[id]) => memory.release(id),
            ("clEnqueueWriteBuffer" | "clEnqueueUnmapMemObject", &[id, offset]) => {
                memory.write(id, offset, &bytes)?
            }
            ("clEnqueueReadBuffer" | "clEnqueueMapBuffer", &[id, offset, size]) => {
                return memory.read(id, offset, size);
            }
            ("clEnqueueCopyBuffer", &[from, from_offset, to, to_offset, size]) => {
                memory.write(to, to_offset, &memory.read(from, from_offset, size)?)?;
            }
            ("clEnqueueFillBuffer", &[id, offset, size]) => {
                memory.fill(id, offset, size, &bytes)?
            }
            _ => return Err(Error::cannot_run("the driver sent a request of an unknown form")),
        }
        Ok(Vec::new())
    }
}

fn kernel(kernels: &mut HashMap<u64, Kernel>, id: u64) -> Result<&mut Kernel> {
    kernels.get_mut(&id).ok_or_else(|| Error::fault("an argument is not a kernel"))
}
