//! The jobs that clang's driver makes of a command line.

use camino::Utf8Path;

use crate::formats::types::Isa;
use crate::sys::{Result, exec, fault};

/// What a compiler job is told to write. clang takes only one.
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
    /// Runs it in ninja's process group, where it prints to ninja's output.
    pub fn run(&self) -> Result<()> {
        match self.expression().run()?.status {
            status if status.success() => Ok(()),
            status => Err(fault!("{} failed ({status})", self.0[0])),
        }
    }

    /// Asks the driver for the jobs of this command. Their intermediate files lie in `scratch`.
    pub fn jobs(&self, scratch: &Utf8Path) -> Result<Vec<Self>> {
        let dry_run = Self([&self.0[..], &["-###".to_owned()]].concat()).expression();
        let dry_run = ["TMPDIR", "TMP"].iter().fold(dry_run, |run, name| run.env(name, scratch));
        let output = dry_run.stderr_capture().run()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let jobs = said.lines().filter(|line| line.starts_with(" \""));
        match jobs.map(|line| shlex::split(line).map(Self)).collect::<Option<Vec<_>>>() {
            Some(jobs) if output.status.success() && !jobs.is_empty() => {
                said.lines()
                    .filter(|line| line.contains("warning: "))
                    .for_each(crate::sys::ui::log);
                Ok(jobs)
            }
            _ => Err(fault!("{} lists no jobs{}", self.0[0], exec::tail(&said))),
        }
    }

    pub fn compile_job(&self) -> Option<CompileJob<'_>> {
        let has = |word: &str| self.0.iter().any(|each| each == word);
        if !ACTIONS.iter().any(|action| has(action)) || self.value_of("-x") != Some("hip") {
            return None;
        }
        let isa = if has("-fcuda-is-device") { Some(self.isa()?) } else { None };
        Some(CompileJob { invocation: self, isa, output: self.value_of("-o")?.into() })
    }

    /// From LLVM 24 on, only the triple may name it: `amdgpu11.51-amd-amdhsa` is gfx1151.
    fn isa(&self) -> Option<Isa> {
        if let Some(processor) = self.value_of("-target-cpu") {
            return processor.parse().ok();
        }
        let architecture = self.value_of("-triple")?.split('-').next()?;
        let (major, rest) = architecture.strip_prefix("amdgpu")?.split_once('.')?;
        format!("gfx{major}{rest}").parse().ok()
    }

    pub fn value_of<'a>(&'a self, option: &'a str) -> Option<&'a str> {
        self.values_of(option).next()
    }

    pub fn values_of<'a>(&'a self, option: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.windows(2).filter(move |pair| pair[0] == option).map(|pair| &*pair[1])
    }

    fn expression(&self) -> duct::Expression {
        duct::cmd(&self.0[0], &self.0[1..]).unchecked()
    }
}

impl CompileJob<'_> {
    /// The same job, stopped after the preprocessor.
    pub fn preprocess(&self, into: &Utf8Path) -> Result<()> {
        let words = self.invocation.0.iter().map(|word| match word.as_str() {
            action if ACTIONS.contains(&action) => "-E",
            output if output == self.output => into.as_str(),
            other => other,
        });
        Invocation(words.map(str::to_owned).collect()).run()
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
