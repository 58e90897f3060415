//! Small models and an audio clip for smoke tests. The tool generates them, so nothing is
//! downloaded.
//!
//! Each model is wired to count: it continues "one two" with "three". Its layers add noise that is
//! about as strong as that signal. The words therefore survive rounding, while a wrong result from
//! any kernel moves the probabilities, which the GPU tests compare with the CPU's.
//!
//! # Tolerances
//!
//! A GPU test passes if the root mean square of the differences between the GPU's numbers and the
//! CPU's is within the recipe's `tolerance`. Both backends read the same encoded weights, so they
//! differ only in how they round activations and sums. The error of one matrix product is:
//!
//! - Q4_0 and Q8_0: the CPU rounds activations to 8 bits, in blocks of 32. A block's largest value
//!   is about 2.3 times its typical one, which gives 2.3 / 127 / √12 = 0.5%.
//! - F16: the CPU adds in half precision, in runs of 16, which gives about 2⁻¹¹ × √(16 / 3) = 0.1%.
//!
//! About 15 products lie between the input and the logits. Their errors are independent, so they
//! grow by √15. The part of a logit that they affect has a size near 1. The tolerance is three to
//! four times the resulting estimate:
//!
//! | Weights    | Expected | Allowed | Measured on the simulated Adreno |
//! |------------|----------|---------|----------------------------------|
//! | Q4_0, Q8_0 | 0.02     | 0.06    | 0.007 to 0.016                   |
//! | F16        | 0.004    | 0.015   | 0.002 to 0.004                   |
//!
//! Q4_K shows about 0.03, because the CPU rounds its activations in blocks of 256, which share one
//! scale.

mod encoding;
mod llama;
pub mod operators;
mod tensor;
mod whisper;

use std::ops::RangeInclusive;

use camino::Utf8Path;
use fs_err as fs;

use crate::formats::recipe::{Encoding, LlamaModel, Smoke, TestModel, WhisperModel};
use crate::formats::types::Values;
use crate::sys::Result;

/// The prefixes of the environment variables that ggml and its engines read.
pub const VARIABLE_PREFIXES: [&str; 3] = ["GGML_", "LLAMA_", "WHISPER_"];

const WORDS: [&str; 8] = ["one", "two", "three", "four", "five", "six", "seven", "eight"];

/// Models must stay small, because they are built in memory and run under emulation.
const MAX_WEIGHTS: usize = 1 << 28;

/// A placeholder, the name of its file, and what makes the file.
type Input = (&'static str, &'static str, fn() -> Vec<u8>);

const INPUTS: [Input; 6] = [
    ("llama-model", "llama.gguf", || default_llama(Encoding::Q4_0)),
    ("llama-model-eight-bit", "llama-q8_0.gguf", || default_llama(Encoding::Q8_0)),
    ("llama-model-half", "llama-f16.gguf", || default_llama(Encoding::F16)),
    ("whisper-model", "whisper.bin", || default_whisper(Encoding::Q4_0)),
    ("whisper-model-half", "whisper-f16.bin", || default_whisper(Encoding::F16)),
    ("audio", "audio.wav", audio),
];

fn default_llama(weights: Encoding) -> Vec<u8> {
    llama::write(&LlamaModel { weights, ..LlamaModel::default() })
}

fn default_whisper(weights: Encoding) -> Vec<u8> {
    whisper::write(&WhisperModel { weights, ..WhisperModel::default() })
}

/// Validates a model's shape. The error says why such a model cannot be written.
pub fn check_model(model: &TestModel) -> Result<(), String> {
    match model {
        TestModel::Llama(model) => llama::check(model),
        TestModel::Whisper(model) => whisper::check(model),
    }
}

/// The bytes of the model's file.
pub fn model_file(model: &TestModel) -> Result<Vec<u8>, String> {
    check_model(model)?;
    Ok(match model {
        TestModel::Llama(model) => llama::write(model),
        TestModel::Whisper(model) => whisper::write(model),
    })
}

fn within(key: &str, value: usize, range: RangeInclusive<usize>) -> Result<(), String> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(format!("`{key}` is {value}, but must be from {} to {}", range.start(), range.end()))
}

fn check_rows(matrix: &str, length: usize, encoding: Encoding) -> Result<(), String> {
    let block = encoding.block_length();
    if length.is_multiple_of(block) {
        return Ok(());
    }
    Err(format!("{matrix} has rows of {length}, and {encoding} needs a multiple of {block}"))
}

fn check_size(weights: usize) -> Result<(), String> {
    if weights <= MAX_WEIGHTS {
        return Ok(());
    }
    Err(format!("it has {weights} weights, and the limit is {MAX_WEIGHTS}"))
}

/// Writes the inputs that the tests use into `folder`, and returns their paths by placeholder.
pub fn write_test_inputs(folder: &Utf8Path, smoke: &Smoke) -> Result<Values> {
    fs::create_dir_all(folder)?;
    let mut values = Values::default();
    for (placeholder, name, make) in INPUTS {
        if smoke.all_commands().any(|command| command.mentions(placeholder)) {
            fs::write(folder.join(name), make())?;
        }
        values = values.with(placeholder, folder.join(name));
    }
    Ok(values)
}

/// A little over a second of a sawtooth that rises in pitch, as 16-bit mono WAV at Whisper's rate.
fn audio() -> Vec<u8> {
    const RATE: u32 = 16_000;
    let sample = |n: u32| ((n + n * n / 4096) % 64) as i16 * 256 - 8192;
    let samples: Vec<u8> = (0..RATE * 5 / 4).flat_map(|n| sample(n).to_le_bytes()).collect();
    let size = samples.len() as u32;
    let pcm_mono = [1u16, 1].map(u16::to_le_bytes).concat();
    let rates = [RATE, RATE * 2].map(u32::to_le_bytes).concat();
    let frame_and_bits = [2u16, 16].map(u16::to_le_bytes).concat();
    let format = [&b"fmt "[..], &16u32.to_le_bytes(), &pcm_mono, &rates, &frame_and_bits].concat();
    let data = [&b"data"[..], &size.to_le_bytes(), &samples].concat();
    let parts: [&[u8]; 5] = [b"RIFF", &(36 + size).to_le_bytes(), b"WAVE", &format, &data];
    parts.concat()
}
