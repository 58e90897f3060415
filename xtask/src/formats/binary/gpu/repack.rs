//! Writes a fat binary again with only some of its entries, in the form that it had, so that the
//! runtime that could read the old one can read the new one.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use md5::{Digest, Md5};

use super::Malformed;
use super::fatbin::{ALIGNMENT, Bundle, COMPRESSED, Entry, Method, OVERLAP, PLAIN, Packing};

const CHUNK: u64 = 1 << 20;
/// The size of an entry's offset, size and label length.
const ROW: usize = 24;
const ZSTD_LEVEL: i32 = 9;
/// The ISAs of a family have nearly the same code, so a window of 32 MiB that reaches back to the
/// previous code object stores the next almost for free.
const ZSTD_WINDOW_LOG: u32 = 25;

/// A failure to write is the machine's fault, and must not be taken for a fault of the input.
pub enum Failure {
    Input(Malformed),
    Output(io::Error),
}

impl From<Malformed> for Failure {
    fn from(cause: Malformed) -> Self {
        Self::Input(cause)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

/// The first offset from `free` on that is aligned as `old` was, up to a page.
pub fn aligned_like(old: u64, free: u64) -> u64 {
    free.next_multiple_of(1 << (old | ALIGNMENT).trailing_zeros())
}

/// Appends a bundle with the `kept` entries of `bundle` to `out`.
pub fn append(bundle: &mut Bundle, kept: &[Entry], mut out: &File) -> Result<(), Failure> {
    let plan = Plan::of(kept)?;
    let Some(packing) = bundle.packing else { return plan.write(bundle, &mut out).map(drop) };
    let start = out.stream_position()?;
    let header_len = header(packing, 0, 0, &[0; 8]).len();
    io::copy(&mut io::repeat(0).take(header_len as u64), &mut out)?;
    let digest = match packing.method {
        Method::Zlib => {
            let mut encoder = flate2::write::ZlibEncoder::new(out, flate2::Compression::default());
            let digest = plan.write(bundle, &mut encoder)?;
            encoder.finish()?;
            digest
        }
        Method::Zstd => {
            let mut encoder = zstd::Encoder::new(out, ZSTD_LEVEL)?;
            encoder.window_log(ZSTD_WINDOW_LOG)?;
            encoder.long_distance_matching(true)?;
            encoder.set_pledged_src_size(Some(plan.len))?;
            let digest = plan.write(bundle, &mut encoder)?;
            encoder.finish()?;
            digest
        }
    };
    let total = out.stream_position()? - start;
    out.seek(SeekFrom::Start(start))?;
    // comgr caches what it unbundles under this hash, so the old one must not stay.
    out.write_all(&header(packing, total, plan.len, &digest[..8]))?;
    out.seek(SeekFrom::End(0))?;
    Ok(())
}

fn header(Packing { version, method }: Packing, total: u64, raw_len: u64, hash: &[u8]) -> Vec<u8> {
    let (total, raw_len) = (total.to_le_bytes(), raw_len.to_le_bytes());
    let sizes = match version {
        1 => raw_len[..4].to_vec(),
        2 => [&total[..4], &raw_len[..4]].concat(),
        _ => [total, raw_len].concat(),
    };
    [COMPRESSED, &version.to_le_bytes(), &(method as u16).to_le_bytes(), &sizes, hash].concat()
}

/// The layout of a plain bundle.
struct Plan {
    table: Vec<u8>,
    /// By its old offset, the size and the new offset of each code object. Labels may share one.
    objects: BTreeMap<u64, (u64, u64)>,
    len: u64,
}

impl Plan {
    fn of(entries: &[Entry]) -> Result<Self, Malformed> {
        let rows: usize = entries.iter().map(|entry| ROW + entry.label.len()).sum();
        let table_len = (PLAIN.len() + 8 + rows) as u64;
        let mut objects = BTreeMap::new();
        for entry in entries.iter().filter(|entry| entry.size > 0) {
            if objects.insert(entry.offset, (entry.size, 0)).is_some_and(|old| old.0 != entry.size)
            {
                return Err(OVERLAP.into());
            }
        }
        let mut len = table_len;
        for (old, (size, new)) in &mut objects {
            *new = aligned_like(*old, len);
            len = *new + *size;
        }
        let mut table = [PLAIN, &(entries.len() as u64).to_le_bytes()].concat();
        for entry in entries {
            let offset = if entry.size == 0 { table_len } else { objects[&entry.offset].1 };
            for number in [offset, entry.size, entry.label.len() as u64] {
                table.extend(number.to_le_bytes());
            }
            table.extend(&entry.label);
        }
        Ok(Self { table, objects, len })
    }

    /// Returns the MD5 digest of what it wrote.
    fn write(&self, bundle: &mut Bundle, out: &mut dyn Write) -> Result<Vec<u8>, Failure> {
        let mut digest = Md5::new();
        let mut put = |bytes: &[u8]| {
            digest.update(bytes);
            out.write_all(bytes)
        };
        put(&self.table)?;
        let mut written = self.table.len() as u64;
        for (&old, &(size, new)) in &self.objects {
            put(&vec![0; (new - written) as usize])?;
            bundle.contents.skip_to(old)?;
            for done in (0..size).step_by(CHUNK as usize) {
                put(&bundle.contents.bytes(CHUNK.min(size - done))?)?;
            }
            written = new + size;
        }
        Ok(digest.finalize().to_vec())
    }
}
