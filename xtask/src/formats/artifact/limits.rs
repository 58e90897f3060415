//! The limits of what the audit reads.

const MAX_ENTRIES: usize = 1_000_000;
const MAX_BYTES: u64 = 128 << 30;

/// Counts what has been seen against the limits.
#[derive(Default)]
pub struct Limits {
    entries: usize,
    bytes: u64,
    name_bytes: usize,
}

impl Limits {
    pub fn add(&mut self, name_bytes: usize, size: u64) -> Result<(), String> {
        self.entries += 1;
        self.bytes = self.bytes.saturating_add(size);
        self.name_bytes += name_bytes;
        if self.entries > MAX_ENTRIES || self.name_bytes > MAX_ENTRIES * 256 {
            Err(format!(
                "it passes the limit of {MAX_ENTRIES} entries, or of 256 bytes of name for each"
            ))
        } else if self.bytes > MAX_BYTES {
            Err(format!("it passes the limit of {} GiB unpacked", MAX_BYTES >> 30))
        } else {
            Ok(())
        }
    }
}
