//! Reads the two tars inside a Debian package.

use std::io::{self, BufReader, Read};

use camino::Utf8Path;

use super::read::{self, Visitor};

pub const MAGIC: &[u8; 8] = b"!<arch>\n";

pub fn members(path: &Utf8Path, control: Visitor, data: Visitor) -> io::Result<()> {
    let invalid = |cause: &str| io::Error::new(io::ErrorKind::InvalidData, cause);
    let mut file = BufReader::new(fs_err::File::open(path)?);
    file.read_exact(&mut [0; MAGIC.len()])?;
    let mut expected = ["debian-binary", "control.tar", "data.tar"].into_iter().peekable();
    while let Some(&next) = expected.peek() {
        let mut header = [0; 60];
        file.read_exact(&mut header).map_err(|_| invalid(&format!("it ends before its {next}")))?;
        let size = String::from_utf8_lossy(&header[48..58]).trim().parse::<u64>();
        let size = size.map_err(|_| invalid("a member's header is damaged"))?;
        let mut member = file.by_ref().take(size);
        if header.starts_with(next.as_bytes()) {
            match next {
                "control.tar" => read::tar_members(&mut member, control)?,
                "data.tar" => read::tar_members(&mut member, data)?,
                _ => {}
            }
            expected.next();
        } else if !header.starts_with(b"_") {
            return Err(invalid(&format!("another member stands where its {next} should")));
        }
        io::copy(&mut member, &mut io::sink())?;
        if member.limit() > 0 {
            return Err(invalid("it is cut off"));
        }
        io::copy(&mut file.by_ref().take(size % 2), &mut io::sink())?;
    }
    Ok(())
}
