//! Tiny models and a sound for smoke tests, written by the tool so that nothing is downloaded.
//!
//! Each model has real, quantized layers and is wired to count: it continues "one two" with
//! "three". A wrong result from any kernel on the way changes the words.

mod llama;
mod tensor;
mod whisper;

use camino::Utf8Path;
use fs_err as fs;

use crate::error::Result;
use crate::types::Values;

const WORDS: [&str; 8] = ["one", "two", "three", "four", "five", "six", "seven", "eight"];

/// Writes the inputs into `folder`, and returns their paths by placeholder.
pub fn write(folder: &Utf8Path) -> Result<Values> {
    fs::create_dir_all(folder)?;
    let inputs = [
        ("llama-model", "llama.gguf", llama::model()),
        ("whisper-model", "whisper.bin", whisper::model()),
        ("audio", "audio.wav", audio()),
    ];
    let mut values = Values::default();
    for (placeholder, name, bytes) in inputs {
        fs::write(folder.join(name), bytes)?;
        values = values.with(placeholder, folder.join(name));
    }
    Ok(values)
}

/// A little over a second of a sawtooth, as 16-bit mono WAV at Whisper's rate.
fn audio() -> Vec<u8> {
    const RATE: u32 = 16_000;
    let samples: Vec<u8> =
        (0..RATE * 5 / 4).flat_map(|n| ((n % 64) as i16 * 256 - 8192).to_le_bytes()).collect();
    let size = samples.len() as u32;
    let pcm_mono = [1u16, 1].map(u16::to_le_bytes).concat();
    let rates = [RATE, RATE * 2].map(u32::to_le_bytes).concat();
    let frame_and_bits = [2u16, 16].map(u16::to_le_bytes).concat();
    let parts: [&[u8]; 10] = [
        b"RIFF",
        &(36 + size).to_le_bytes(),
        b"WAVEfmt ",
        &16u32.to_le_bytes(),
        &pcm_mono,
        &rates,
        &frame_and_bits,
        b"data",
        &size.to_le_bytes(),
        &samples,
    ];
    parts.concat()
}
