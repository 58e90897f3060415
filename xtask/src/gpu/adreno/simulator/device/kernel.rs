//! Kernels: their arguments, and their launches.

use std::rc::Rc;

use camino::Utf8PathBuf;

use super::Settings;
use super::memory::Objects;
use crate::formats::types::Sha256;
use crate::gpu::adreno::simulator::compiler::Compiler;
use crate::gpu::adreno::simulator::ir::{self, Kind};
use crate::gpu::adreno::simulator::limits::{
    DEFAULT_SUB_GROUP_SIZE, FIRST_VARIABLE_SEGMENT, LOCAL_MEMORY_SIZE, MAX_GROUP_SIZE,
};
use crate::gpu::simulator::{Fault, Journal};
use crate::sys::{Error, Result, cannot_run, fault};

/// ggml pads a batch to a multiple of 8 rows with this kernel. Its bounds check is wrong, so it
/// reads the padding from past the end of its image. That read returns NaN, and the report mentions
/// it.
const OVERREADING: &str = "kernel_transpose_32_16";

pub struct Program {
    ir: String,
    key: String,
    /// Before OpenCL C 2.0, the work-groups must divide the range evenly.
    needs_even_groups: bool,
}

pub struct Kernel {
    program: Rc<Program>,
    signature: ir::Kernel,
    arguments: Vec<Option<Argument>>,
    /// Linked at the first launch.
    executable: Option<Utf8PathBuf>,
}

#[derive(Clone)]
enum Argument {
    Value(Vec<u8>),
    Local { size: u64 },
    Memory { id: u64 },
}

/// The work-items of one launch.
pub struct Range {
    dimensions: u64,
    offset: [u64; 3],
    global: [u64; 3],
    local: [u64; 3],
}

impl Program {
    pub fn build(source: &str, options: &str, compiler: &Compiler) -> Result<Self> {
        let ir = compiler.compile(source, options)?;
        let needs_even_groups = ir.contains(r#""uniform-work-group-size"="true""#);
        Ok(Self { key: Sha256::key(&ir), ir, needs_even_groups })
    }
}

impl Range {
    pub fn read(numbers: &[u64]) -> Result<Self> {
        let Some((&[dimensions, has_local], (&[offset, global, mut local], []))) =
            numbers.split_first_chunk().map(|(first, sizes)| (first, sizes.as_chunks()))
        else {
            return Err(Error::cannot_run("the driver sent a range of an unknown form"));
        };
        if has_local == 0 {
            let mut sizes = (1..=DEFAULT_SUB_GROUP_SIZE).rev();
            local[0] = sizes.find(|size| global[0].is_multiple_of(*size)).unwrap_or(1);
        }
        Ok(Self { dimensions, offset, global, local })
    }

    fn check(&self, needs_even_groups: bool) -> Result<()> {
        let Self { global, local, .. } = self;
        let items = local.iter().fold(1, |items: u64, size| items.saturating_mul(*size));
        ensure!(
            (1..=MAX_GROUP_SIZE).contains(&items),
            "a work-group of {local:?} does not have 1 to {MAX_GROUP_SIZE} work-items"
        );
        let is_even = global.iter().zip(local).all(|(all, group)| all.is_multiple_of(*group));
        ensure!(
            is_even || !needs_even_groups,
            "work-groups of {local:?} do not divide the range {global:?}"
        );
        Ok(())
    }
}

impl Kernel {
    pub fn find(program: Rc<Program>, name: &str) -> Result<Option<Self>> {
        let Some(signature) = ir::find_kernel(&program.ir, name) else { return Ok(None) };
        let count = signature.parameters.len();
        ensure!((count as u64) < FIRST_VARIABLE_SEGMENT, "{name} has too many arguments");
        Ok(Some(Self { program, arguments: vec![None; count], signature, executable: None }))
    }

    /// The kernel's name and its program's key. Builds of one source with different options are
    /// distinct.
    pub fn identity(&self) -> String {
        format!("{} {}", self.signature.name, self.program.key)
    }

    pub fn argument_count(&self) -> u32 {
        self.arguments.len() as u32
    }

    /// `bytes` is empty if the program gave a null pointer.
    pub fn set_argument(
        &mut self,
        index: u64,
        size: u64,
        bytes: &[u8],
        memory: &Objects,
    ) -> Result<()> {
        let ir::Kernel { name, parameters, .. } = &self.signature;
        let parameter = parameters.get(index as usize).ok_or_else(|| {
            fault!("{name} has {} arguments, so index {index} is out of range", parameters.len())
        })?;
        let handle = bytes.try_into().ok().map(u64::from_le_bytes);
        // `None` if there is no such object, `Some(None)` for a buffer, and otherwise the image's
        // number of dimensions.
        let shape = handle
            .and_then(|id| memory.get(id))
            .map(|object| object.image.map(|image| image.dimensions));
        let argument = match (parameter.kind, handle) {
            (Kind::Value { size }, _) if bytes.len() as u64 == size => {
                Ok(Argument::Value(bytes.to_vec()))
            }
            (Kind::Local, _) if bytes.is_empty() && size > 0 => Ok(Argument::Local { size }),
            (Kind::Buffer, None | Some(0)) if size == 8 => Ok(Argument::Value(vec![0; 8])),
            (Kind::Buffer, Some(id)) if shape == Some(None) => Ok(Argument::Memory { id }),
            (Kind::Image { dimensions }, Some(id)) if shape == Some(Some(dimensions)) => {
                Ok(Argument::Memory { id })
            }
            (Kind::Unknown, _) => {
                let kind = &parameter.type_name;
                return Err(cannot_run!(
                    "it does not support arguments of the type `{kind}`, which {name} takes"
                ));
            }
            (Kind::Buffer | Kind::Image { .. }, Some(_)) => {
                Err("it was not given a live memory object of that kind".to_owned())
            }
            _ if bytes.is_empty() => Err(format!("it was given a size of {size} and no value")),
            _ => Err(format!("it was given {size} bytes")),
        };
        self.arguments[index as usize] = Some(argument.map_err(|cause| {
            fault!("argument {index} of {name} is `{}`, and {cause}", parameter.type_name)
        })?);
        Ok(())
    }

    pub fn launch(&mut self, range: Range, memory: &Objects, settings: &Settings) -> Result<()> {
        self.try_launch(&range, memory, settings)
            .map_err(|error| error.within(&self.signature.name))
    }

    fn try_launch(&mut self, range: &Range, memory: &Objects, settings: &Settings) -> Result<()> {
        let arguments = self.executor_arguments(memory)?;
        // Since OpenCL 2.1, an empty range is a launch that does nothing.
        if range.global.contains(&0) {
            return Ok(());
        }
        range.check(self.program.needs_even_groups)?;
        let executable = match self.executable.take() {
            Some(linked) => linked,
            None => {
                Journal::append(&settings.folder, "launched", &self.identity())?;
                settings.compiler.link(&self.program.ir, &self.signature)?
            }
        };
        let executable = self.executable.insert(executable);
        let mutation = settings.mutation.as_ref().filter(|each| each.kernel == self.signature.name);
        let fault = mutation.map(|mutation| mutation.fault);
        if fault == Some(Fault::Skip) {
            return Ok(());
        }
        let ir::Kernel { name, sub_group_size, .. } = &self.signature;
        let last =
            [*sub_group_size, (fault == Some(Fault::Skew)).into(), (name == OVERREADING).into()];
        let numbers = [&[range.dimensions][..], &range.offset, &range.global, &range.local, &last];
        let words = numbers.concat().into_iter().map(|number| number.to_string()).chain(arguments);
        let ran =
            duct::cmd(executable.as_std_path(), words).stdin_null().stdout_null().stderr_capture();
        let ran = ran.unchecked().run()?;
        let said = String::from_utf8_lossy(&ran.stderr);
        match ran.status.code() {
            Some(0) if said.is_empty() => Ok(()),
            Some(0) => {
                Journal::append(&settings.folder, "remarks", &format!("{name} {}", said.trim_end()))
            }
            Some(1) => Err(fault!("it {}", said.trim_end())),
            _ => Err(cannot_run!("the executor failed ({}) {said}", ran.status)),
        }
    }

    fn executor_arguments(&self, memory: &Objects) -> Result<Vec<String>> {
        let mut words = Vec::new();
        let mut local_memory = 0u64;
        for (index, argument) in self.arguments.iter().enumerate() {
            let lacking = |why| fault!("argument {index} {why}");
            words.push(match argument.as_ref().ok_or_else(|| lacking("has not been set"))? {
                Argument::Value(bytes) => format!("value:{}", hex::encode(bytes)),
                Argument::Local { size } => {
                    local_memory = local_memory.saturating_add(*size);
                    format!("local:{size}")
                }
                Argument::Memory { id } => {
                    memory.get(*id).ok_or_else(|| lacking("has been released"))?.argument()
                }
            });
        }
        ensure!(
            local_memory <= LOCAL_MEMORY_SIZE,
            "its arguments take {local_memory} bytes of local memory, and there are {LOCAL_MEMORY_SIZE}"
        );
        Ok(words)
    }
}
