//! SHA-256 digests and git commit hashes.

use std::io::{self, BufReader, Read, Write};
use std::str::FromStr;

use camino::Utf8Path;
use derive_more::Display;
use sha2::Digest as _;

/// A SHA-256 digest. It is written as lower-case hex, and parsed in either case, with or without a
/// `sha256:` prefix.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("{}", hex::encode(_0))]
pub struct Sha256([u8; 32]);

impl Sha256 {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(sha2::Sha256::digest(bytes).into())
    }

    pub fn of_reader(reader: impl Read) -> io::Result<Self> {
        let mut hasher = HashingWriter::new(io::sink());
        io::copy(&mut BufReader::with_capacity(1 << 18, reader), &mut hasher)?;
        Ok(hasher.finish().0)
    }

    pub fn of_file(path: &Utf8Path) -> io::Result<Self> {
        Self::of_reader(fs_err::File::open(path)?)
    }

    pub fn bytes(&self) -> [u8; 32] {
        self.0
    }

    /// A cache key: 16 hex digits of the digest of `inputs` as JSON.
    pub fn key(inputs: &impl serde::Serialize) -> String {
        hex::encode(&Self::of(crate::sys::json::text(inputs)).0[..8])
    }
}

impl FromStr for Sha256 {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_ascii_lowercase();
        let mut bytes = [0; 32];
        hex::decode_to_slice(lower.strip_prefix("sha256:").unwrap_or(&lower), &mut bytes)
            .map_err(|_| format!("{text:?} is not a SHA-256 digest, which has 64 hex digits"))?;
        Ok(Self(bytes))
    }
}

/// A writer that hashes and counts the bytes that it passes on.
pub struct HashingWriter<W> {
    inner: W,
    hasher: sha2::Sha256,
    size: u64,
}

impl<W: Write> HashingWriter<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, hasher: sha2::Sha256::new(), size: 0 }
    }

    pub fn get_ref(&self) -> &W {
        &self.inner
    }

    pub fn finish(self) -> (Sha256, u64) {
        (Sha256(self.hasher.finalize().into()), self.size)
    }
}

impl<W: Write> Write for HashingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..count]);
        self.size += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// A full git commit hash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
#[display("{}", hex::encode(_0))]
pub struct Commit([u8; 20]);

impl Commit {
    /// Nine digits, as a full clone of llama.cpp abbreviates it.
    pub fn short(&self) -> String {
        self.to_string()[..9].to_owned()
    }
}

impl FromStr for Commit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut bytes = [0; 20];
        hex::decode_to_slice(text, &mut bytes)
            .map_err(|_| format!("{text:?} is not a full commit hash, which has 40 hex digits"))?;
        Ok(Self(bytes))
    }
}

super::stored_as_text!(Sha256, Commit);

#[cfg(test)]
mod tests {
    use super::*;

    /// The first example of FIPS 180-2.
    const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    #[test]
    fn digests_read_as_people_write_them() {
        assert_eq!(Sha256::of_reader(&b"abc"[..]).unwrap().to_string(), ABC);
        for written in [ABC.to_owned(), ABC.to_uppercase(), format!("sha256:{ABC}")] {
            assert_eq!(written.parse(), Ok(Sha256::of("abc")));
        }
        assert!(ABC[1..].parse::<Sha256>().is_err());
    }
}
