//! A one-layer English Whisper model in whisper.cpp's format. The encoder does real work on the
//! audio; the decoder's position embeddings spell out the words.

use super::WORDS;
use super::tensor::{Tensor, WIDTH, pattern};

const MAGIC: usize = 0x6767_6d6c;
/// whisper.cpp knows the special tokens by their place in a vocabulary of this size.
const TOKENS: usize = 51_864;
const END_OF_TEXT: usize = 50_256;
/// Two seconds rather than thirty, which keeps emulation quick.
const AUDIO_POSITIONS: usize = 100;
const TEXT_POSITIONS: usize = 64;
const MELS: usize = 80;
const FREQUENCIES: usize = 201;
/// Mostly Q4_0, in version 2 of the quantized formats.
const FILE_TYPE: usize = 2002;

pub fn model() -> Vec<u8> {
    let (heads, layers) = (1, 1);
    let mut file = numbers(&[
        MAGIC,
        TOKENS,
        AUDIO_POSITIONS,
        WIDTH,
        heads,
        layers,
        TEXT_POSITIONS,
        WIDTH,
        heads,
        layers,
        MELS,
        FILE_TYPE,
    ]);
    file.extend(numbers(&[MELS, FREQUENCIES]));
    file.extend(
        Tensor::floats(
            "",
            &[FREQUENCIES, MELS],
            |mel, frequency| if frequency / 2 == mel { 0.01 } else { 0.0 },
        )
        .data,
    );

    // The lone space is there because the decoder looks it up. It names the other tokens itself.
    let pieces: Vec<String> = WORDS.iter().chain(&[""]).map(|word| format!(" {word}")).collect();
    file.extend(numbers(&[pieces.len()]));
    for piece in pieces {
        file.extend(numbers(&[piece.len()]));
        file.extend(piece.bytes());
    }
    for tensor in encoder().into_iter().chain(decoder()) {
        file.extend(numbers(&[tensor.shape.len(), tensor.name.len(), tensor.kind as usize]));
        file.extend(numbers(&tensor.shape));
        file.extend(tensor.name.bytes().chain(tensor.data));
    }
    file
}

fn encoder() -> Vec<Tensor> {
    let mut tensors = vec![zeros("encoder.positional_embedding", &[WIDTH, AUDIO_POSITIONS])];
    for (name, inputs) in [("encoder.conv1", MELS), ("encoder.conv2", WIDTH)] {
        tensors.push(Tensor::faint_halves(&format!("{name}.weight"), &[3, inputs, WIDTH]));
        tensors.push(zeros(&format!("{name}.bias"), &[1, WIDTH]));
    }
    tensors.extend(norm("encoder.ln_post"));
    tensors.extend(block("encoder", &["attn"]));
    tensors
}

fn decoder() -> Vec<Tensor> {
    let end = WORDS.len() + 1;
    let pattern_of = |token| {
        if token == END_OF_TEXT { Some(end) } else { (token < WORDS.len()).then_some(token + 1) }
    };
    // Two tokens of prompt come first, so position 1 gives the first word. The position outweighs
    // the token that is already there.
    let spelled = |position: usize, column| 4.0 * f32::from(pattern(position.min(end), column));
    let mut tensors = vec![
        Tensor::patterns("decoder.token_embedding.weight", TOKENS, pattern_of),
        Tensor::floats("decoder.positional_embedding", &[WIDTH, TEXT_POSITIONS], spelled),
    ];
    tensors.extend(norm("decoder.ln"));
    tensors.extend(block("decoder", &["attn", "cross_attn"]));
    tensors
}

fn block(side: &str, attentions: &[&str]) -> Vec<Tensor> {
    let name = |part: &str| format!("{side}.blocks.0.{part}");
    let mut tensors = Vec::from(norm(&name("mlp_ln")));
    tensors.extend(linear(&name("mlp.0"), WIDTH, 4 * WIDTH));
    tensors.extend(linear(&name("mlp.2"), 4 * WIDTH, WIDTH));
    for attention in attentions {
        tensors.extend(norm(&name(&format!("{attention}_ln"))));
        tensors
            .push(Tensor::faint_noise(&name(&format!("{attention}.key.weight")), [WIDTH, WIDTH]));
        tensors.extend(
            ["query", "value", "out"]
                .iter()
                .flat_map(|part| linear(&name(&format!("{attention}.{part}")), WIDTH, WIDTH)),
        );
    }
    tensors
}

fn linear(name: &str, inputs: usize, outputs: usize) -> [Tensor; 2] {
    [
        Tensor::faint_noise(&format!("{name}.weight"), [inputs, outputs]),
        zeros(&format!("{name}.bias"), &[outputs]),
    ]
}

fn norm(name: &str) -> [Tensor; 2] {
    [
        Tensor::floats(&format!("{name}.weight"), &[WIDTH], |_, _| 1.0),
        zeros(&format!("{name}.bias"), &[WIDTH]),
    ]
}

fn zeros(name: &str, shape: &[usize]) -> Tensor {
    Tensor::floats(name, shape, |_, _| 0.0)
}

fn numbers(values: &[usize]) -> Vec<u8> {
    values.iter().flat_map(|value| (*value as u32).to_le_bytes()).collect()
}
