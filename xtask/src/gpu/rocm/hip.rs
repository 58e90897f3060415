//! A wrapper between ninja and the HIP compiler that caches device code, so that each source is
//! compiled once for each ISA, even across GPU families and machines.
//!
//! clang's driver runs one job for each ISA, one to bundle their code, and one for the host. The
//! wrapper asks the driver for those jobs and runs them unchanged, except that it skips a compile
//! job whose result is already in the store. Its only change to the command is a `-cuid` derived
//! from the object's path, because clang would derive that ID from a command line that lists all
//! the ISAs. Given the same ID, a direct build produces the same object file.
//!
//! With `--offload-new-driver`, clang 22 generates code in the job that joins the ISAs. The result
//! is still right, but the store then holds only bitcode and saves less time.
//!
//! # The store
//!
//! An entry is the file `<isa>/<key>`, or `host/<key>` for the host half of a source. Two stores
//! are merged by copying one into the other. The cache key is a SHA-256 of:
//!
//! - the store's format number, and the versions of clang and ROCm;
//! - the job's arguments, without its output path;
//! - the contents of the intermediate files that the job reads, which for the host half are the
//!   bundled device code;
//! - the contents of the device libraries that the job links;
//! - the preprocessed source.
//!
//! The paths of the build tree and the SDK are removed from arguments and line markers. The key
//! does not include the upstream tag, so an unchanged source is reused by later tags too.
//!
//! An entry starts with the digest of its code, and a damaged entry is compiled again. That digest
//! does not show who wrote the entry, so use only stores that you filled yourself.

use std::io::{self, BufRead, BufReader, Write};

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;
use serde::{Deserialize, Serialize};

use super::{DEVICE_CODE_COMPILED, DEVICE_CODE_REUSED};
use crate::formats::types::{HashingWriter, Isa, Sha256};
use crate::sys::{Result, Scratch, exec, fault, files, ui};

/// The hidden subcommand that runs this.
pub const COMMAND: &str = "run-hip-compiler";

#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub store: Utf8PathBuf,
    /// Identifies the compiler, independently of where it is unpacked.
    pub compiler: String,
    /// The folders of the build tree and the SDK. They differ between machines, so they are left
    /// out of the cache key. Prefix maps keep them out of the code.
    pub movable_paths: Vec<Utf8PathBuf>,
    /// Sources that have no device code are compiled through ccache.
    pub ccache: Option<Utf8PathBuf>,
}

pub fn run(settings: &Utf8Path, mut words: Vec<String>) -> Result<()> {
    let settings: Settings = files::read_json(settings)?;
    if !words.iter().any(|word| word.starts_with("--offload-arch=")) {
        words.splice(..0, settings.ccache.map(Utf8PathBuf::into_string));
        return Invocation(words).run();
    }
    let mut command = Invocation(words);
    // clang would derive this ID from the whole command line, which lists the other ISAs too.
    if !command.0.iter().any(|word| word.starts_with("-cuid=") || word.starts_with("-fuse-cuid")) {
        command.0.push(format!("-cuid={}", Sha256::key(&command.value_of("-o"))));
    }
    let scratch = Scratch::in_temp()?;
    for invocation in command.jobs(scratch.path())? {
        let Some(job) = invocation.compile_job() else {
            invocation.run()?;
            continue;
        };
        let store = StoreEntry::of(&settings, &job, scratch.path())?;
        let was_stored = store.fetch(job.output)?;
        if !was_stored {
            invocation.run()?;
            store.save(job.output)?;
        }
        if let Some(isa) = job.isa {
            ui::out(format!(
                "{}{isa}",
                if was_stored { DEVICE_CODE_REUSED } else { DEVICE_CODE_COMPILED }
            ));
        }
    }
    Ok(())
}

/// The options that say what a compile job writes. clang accepts only one of them.
const ACTIONS: [&str; 2] = ["-emit-obj", "-emit-llvm-bc"];

/// A program and its arguments.
pub struct Invocation(pub Vec<String>);

/// A job that compiles one source file for one ISA, or for the host.
pub struct CompileJob<'a> {
    pub invocation: &'a Invocation,
    /// `None` for the host.
    pub isa: Option<Isa>,
    pub output: &'a Utf8Path,
}

impl Invocation {
    /// Runs the command in ninja's process group, where it prints to ninja's output.
    pub fn run(&self) -> Result<()> {
        match self.expression().run()?.status {
            status if status.success() => Ok(()),
            status => Err(fault!("{} failed ({status})", self.0[0])),
        }
    }

    /// Asks the driver for the jobs of this command. Their intermediate files go in `scratch`.
    pub fn jobs(&self, scratch: &Utf8Path) -> Result<Vec<Self>> {
        let dry_run = Self([&self.0[..], &["-###".to_owned()]].concat()).expression();
        let dry_run = dry_run.env("TMPDIR", scratch).env("TMP", scratch);
        let output = dry_run.stderr_capture().run()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let jobs = said.lines().filter(|line| line.starts_with(" \""));
        match jobs.map(|line| shlex::split(line).map(Self)).collect::<Option<Vec<_>>>() {
            Some(jobs) if output.status.success() && !jobs.is_empty() => {
                for warning in said.lines().filter(|line| line.contains("warning: ")) {
                    ui::log(warning);
                }
                Ok(jobs)
            }
            _ => Err(fault!("{} lists no jobs{}", self.0[0], exec::tail(&said))),
        }
    }

    fn compile_job(&self) -> Option<CompileJob<'_>> {
        let has = |word: &str| self.0.iter().any(|each| each == word);
        if !ACTIONS.iter().any(|action| has(action)) || self.value_of("-x") != Some("hip") {
            return None;
        }
        let isa = if has("-fcuda-is-device") { Some(self.isa()?) } else { None };
        Some(CompileJob { invocation: self, isa, output: self.value_of("-o")?.into() })
    }

    /// From LLVM 24 on, the ISA may appear only in the triple: `amdgpu11.51-amd-amdhsa` is gfx1151.
    fn isa(&self) -> Option<Isa> {
        if let Some(processor) = self.value_of("-target-cpu") {
            return processor.parse().ok();
        }
        let architecture = self.value_of("-triple")?.split('-').next()?;
        let (major, rest) = architecture.strip_prefix("amdgpu")?.split_once('.')?;
        format!("gfx{major}{rest}").parse().ok()
    }

    fn value_of<'a>(&'a self, option: &'a str) -> Option<&'a str> {
        self.values_of(option).next()
    }

    fn values_of<'a>(&'a self, option: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.windows(2).filter(move |pair| pair[0] == option).map(|pair| pair[1].as_str())
    }

    fn expression(&self) -> duct::Expression {
        duct::cmd(&self.0[0], &self.0[1..]).unchecked()
    }
}

impl CompileJob<'_> {
    /// The same job, stopped after the preprocessor.
    fn preprocess(&self, into: &Utf8Path) -> Result<()> {
        let words = self.invocation.0.iter().map(|word| match word.as_str() {
            action if ACTIONS.contains(&action) => "-E",
            output if output == self.output => into.as_str(),
            other => other,
        });
        Invocation(words.map(str::to_owned).collect()).run()
    }
}

/// The store's format number. It is part of each key, so a later format never misreads an entry.
const SCHEMA: u32 = 1;
const HOST: &str = "host";

/// The path of one job's entry in the store. The file holds the digest of the code, then the code.
pub struct StoreEntry(Utf8PathBuf);

impl StoreEntry {
    pub fn of(settings: &Settings, job: &CompileJob, scratch: &Utf8Path) -> Result<Self> {
        let without_local_paths = |text: &str| {
            let mut text = text.replace(r"\\", "/").replace('\\', "/");
            for folder in &settings.movable_paths {
                text = text.replace(&folder.as_str().replace('\\', "/"), "\0");
            }
            text
        };
        let mut key = HashingWriter::new(io::sink());
        writeln!(key, "{SCHEMA} {}", settings.compiler)?;
        for word in job.invocation.0.iter().filter(|word| *word != job.output) {
            // The host's job embeds files that earlier jobs wrote. Their names are random, so their
            // contents are hashed instead.
            match word.find(scratch.as_str()).map(|start| word.split_at(start)) {
                Some((option, file)) => {
                    writeln!(key, "{option:?} {}", Sha256::of_file(file.into())?)?
                }
                None => writeln!(key, "{:?}", without_local_paths(word))?,
            }
        }
        for option in ["-mlink-builtin-bitcode", "-mlink-bitcode-file"] {
            for library in job.invocation.values_of(option) {
                writeln!(key, "{}", Sha256::of_file(library.into())?)?;
            }
        }
        let source = scratch.join("preprocessed");
        job.preprocess(&source)?;
        for line in BufReader::new(fs::File::open(&source)?).split(b'\n') {
            // A path in a line marker does not affect the code. Anywhere else, it may.
            match line? {
                marker if marker.starts_with(b"# ") => key
                    .write_all(without_local_paths(&String::from_utf8_lossy(&marker)).as_bytes())?,
                code => key.write_all(&code)?,
            }
            key.write_all(b"\n")?;
        }
        let folder = settings.store.join(job.isa.as_deref().unwrap_or(HOST));
        Ok(Self(folder.join(key.finish().0.to_string())))
    }

    /// Writes the code to `output`, if the store has it.
    pub fn fetch(&self, output: &Utf8Path) -> Result<bool> {
        if !self.0.exists() {
            return Ok(false);
        }
        let entry = fs::read(&self.0)?;
        match entry.split_first_chunk() {
            Some((digest, code)) if Sha256::of(code).bytes() == *digest => fs::write(output, code)?,
            _ => {
                ui::warn(format!("{} is damaged; compiling it again", self.0));
                return Ok(false);
            }
        }
        // Mark the entry as used, so that unused ones can be pruned. This fails in a read-only
        // store.
        let opened = std::fs::File::options().write(true).open(&self.0);
        let _ = opened.and_then(|file| file.set_modified(std::time::SystemTime::now()));
        Ok(true)
    }

    pub fn save(&self, output: &Utf8Path) -> Result<()> {
        let code = fs::read(output)?;
        files::write(&self.0, [&Sha256::of(&code).bytes(), &code[..]].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_isa_is_read_from_the_processor_or_else_the_triple() {
        for (target, isa) in [
            ("amdgcn-amd-amdhsa -aux-target-cpu x86-64 -target-cpu gfx1151", Some("gfx1151")),
            ("amdgpu11.51-amd-amdhsa -aux-target-cpu x86-64", Some("gfx1151")),
            ("amdgpu9.0a-amd-amdhsa", Some("gfx90a")),
            ("amdgpu12.00-amd-amdhsa", Some("gfx1200")),
            ("amdgpu11-amd-amdhsa", None),
        ] {
            let line =
                format!("clang -cc1 -triple {target} -emit-obj -fcuda-is-device -o a -x hip a.cu");
            let invocation = Invocation(line.split(' ').map(str::to_owned).collect());
            assert_eq!(
                invocation
                    .compile_job()
                    .and_then(|job| job.isa)
                    .map(|isa| isa.to_string())
                    .as_deref(),
                isa,
                "{target}"
            );
        }
    }
}
