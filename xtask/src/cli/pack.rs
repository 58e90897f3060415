//! `pack`: writes any folder as a reproducible archive.

use std::fmt;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

use super::options::Json;
use super::output;
use crate::formats::types::{Sha256, Size};
use crate::pipeline::pack;
use crate::sys::Result;

/// Write a folder as a reproducible archive, with SHA256SUMS
///
/// The folder's name becomes the archive's top folder. Every file gets the date in
/// $SOURCE_DATE_EPOCH, or 2000-01-01 if that is not set.
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock pack my-bundle --out dist/my-bundle.tar.gz")]
pub struct PackArgs {
    /// The folder to pack
    #[arg(value_name = "DIR")]
    folder: Utf8PathBuf,
    /// The archive to write: .tar.gz, .tar.xz or .zip
    #[arg(long, value_name = "FILE")]
    out: Utf8PathBuf,
    /// Split a .tar.gz that is larger than this into parts that Lemonade can join [default without
    /// a value: 1900MiB]
    #[arg(long, value_name = "SIZE", num_args = 0..=1, default_missing_value = "1900MiB")]
    split: Option<Size>,
    #[command(flatten)]
    _json: Json,
}

/// `size` and `sha256` describe the archive before any split.
#[derive(Serialize)]
struct PackReport<'a> {
    files: Vec<PackedFile>,
    size: u64,
    sha256: Sha256,
    #[serde(skip)]
    out: &'a Utf8Path,
}

#[derive(Serialize)]
struct PackedFile {
    name: String,
    size: u64,
    sha256: Sha256,
}

impl fmt::Display for PackReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for file in &self.files {
            writeln!(f, "{}  {}", file.sha256, self.out.with_file_name(&file.name))?;
        }
        Ok(())
    }
}

impl PackArgs {
    pub fn run(self) -> Result<()> {
        let packed = pack::pack(&self.folder, &self.out, self.split)?;
        let mut files = Vec::new();
        for (name, written) in packed.files {
            files.push(PackedFile { name, size: written.size, sha256: written.sha256 });
        }
        let whole = packed.whole;
        output::print(&PackReport {
            files,
            size: whole.size,
            sha256: whole.sha256,
            out: &self.out,
        });
        Ok(())
    }
}
