//! Compiles OpenCL C with clang, in place of Qualcomm's compiler.

use camino::{Utf8Path, Utf8PathBuf};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::ir;
use crate::formats::types::Sha256;
use crate::sys::{Error, Result, cache, cannot_run, exec, fault, files, pattern};

pub const CLANG: &str = "clang-19";

/// Kernels are compiled for this level, which has instructions for half-precision numbers.
pub const CPU: &str = "-march=x86-64-v3";

/// The IR stays unoptimised until bounds checks have been added to its memory accesses.
pub const OPENCL_FLAGS: &[&str] = &[
    "-xcl",
    CPU,
    "-O2",
    "-Xclang=-disable-llvm-passes",
    // Otherwise the IR would not tell global, local and private memory apart.
    "-Xclang=-ffake-address-space-map",
    // Kernels cast pointers freely, and a GPU tolerates aliasing and misalignment that x86 does
    // not.
    "-fno-strict-aliasing",
    "-fmax-type-align=1",
];

const PROGRAM_FLAGS: &[&str] = &[
    "-w",
    "-ferror-limit=3",
    "-fno-caret-diagnostics",
    // Only the extensions that an Adreno has, so that a program takes the same paths as on one.
    "-Xclang=-cl-ext=-all,+cl_khr_fp16,+cl_khr_subgroups,+__opencl_c_subgroups,+__opencl_c_images,\
     +cl_khr_3d_image_writes,+__opencl_c_3d_image_writes,\
     +__opencl_c_generic_address_space,+__opencl_c_program_scope_global_variables,\
     +cl_khr_global_int32_base_atomics,+cl_khr_local_int32_base_atomics,\
     +cl_khr_global_int32_extended_atomics,+cl_khr_local_int32_extended_atomics",
    "-Dcl_khr_subgroup_extended_types",
    // One of ggml's kernels adds to variables that it never set, and works on an Adreno.
    "-ftrivial-auto-var-init=zero",
    "-include",
    "qualcomm.h",
    "-S",
    "-emit-llvm",
];

/// These options allow less exact arithmetic. They are dropped, so that results match the CPU's.
const FAST_MATH_OPTIONS: [&str; 6] = [
    "-cl-denorms-are-zero",
    "-cl-fast-relaxed-math",
    "-cl-finite-math-only",
    "-cl-mad-enable",
    "-cl-no-signed-zeros",
    "-cl-unsafe-math-optimizations",
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Compiler {
    pub clang: Utf8PathBuf,
    /// Holds the executor, and all that has been compiled with it.
    pub folder: Utf8PathBuf,
    /// Where clang looks for the linker.
    pub search_path: String,
}

impl Compiler {
    /// The LLVM IR of a program.
    pub fn compile(&self, source: &str, options: &str) -> Result<String> {
        let flags = [OPENCL_FLAGS, PROGRAM_FLAGS, &clang_options(options)?].concat();
        let path = self.run(&flags, &standard_opencl(source), |messages| {
            let kernels = kernel_names(source);
            let said = exec::tail(messages);
            pattern!(
                QUALCOMM_EXTENSION =
                    r"(?i)error: [^\n]*(undeclared|unknown) [a-z ]+'(qcom_\w+|CLK_\w+_QCOM)'"
            );
            if let Some(found) = QUALCOMM_EXTENSION.captures(messages) {
                return cannot_run!(
                    "it does not have Qualcomm's {}, which {kernels} may use",
                    &found[2]
                );
            }
            fault!("the program with {kernels} does not compile{said}")
        })?;
        Ok(fs_err::read_to_string(path)?)
    }

    /// Links a native program that performs one launch of the kernel.
    pub fn link(&self, program: &str, kernel: &ir::Kernel) -> Result<Utf8PathBuf> {
        let flags = [
            "-w",
            "-O2",
            CPU,
            "-fno-pie",
            "-no-pie",
            "-fsanitize=local-bounds",
            "-fsanitize-trap=local-bounds",
            "-Xclang=-mlink-builtin-bitcode",
            "-Xclang=builtins.bc",
            "-Wl,fibers.o,main.o,--no-as-needed,-lm",
            "-xir",
        ];
        self.run(&flags, &ir::instrument(program, kernel)?, |messages| {
            pattern!(UNDEFINED = r"undefined reference to `(.+)'");
            let Some(found) = UNDEFINED.captures(messages) else {
                return cannot_run!("{CLANG} failed{}", exec::tail(messages));
            };
            // The built-in functions are overloaded, so their names have the types of their
            // arguments.
            let name = &found[1];
            if name.contains('(') || name.starts_with("qcom_") {
                cannot_run!("the built-in function {name} is missing")
            } else {
                fault!("it calls {name}, which its program does not define")
            }
        })
    }

    /// Runs clang on `input`, and returns the cached output file. `on_error` turns clang's messages
    /// into an error.
    fn run(
        &self,
        flags: &[&str],
        input: &str,
        on_error: impl FnOnce(&str) -> Error,
    ) -> Result<Utf8PathBuf> {
        let path = self.folder.join("compiled").join(Sha256::key(&(flags, input)));
        if path.exists() {
            return Ok(path);
        }
        fs_err::create_dir_all(files::parent(&path))?;
        let _lock = cache::lock(&path.with_extension("lock"), "a kernel")?;
        let compile = |output: &Utf8Path| {
            let ran = duct::cmd(
                self.clang.as_std_path(),
                [flags, &["-", "-o", output.as_str()]].concat(),
            )
            .dir(&self.folder)
            .full_env([("PATH", &self.search_path)])
            .stdin_bytes(input)
            .stderr_capture()
            .unchecked()
            .run()?;
            match ran.status.code() {
                Some(0) => Ok(()),
                Some(1) => Err(on_error(&String::from_utf8_lossy(&ran.stderr))),
                _ => Err(cannot_run!("{CLANG} failed ({})", ran.status)),
            }
        };
        if !path.exists() {
            files::replace(&path, compile)?;
        }
        Ok(path)
    }
}

/// The program's build options, except those that only Qualcomm's compiler needs.
fn clang_options(options: &str) -> Result<Vec<&str>> {
    let mut words = options.split_whitespace();
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        match word {
            "-D" => kept.extend(words.next().into_iter().flat_map(|name| [word, name])),
            "-w" | "-Werror" => {}
            _ if FAST_MATH_OPTIONS.contains(&word) || word.starts_with("-qcom-") => {}
            _ if word.starts_with("-D") || word.starts_with("-cl-") => kept.push(word),
            _ => return Err(cannot_run!("it does not have the option {word:?}")),
        }
    }
    Ok(kept)
}

/// Rewrites two constructs in ggml's kernels that only Qualcomm's compiler accepts, and that no
/// macro can fix: vector components past the 16th, and a vector of halves multiplied by a float.
fn standard_opencl(source: &str) -> String {
    pattern!(LATE_COMPONENT = r"\.s([g-v])\b");
    pattern!(HALVES_TIMES_FLOAT = r"(mxfp4_to_fp16_packed8\(.*\)) \* s;");
    if !source.contains("float32") {
        return source.to_owned();
    }
    let index = |found: &Captures| format!("[{}]", found[1].as_bytes()[0] - b'a' + 10);
    let indexed = LATE_COMPONENT.replace_all(source, index);
    HALVES_TIMES_FLOAT.replace_all(&indexed, "$1 * (half)s;").into_owned()
}

/// A program has no name, so messages name its first kernels.
fn kernel_names(source: &str) -> String {
    let kernel = Regex::new(r"kernel\s+void\s+(\w+)").expect("a valid pattern");
    let names: Vec<_> = kernel.captures_iter(source).map(|found| found[1].to_owned()).collect();
    match &names[..] {
        [] => "no kernel".to_owned(),
        [only] => format!("the kernel {only}"),
        _ => format!("the kernels {}", names.join(", ")),
    }
}
