//! A one-layer Llama model as GGUF. Each word's output row is the embedding of the word before it.

use super::WORDS;
use super::tensor::{Tensor, WIDTH};

const FEED_FORWARD: usize = 128;
const ALIGNMENT: usize = 32;

// GGUF's numbers for the types of values.
const U32: u32 = 4;
const I32: u32 = 5;
const F32: u32 = 6;
const STRING: u32 = 8;
const ARRAY: u32 = 9;

// llama.cpp's numbers for the types of tokens.
const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const BYTE: i32 = 6;

pub fn model() -> Vec<u8> {
    let tokens = vocabulary();
    let (settings, tensors) = (settings(&tokens), tensors(&tokens));
    let mut file = [*b"GGUF", 3u32.to_le_bytes()].concat();
    file.extend([tensors.len(), settings.len()].into_iter().flat_map(length));
    for (key, value) in settings {
        file.extend([text(key), value].concat());
    }
    let mut data = Vec::new();
    for tensor in tensors {
        file.extend(text(&tensor.name));
        file.extend((tensor.shape.len() as u32).to_le_bytes());
        file.extend(tensor.shape.into_iter().flat_map(length));
        file.extend((tensor.kind as u32).to_le_bytes());
        file.extend(length(data.len()));
        data.extend(tensor.data);
        data.resize(data.len().next_multiple_of(ALIGNMENT), 0);
    }
    file.resize(file.len().next_multiple_of(ALIGNMENT), 0);
    [file, data].concat()
}

/// SentencePiece joins pieces pair by pair, so every start of a word is a token too.
fn vocabulary() -> Vec<(String, i32)> {
    let mut tokens = vec![
        ("<unk>".to_owned(), UNKNOWN),
        ("<s>".to_owned(), CONTROL),
        ("</s>".to_owned(), CONTROL),
    ];
    tokens.extend((0..=u8::MAX).map(|byte| (format!("<0x{byte:02X}>"), BYTE)));
    for piece in WORDS
        .iter()
        .flat_map(|word| (1..=word.len()).map(|end| (format!("▁{}", &word[..end]), NORMAL)))
    {
        if !tokens.contains(&piece) {
            tokens.push(piece);
        }
    }
    // Whole groups of rows, as the repacking and GPU kernels prefer.
    tokens.extend(
        (tokens.len()..tokens.len().next_multiple_of(64))
            .map(|number| (format!("<pad{number}>"), CONTROL)),
    );
    tokens
}

fn settings(tokens: &[(String, i32)]) -> Vec<(&'static str, Vec<u8>)> {
    let typed = |kind: u32, value: &[u8]| [&kind.to_le_bytes(), value].concat();
    let number = |value: usize| typed(U32, &(value as u32).to_le_bytes());
    let per_token = |kind: u32, items: Vec<u8>| {
        typed(ARRAY, &typed(kind, &[&length(tokens.len()), &items[..]].concat()))
    };
    vec![
        ("general.architecture", typed(STRING, &text("llama"))),
        ("llama.context_length", number(256)),
        ("llama.embedding_length", number(WIDTH)),
        ("llama.block_count", number(1)),
        ("llama.feed_forward_length", number(FEED_FORWARD)),
        ("llama.attention.head_count", number(1)),
        ("llama.attention.layer_norm_rms_epsilon", typed(F32, &1e-5f32.to_le_bytes())),
        ("tokenizer.ggml.model", typed(STRING, &text("llama"))),
        (
            "tokenizer.ggml.tokens",
            per_token(STRING, tokens.iter().flat_map(|token| text(&token.0)).collect()),
        ),
        ("tokenizer.ggml.scores", per_token(F32, vec![0; 4 * tokens.len()])),
        (
            "tokenizer.ggml.token_type",
            per_token(I32, tokens.iter().flat_map(|token| token.1.to_le_bytes()).collect()),
        ),
    ]
}

fn tensors(tokens: &[(String, i32)]) -> Vec<Tensor> {
    let words: Vec<Option<usize>> = tokens
        .iter()
        .map(|token| WORDS.iter().position(|word| token.0.strip_prefix('▁') == Some(word)))
        .collect();
    let mut tensors = vec![
        Tensor::patterns("token_embd.weight", tokens.len(), |token| {
            Some(words[token].map_or(WIDTH - 1, |word| word + 1))
        }),
        Tensor::patterns("output.weight", tokens.len(), |token| words[token]),
        Tensor::faint_noise("blk.0.ffn_gate.weight", [WIDTH, FEED_FORWARD]),
        Tensor::faint_noise("blk.0.ffn_up.weight", [WIDTH, FEED_FORWARD]),
        Tensor::faint_noise("blk.0.ffn_down.weight", [FEED_FORWARD, WIDTH]),
    ];
    tensors.extend(
        ["q", "k", "v", "output"]
            .map(|part| Tensor::faint_noise(&format!("blk.0.attn_{part}.weight"), [WIDTH, WIDTH])),
    );
    tensors.extend(
        ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]
            .map(|norm| Tensor::floats(&format!("{norm}.weight"), &[WIDTH], |_, _| 1.0)),
    );
    tensors
}

fn length(value: usize) -> [u8; 8] {
    (value as u64).to_le_bytes()
}

fn text(value: &str) -> Vec<u8> {
    [&length(value.len()), value.as_bytes()].concat()
}
