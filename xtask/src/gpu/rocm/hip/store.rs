//! Compiled device code, as `<isa>/<digest of all that it depends on>`. Two stores are joined by
//! copying one into the other. The host's half of each source is kept in the same way, under `host/`.

use std::io::{self, BufRead, BufReader, Write};

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;

use super::Settings;
use super::driver::CompileJob;
use crate::formats::types::{HashingWriter, Sha256};
use crate::sys::{Result, files, ui};

/// Enters each key, so that a later format never misreads an entry.
const SCHEMA: u32 = 1;
const HOST: &str = "host";

/// One job's place in the store. The file holds the digest of the code, then the code.
pub struct StoreEntry(Utf8PathBuf);

impl StoreEntry {
    pub fn of(settings: &Settings, job: &CompileJob, scratch: &Utf8Path) -> Result<Self> {
        let anywhere = |text: &str| {
            let text = text.replace(r"\\", "/").replace('\\', "/");
            settings
                .places
                .iter()
                .fold(text, |text, place| text.replace(&place.as_str().replace('\\', "/"), "\0"))
        };
        let mut key = HashingWriter::new(io::sink());
        writeln!(key, "{SCHEMA} {}", settings.compiler)?;
        for word in job.invocation.0.iter().filter(|word| *word != job.output) {
            // The host's job embeds what earlier jobs wrote, under names that never repeat.
            match word.find(scratch.as_str()).map(|start| word.split_at(start)) {
                Some((option, file)) => {
                    writeln!(key, "{option:?} {}", Sha256::of_file(file.into())?)?
                }
                None => writeln!(key, "{:?}", anywhere(word))?,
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
            // Only in a line marker is a path not part of the program.
            match line? {
                marker if marker.starts_with(b"# ") => {
                    key.write_all(anywhere(&String::from_utf8_lossy(&marker)).as_bytes())?
                }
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
        // So that what a run has not used can be trimmed. A store may be read-only.
        let opened = std::fs::File::options().write(true).open(&self.0);
        let _ = opened.and_then(|file| file.set_modified(std::time::SystemTime::now()));
        Ok(true)
    }

    pub fn keep(&self, output: &Utf8Path) -> Result<()> {
        let code = fs::read(output)?;
        files::write(&self.0, [&Sha256::of(&code).bytes(), &code[..]].concat())
    }
}
