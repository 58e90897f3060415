//! Strips the files that were built, and extracts their debug symbols.

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use jiff::Timestamp;

use crate::formats::archive::Node;
use crate::formats::binary::{Bytes, Section, Sections};
use crate::stages::toolchain::Toolchain;
use crate::sys::{Command, Result, fault, files};

pub struct Stripper<'a> {
    pub toolchain: &'a Toolchain,
    pub date: Timestamp,
    /// Where the copies are written.
    pub staging: &'a Utf8Path,
}

impl Stripper<'_> {
    /// A copy without symbols, or the file itself if the toolchain leaves no symbols in it.
    pub fn stripped(&self, name: &str, file: &Utf8Path) -> Result<Utf8PathBuf> {
        self.strip(&["--strip-unneeded", "--remove-section=.comment"], file, name)
    }

    /// The file's build ID, and a copy that has only its symbols and line tables.
    pub fn symbols(&self, name: &str, file: &Utf8Path) -> Result<(String, Node)> {
        let opened = fs_err::File::open(file)?;
        let sections = Sections::read(Bytes::of(opened.file())?);
        let sections = sections.filter(|all| matches!(all.get(Section::LINE_TABLES), Ok(Some(_))));
        let id = sections.and_then(|sections| sections.build_id()).ok_or_else(|| {
            fault!("{name} lacks line tables or a build ID, so its crashes could not be debugged")
                .help("remove -s, -g0 or --build-id=none from the project's flags, or turn `debug-symbols` off")
        })?;
        let copy = self.strip(&["--only-keep-debug"], file, &format!("{name}.debug"))?;
        Ok((id, Node::on_disk(&copy)?.executable(false)))
    }

    fn strip(&self, options: &[&str], file: &Utf8Path, name: &str) -> Result<Utf8PathBuf> {
        let Some(strip) = self.toolchain.strip() else { return Ok(file.to_owned()) };
        let copy = self.staging.join(name);
        let command = Command::new(strip).args(options).args(["-o", copy.as_str(), file.as_str()]);
        // A PE file holds the time at which it was last written.
        let command = command.env("SOURCE_DATE_EPOCH", self.date.as_second());
        let folders = [self.staging, files::parent(file)].map(|folder| (folder, folder));
        self.toolchain.enter(command, &folders)?.run(Duration::MAX).map(|_| copy)
    }
}
