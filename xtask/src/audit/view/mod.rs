//! A read-only picture of a folder, archive or package: names, modes, and what each file turned
//! out to be. No member is ever written under its own name.

mod archive;
mod content;
mod entry;
mod folder;
mod paths;
mod tally;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use camino::Utf8Path;

pub use self::content::{Binary, Content, Image};
pub use self::entry::{Entry, File, Kind};
pub use self::paths::{file_name, folder_of, shown, unmounted};
use self::tally::Tally;
use crate::archive::{deb, parts, read};
use crate::binary::Malformed;
use crate::binary::gpu::GpuCode;
use crate::error::{Error, Result};
use crate::types::{Arch, Os};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Container {
    Folder,
    Tar,
    Zip,
    Deb,
}

pub struct View {
    pub container: Container,
    /// Whose rules apply.
    pub os: Os,
    /// By absolute path. A package's files are where they get installed; anything else lies under
    /// `root`, a place that no path in a file can name.
    pub entries: BTreeMap<String, Entry>,
    pub root: &'static str,
    /// Names as the archive states them, and what is wrong with each.
    pub odd_members: Vec<(String, Oddity)>,
    /// Files that keep it from being read to the end, and why.
    pub damage: Vec<(String, String)>,
    /// The files that it was read from, and their sizes.
    pub stored_as: Vec<(String, u64)>,
    control: String,
    /// For Windows: each path, by its lower case.
    folded: BTreeMap<String, String>,
}

/// What the checks of GPU code ask of a file, on either system.
pub struct Payload<'a> {
    pub gpu: &'a Result<GpuCode, Malformed>,
    pub strings: &'a BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Oddity {
    Escapes,
    Repeated,
    BelowNonFolder,
    LinksToNothing,
    Dotted,
    SeveralTops,
}

impl View {
    /// Without `os`, it is for Windows if it has more PE files than ELF files.
    pub fn open(path: &Utf8Path, os: Option<Os>) -> Result<Self> {
        let mut view = Self::read(path)?;
        let images =
            view.files().filter(|(_, file)| matches!(file.content, Content::Image(_))).count();
        let is_windows = images > view.binaries().count() && view.container != Container::Deb;
        view.os = os.unwrap_or(if is_windows { Os::Windows } else { Os::Linux });
        if view.os == Os::Windows {
            view.folded =
                view.entries.keys().map(|path| (path.to_lowercase(), path.clone())).collect();
        }
        Ok(view)
    }

    fn read(path: &Utf8Path) -> Result<Self> {
        let name = path.file_name().unwrap_or_default();
        if fs_err::metadata(path)?.is_dir() {
            return folder::read(path);
        }
        if !path.is_file() {
            return Err(Error::cannot_run(format!("{path} is a device or a pipe"))
                .help("save it to a file first"));
        }
        if let Some(base) = parts::base_of(name) {
            return archive::read_parts(crate::files::parent(path), base);
        }
        let mut head = Vec::new();
        fs_err::File::open(path)?.take(read::HEAD).read_to_end(&mut head)?;
        let named_so =
            |endings: &[&str]| endings.iter().any(|ending| name.to_lowercase().ends_with(ending));
        // One that only has the name is a damaged archive, such as a saved error page.
        let has_name = named_so(&[".tar", "gz", "xz", ".zst", ".zip", ".whl", ".deb"]);
        let container = if head.starts_with(deb::MAGIC) {
            Container::Deb
        } else if read::is_zip(&head) {
            Container::Zip
        } else if read::is_tar(&head) || has_name {
            Container::Tar
        } else {
            return Err(Error::cannot_run(format!(
                "{path} is not an archive that crossdock reads"
            ))
            .help("name a folder, a .tar.gz, .tar.xz, .tar.zst, .zip, .partcount or .deb"));
        };
        archive::read(path, container)
    }

    fn new(container: Container) -> Self {
        Self {
            container,
            os: Os::Linux,
            folded: BTreeMap::new(),
            entries: BTreeMap::new(),
            root: if container == Container::Deb { "" } else { paths::MOUNT },
            odd_members: Vec::new(),
            damage: Vec::new(),
            stored_as: Vec::new(),
            control: String::new(),
        }
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, &File)> {
        self.entries.iter().filter_map(|(path, entry)| Some((path.as_str(), entry.file()?)))
    }

    /// The programs and libraries that parsed, for whichever CPU.
    pub fn binaries(&self) -> impl Iterator<Item = (&str, &Binary)> {
        self.files().filter_map(|(path, file)| Some((path, file.binary()?)))
    }

    /// The Windows programs and DLLs that parsed. For Linux they are data, as in Python's packages.
    pub fn images(&self) -> impl Iterator<Item = (&str, &Image)> {
        self.files()
            .filter(|_| self.os == Os::Windows)
            .filter_map(|(path, file)| Some((path, file.image()?)))
    }

    /// Of the programs and libraries of its own system.
    pub fn payloads(&self) -> impl Iterator<Item = (&str, Payload<'_>)> {
        let elf = self
            .binaries()
            .filter(|_| self.os == Os::Linux)
            .map(|(path, Binary { gpu, strings, .. })| (path, Payload { gpu, strings }));
        elf.chain(
            self.images()
                .map(|(path, Image { gpu, strings, .. })| (path, Payload { gpu, strings })),
        )
    }

    /// The CPU that most of its files are for.
    pub fn main_arch(&self) -> Option<Arch> {
        let count = |arch: &Arch| {
            let of_files = self
                .binaries()
                .map(|(_, binary)| binary.elf.identity.arch())
                .chain(self.images().map(|(_, image)| image.pe.arch()));
            of_files.filter(|each| *each == Some(*arch)).count()
        };
        [Arch::Arm64, Arch::Amd64].into_iter().max_by_key(count)
    }

    /// A field of a package's control file, on one line.
    pub fn control_field(&self, name: &str) -> Option<String> {
        deb::field(&self.control, name)
    }
}
