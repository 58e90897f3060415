//! A Whisper model in whisper.cpp's format. The encoder does real work on the audio; the decoder's
//! position embeddings spell out the words.

use super::tensor::{Tensor, pattern};
use super::{WORDS, check_rows, check_size, within};
use crate::formats::recipe::{Encoding, WhisperModel};

const MAGIC: usize = 0x6767_6d6c;
const ENGLISH_TOKENS: usize = 51_864;
const TEXT_POSITIONS: usize = 128;
const FREQUENCIES: usize = 201;

pub fn check(model: &WhisperModel) -> Result<(), String> {
    let &WhisperModel { tokens, width, heads, .. } = model;
    // whisper.cpp identifies the special tokens by their position.
    within("tokens", tokens, ENGLISH_TOKENS..=ENGLISH_TOKENS + 2)?;
    within("width", width, 256..=2048)?;
    within("heads", heads, 1..=width)?;
    within("mels", model.mels, 80..=128)?;
    within("audio-positions", model.audio_positions, 64..=1500)?;
    within("prompt-tokens", model.prompt_tokens, 1..=TEXT_POSITIONS / 2)?;
    if !width.is_multiple_of(16 * heads) {
        return Err("`width` must be a multiple of 16 times `heads`".to_owned());
    }
    check_rows("each matrix", width, model.weights)?;
    check_size(width * (tokens + 31 * width))
}

fn end_of_text(model: &WhisperModel) -> usize {
    if model.tokens == ENGLISH_TOKENS { 50_256 } else { 50_257 }
}

/// The words come last. whisper.cpp adds the probabilities up in order and in single precision, so
/// the many small ones would be lost after a large one.
fn first_word(model: &WhisperModel) -> usize {
    end_of_text(model) - WORDS.len()
}

pub fn write(model: &WhisperModel) -> Vec<u8> {
    let &WhisperModel { tokens, width, heads, mels, .. } = model;
    // The thousands digit is the version of the quantized formats.
    let file_type = 2000 + model.weights.file_type();
    let layers = 1;
    let [audio, text] =
        [model.audio_positions, TEXT_POSITIONS].map(|count| [count, width, heads, layers]);
    let mut file = numbers(&[&[MAGIC, tokens][..], &audio, &text, &[mels, file_type]].concat());
    file.extend(numbers(&[mels, FREQUENCIES]));
    let filter = |mel, frequency| if frequency / 2 == mel { 0.01 } else { 0.0 };
    file.extend(Tensor::floats("", &[FREQUENCIES, mels], filter).data);

    // The lone space is there because the decoder looks it up.
    let mut pieces = vec![" ".to_owned()];
    pieces.resize(first_word(model), String::new());
    pieces.extend(WORDS.map(|word| format!(" {word}")));
    file.extend(numbers(&[pieces.len()]));
    for piece in pieces {
        file.extend(numbers(&[piece.len()]));
        file.extend(piece.bytes());
    }
    for tensor in encoder(model).into_iter().chain(decoder(model)) {
        let tensor_type = tensor.encoding.tensor_type();
        file.extend(numbers(&[tensor.shape.len(), tensor.name.len(), tensor_type]));
        file.extend(numbers(&tensor.shape));
        file.extend(tensor.name.bytes());
        file.extend(tensor.data);
    }
    file
}

fn encoder(model: &WhisperModel) -> Vec<Tensor> {
    let width = model.width;
    let positions = [width, model.audio_positions];
    let mut tensors = vec![Tensor::around("encoder.positional_embedding", &positions, 0.0, 1.0)];
    let encoding = if model.weights == Encoding::F32 { Encoding::F32 } else { Encoding::F16 };
    for (name, inputs, gain) in [("encoder.conv1", model.mels, 2.0), ("encoder.conv2", width, 1.3)]
    {
        let weight =
            Tensor::random(&format!("{name}.weight"), encoding, &[3 * inputs, width], gain);
        tensors.push(Tensor { shape: vec![3, inputs, width], ..weight });
        tensors.push(Tensor::around(&format!("{name}.bias"), &[1, width], 0.0, 1.0));
    }
    tensors.extend(norm("encoder.ln_post", width, 1.0));
    tensors.extend(block("encoder", &["attn"], model));
    tensors
}

fn decoder(model: &WhisperModel) -> Vec<Tensor> {
    let &WhisperModel { tokens, width, weights, .. } = model;
    let first_word = first_word(model);
    // Half as strong as the position, so that a wrong embedding moves the result.
    let embedding = |token: usize| {
        let is_said = (first_word..=end_of_text(model)).contains(&token);
        is_said.then_some(move |column| 0.75 * pattern(token - first_word + 1, column))
    };
    // The prompt's last position selects the first word, and outweighs the token at that position.
    let spelled = |position: usize, column| {
        let word = (position + 1).saturating_sub(model.prompt_tokens).min(WORDS.len());
        1.5 * pattern(word + 1, column)
    };
    let mut tensors = vec![
        Tensor::of_rows("decoder.token_embedding.weight", weights, &[width, tokens], embedding),
        Tensor::floats("decoder.positional_embedding", &[width, TEXT_POSITIONS], spelled),
    ];
    // The embeddings are the output matrix too. At this scale a word has a logit near 13, against
    // 50,000 tokens at 0. It is likely, but not so certain that its probability would print as 1.
    tensors.extend(norm("decoder.ln", width, 32.0 / width as f32));
    tensors.extend(block("decoder", &["attn", "cross_attn"], model));
    tensors
}

fn block(side: &str, attentions: &[&str], model: &WhisperModel) -> Vec<Tensor> {
    let &WhisperModel { width, weights, .. } = model;
    let name = |part: &str| format!("{side}.blocks.0.{part}");
    let linear = |part: &str, [inputs, outputs]: [usize; 2], gain| {
        [
            Tensor::random(&name(&format!("{part}.weight")), weights, &[inputs, outputs], gain),
            Tensor::around(&name(&format!("{part}.bias")), &[outputs], 0.0, 1.0),
        ]
    };
    let mut tensors = Vec::from(norm(&name("mlp_ln"), width, 1.0));
    tensors.extend(linear("mlp.0", [width, 4 * width], 0.75));
    tensors.extend(linear("mlp.2", [4 * width, width], 1.5));
    for attention in attentions {
        tensors.extend(norm(&name(&format!("{attention}_ln")), width, 1.0));
        let key = name(&format!("{attention}.key.weight"));
        tensors.push(Tensor::random(&key, weights, &[width; 2], 0.75));
        // Cross-attention is the encoder's only way to the result. Unless it picks a few audio
        // positions, their errors average out.
        let sharpness = if *attention == "cross_attn" { 4.5 } else { 1.5 };
        for (part, gain) in [("query", sharpness), ("value", 1.5), ("out", 0.75)] {
            tensors.extend(linear(&format!("{attention}.{part}"), [width; 2], gain));
        }
    }
    tensors
}

fn norm(name: &str, width: usize, factor: f32) -> [Tensor; 2] {
    [("weight", 1.0), ("bias", 0.0)]
        .map(|(part, middle)| Tensor::around(&format!("{name}.{part}"), &[width], middle, factor))
}

fn numbers(values: &[usize]) -> Vec<u8> {
    values.iter().flat_map(|value| (*value as u32).to_le_bytes()).collect()
}
