//! Writes and finds split archives, named as Lemonade expects: `<base>.partcount` holds the number
//! of parts, and the `<base>.partNN-of-MM.tar.gz` files are slices of one gzip stream.

use std::io::{self, BufWriter, Read, Write};

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;

use super::{Format, Members, Packed, Written};
use crate::formats::types::{HashingWriter, Sha256, Size};
use crate::sys::{Error, Result, cannot_run, files, pattern};

const MAX_PARTS: usize = 99;

pattern!(NAME = r"^(?<base>.+)\.(partcount|part[0-9]+(-of-[0-9]+)?\.tar\.gz)$");

pub struct Parts {
    pub paths: Vec<Utf8PathBuf>,
}

/// A file of the set, and what is wrong with it.
pub struct PartError {
    pub name: String,
    pub cause: String,
}

/// The base name of a split archive, if `name` is one of its files.
pub fn base_of(name: &str) -> Option<&str> {
    Some(NAME.captures(name)?.name("base")?.as_str())
}

/// Rejects a split that Lemonade could not join.
pub fn check(name: &str, size: Size) -> Result<()> {
    if super::Format::of(name)? != super::Format::TarGz {
        return Err(cannot_run!("{name} cannot be split").help("only a .tar.gz can"));
    }
    if size.0 == 0 {
        return Err(
            Error::cannot_run("a part cannot have size 0").help("give a size such as 1900MiB")
        );
    }
    Ok(())
}

/// An archive's name without its extension.
pub fn base_for(name: &str) -> &str {
    let lower = name.to_ascii_lowercase();
    &name[..lower.strip_suffix(".tar.gz").or(lower.strip_suffix(".tgz")).unwrap_or(&lower).len()]
}

pub fn counter_name(base: &str) -> String {
    format!("{base}.partcount")
}

pub fn part_name(base: &str, number: usize, count: usize) -> String {
    format!("{base}.part{number:02}-of-{count:02}.tar.gz")
}

impl Parts {
    /// Finds all parts in `folder`. The inner error lists the files that are missing or
    /// inconsistent.
    pub fn find(folder: &Utf8Path, base: &str) -> Result<Result<Self, Vec<PartError>>> {
        let counter = counter_name(base);
        let problem = |name: &str, cause: &str| PartError {
            name: name.to_owned(),
            cause: format!("{name} {cause}"),
        };
        let mut text = Vec::new();
        match fs::File::open(folder.join(&counter)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Err(vec![problem(&counter, "is missing")]));
            }
            other => other?.take(64).read_to_end(&mut text)?,
        };
        let digits = text.trim_ascii_end();
        let count = if digits.iter().all(u8::is_ascii_digit) {
            String::from_utf8_lossy(digits).parse().ok()
        } else {
            None
        };
        let Some(count) = count.filter(|count| (1..=MAX_PARTS).contains(count)) else {
            return Ok(Err(vec![problem(
                &counter,
                &format!("does not hold a number from 1 to {MAX_PARTS}"),
            )]));
        };

        let names: Vec<String> = (1..=count).map(|number| part_name(base, number, count)).collect();
        let mut unlisted = files::list(folder)?;
        unlisted.retain(|name| {
            base_of(name) == Some(base) && *name != counter && !names.contains(name)
            // A killed `pack` leaves dangling symlinks for the files of the inactive set.
            && folder.join(name).exists()
        });
        let absent: Vec<&String> =
            names.iter().filter(|name| !folder.join(name).is_file()).collect();
        if !unlisted.is_empty() {
            let cause =
                format!("says {count} parts, but the folder also has {}", unlisted.join(", "));
            return Ok(Err(vec![problem(&counter, &cause)]));
        }
        if !absent.is_empty() {
            return Ok(Err(absent.iter().map(|name| problem(name, "is missing")).collect()));
        }
        Ok(Ok(Self { paths: names.iter().map(|name| folder.join(name)).collect() }))
    }

    /// A reader of all parts, concatenated.
    pub fn joined(&self) -> io::Result<impl Read + Send> {
        let mut joined: Box<dyn Read + Send> = Box::new(io::empty());
        for path in &self.paths {
            joined = Box::new(joined.chain(fs::File::open(path)?));
        }
        Ok(joined)
    }
}

/// Cuts a stream into parts as it is written, and hashes each part.
struct Splitter<'a> {
    folder: &'a Utf8Path,
    limit: u64,
    /// The current part, and how many more bytes fit in it. A part is opened on its first byte, so
    /// that none is empty.
    open: Option<(HashingWriter<BufWriter<fs::File>>, u64)>,
    closed: Vec<Written>,
}

/// Writes `tree` into `folder` as `name`, or as parts and a .partcount file if it is larger than
/// `limit`. `folder` must be a scratch folder, because a failure leaves partial files in it.
pub fn write_split(
    tree: &dyn Members,
    time: jiff::Timestamp,
    folder: &Utf8Path,
    name: &str,
    limit: Size,
) -> Result<Packed> {
    let mut splitter = Splitter { folder, limit: limit.0, open: None, closed: Vec::new() };
    let packed = super::stream(tree, Format::TarGz, time, &mut splitter)?;
    splitter.close()?;
    let count = splitter.closed.len();
    if count == 1 {
        fs::rename(numbered(folder, 0), folder.join(name))?;
        return Ok(packed);
    }
    let base = base_for(name);
    let mut pieces = Vec::new();
    for (index, written) in splitter.closed.into_iter().enumerate() {
        let part = part_name(base, index + 1, count);
        fs::rename(numbered(folder, index), folder.join(&part))?;
        pieces.push((part, written));
    }
    let counter = counter_name(base);
    let text = format!("{count}\n");
    fs::write(folder.join(&counter), &text)?;
    pieces.push((counter, Written { sha256: Sha256::of(&text), size: text.len() as u64 }));
    Ok(Packed { pieces, ..packed })
}

fn numbered(folder: &Utf8Path, index: usize) -> Utf8PathBuf {
    folder.join(format!(".part{index}"))
}

impl Splitter<'_> {
    fn close(&mut self) -> io::Result<()> {
        let Some((mut part, _)) = self.open.take() else { return Ok(()) };
        part.flush()?;
        part.get_ref().get_ref().sync_all()?;
        let (sha256, size) = part.finish();
        self.closed.push(Written { sha256, size });
        Ok(())
    }
}

impl Write for Splitter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.is_empty() {
            return Ok(0);
        }
        let (part, room) = match &mut self.open {
            Some(open) => open,
            None if self.closed.len() == MAX_PARTS => {
                return Err(io::Error::other(format!(
                    "the archive needs more than {MAX_PARTS} parts of {}; choose larger parts",
                    Size(self.limit)
                )));
            }
            None => {
                let file = fs::File::create(numbered(self.folder, self.closed.len()))?;
                self.open.insert((HashingWriter::new(BufWriter::new(file)), self.limit))
            }
        };
        let count = part.write(&bytes[..(*room).min(bytes.len() as u64) as usize])?;
        *room -= count as u64;
        if *room == 0 {
            self.close()?;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
