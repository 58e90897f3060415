use crate::sys::{Result, cannot_run};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    TarGz,
    TarXz,
    Zip,
}

const EXTENSIONS: [(&str, Format); 5] = [
    (".tar.gz", Format::TarGz),
    (".tgz", Format::TarGz),
    (".tar.xz", Format::TarXz),
    (".txz", Format::TarXz),
    (".zip", Format::Zip),
];

impl Format {
    /// The name of an archive, less the ending that tells its format.
    pub fn stem(name: &str) -> &str {
        let lower = name.to_ascii_lowercase();
        let stem = EXTENSIONS.iter().find_map(|(extension, _)| lower.strip_suffix(extension));
        stem.map_or(name, |stem| &name[..stem.len()])
    }

    /// The format that a file name asks for, in any letter case.
    pub fn of(name: &str) -> Result<Self> {
        let lower = name.to_ascii_lowercase();
        let found = EXTENSIONS.iter().find(|(extension, _)| lower.ends_with(extension));
        found.map(|(_, format)| *format).ok_or_else(|| {
            cannot_run!("`{name}` does not name an archive format")
                .help("end the name with .tar.gz, .tar.xz or .zip")
        })
    }
}
