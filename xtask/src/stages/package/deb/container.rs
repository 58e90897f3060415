//! Writes the `ar` archive of deb(5). Each member's size is filled in after the member is written,
//! so no member is held in memory.

use std::io::{BufWriter, Seek, SeekFrom, Write};

use camino::Utf8Path;
use fs_err::File;
use jiff::Timestamp;

use crate::formats::archive::{self, Compressed, Node, Tree, Written};
use crate::formats::manifest::Asset;
use crate::sys::{Result, fault};

const HEADER_SIZE: u64 = 60;
/// The size field has ten digits.
const LARGEST_MEMBER: u64 = 9_999_999_999;

/// Up to this size, xz takes about a minute at worst.
const LARGE: u64 = 64 << 20;

#[derive(Clone, Copy)]
pub enum Compression<'a> {
    Xz,
    /// It takes the blocks of the files that have been compressed already.
    Gzip(&'a Compressed),
}

impl<'a> Compression<'a> {
    /// The compression for a package with the same files as `archive`. xz is slowest on data that
    /// is already compressed, such as the GPU code in an SDK's libraries, and gains nothing there.
    pub fn for_contents_of(archive: &Asset, compressed: &'a Compressed) -> Self {
        let packed = archive.file.size;
        if packed > LARGE && packed > archive.unpacked_size / 2 {
            Self::Gzip(compressed)
        } else {
            Self::Xz
        }
    }

    /// The compression for the runtime package of `archive`. Every release writes that package and
    /// few upgrades download it, so a large one is not worth minutes of xz.
    pub fn for_runtime_of(archive: &Asset, compressed: &'a Compressed) -> Self {
        if archive.file.size > LARGE { Self::Gzip(compressed) } else { Self::Xz }
    }
}

/// Writes a package. `control` has its control files, except for `control` and `md5sums`.
pub fn package(
    paragraph: String,
    mut control: Tree,
    data: &Tree,
    compression: Compression,
    date: Timestamp,
    path: &Utf8Path,
) -> Result<Written> {
    control.insert("control", Node::data(paragraph));
    control.insert("md5sums", Node::data(super::control::md5sums(data)?));
    write(&control, data, compression, date, path)?;
    Written::of_file(path)
}

fn write(
    control: &Tree,
    data: &Tree,
    compression: Compression,
    date: Timestamp,
    path: &Utf8Path,
) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    file.write_all(archive::deb::MAGIC)?;
    member(&mut file, "debian-binary", date, |out| Ok(out.write_all(b"2.0\n")?))?;
    member(&mut file, "control.tar.xz", date, |out| {
        archive::write_tar_xz(control, "./", date, out)
    })?;
    match compression {
        Compression::Xz => member(&mut file, "data.tar.xz", date, |out| {
            archive::write_tar_xz(data, "./", date, out)
        }),
        Compression::Gzip(earlier) => member(&mut file, "data.tar.gz", date, |out| {
            archive::write_tar_gz(data, "./", date, earlier, out).map(drop)
        }),
    }?;
    file.flush()?;
    Ok(file.get_ref().sync_all()?)
}

fn member<W: Write + Seek>(
    file: &mut W,
    name: &str,
    date: Timestamp,
    fill: impl FnOnce(&mut W) -> Result<()>,
) -> Result<()> {
    let start = file.stream_position()?;
    file.write_all(&[b' '; HEADER_SIZE as usize])?;
    fill(file)?;
    let size = file.stream_position()? - start - HEADER_SIZE;
    if size > LARGEST_MEMBER {
        return Err(fault!("{name} has {size} bytes, more than a .deb can hold")
            .help("ship this recipe as an archive only"));
    }
    file.seek(SeekFrom::Start(start))?;
    writeln!(file, "{name:<16}{:<12}0     0     100644  {size:<10}`", date.as_second())?;
    file.seek(SeekFrom::End(0))?;
    if size % 2 == 1 {
        file.write_all(b"\n")?;
    }
    Ok(())
}
