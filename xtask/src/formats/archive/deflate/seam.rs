//! libdeflate is three times as fast as zlib, but ends every stream. Python's tarfile, for one,
//! reads only the first stream of a gzip file, so each is opened again for the next to continue it.

use std::io;

use libz_rs_sys as zlib;

/// What follows the three header bits of an empty stored block, from the next whole byte.
const EMPTY_STORED_BLOCK: [u8; 4] = [0, 0, 0xff, 0xff];
/// The fields of zlib's `data_type`.
const UNUSED_BITS: i32 = 63;
const IN_LAST_BLOCK: i32 = 64;
const AT_END_OF_BLOCK: i32 = 128;

/// Takes the mark off the last block of `stream`, and fills its last byte as a flush would.
/// `room` must be longer than what the stream unpacks to.
pub fn reopen(stream: &mut Vec<u8>, room: &mut [u8]) -> io::Result<()> {
    let (start, end) = last_block(stream, room)
        .ok_or_else(|| io::Error::other("the compressor wrote a stream that cannot be read"))?;
    stream[start / 8] &= !(1 << (start % 8));
    stream.resize((end + 3).div_ceil(8), 0);
    stream.extend(EMPTY_STORED_BLOCK);
    Ok(())
}

/// Where the last block starts and ends, in bits.
#[expect(unsafe_code, reason = "only zlib's C interface tells where in a byte a block ends")]
fn last_block(stream: &[u8], unpacked: &mut [u8]) -> Option<(usize, usize)> {
    let mut z = zlib::z_stream {
        next_in: stream.as_ptr(),
        avail_in: stream.len().try_into().ok()?,
        next_out: unpacked.as_mut_ptr(),
        avail_out: unpacked.len().try_into().ok()?,
        ..Default::default()
    };
    let (mut start, mut end) = (0, None);
    // SAFETY: `z` stays in place from its initialisation to its end, and both of its buffers are
    // borrowed for that long, with their true lengths.
    unsafe {
        if zlib::inflateInit2_(&mut z, -15, zlib::zlibVersion(), size_of_val(&z) as i32)
            != zlib::Z_OK
        {
            return None;
        }
        while end.is_none() && zlib::inflate(&mut z, zlib::Z_BLOCK) == zlib::Z_OK {
            let position =
                (stream.len() - z.avail_in as usize) * 8 - (z.data_type & UNUSED_BITS) as usize;
            match (z.data_type & AT_END_OF_BLOCK != 0, z.data_type & IN_LAST_BLOCK != 0) {
                (true, true) => end = Some(position),
                (true, false) => start = position,
                (false, _) => {}
            }
        }
        zlib::inflateEnd(&mut z);
    }
    Some((start, end?))
}
