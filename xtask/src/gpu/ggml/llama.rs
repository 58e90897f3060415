//! A Llama model as GGUF. Each word's output row is the embedding of the word before it.

use super::tensor::{Tensor, noise, pattern};
use super::{WORDS, check_rows, check_size, within};
use crate::formats::recipe::{Encoding, LlamaModel};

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

/// How strongly the router prefers each expert that a word uses. They differ, so that a kernel that
/// swaps the two, or scales both, changes the result.
const PREFERENCES: [f32; 2] = [4.5, 3.0];
const EXPERTS_USED: usize = PREFERENCES.len();

/// A matrix of noise in each layer.
struct Part {
    name: &'static str,
    shape: Vec<usize>,
    gain: f32,
}

pub fn check(model: &LlamaModel) -> Result<(), String> {
    let &LlamaModel { width, heads, .. } = model;
    within("tokens", model.tokens, vocabulary(0).len()..=1 << 18)?;
    within("width", width, 256..=1 << 13)?;
    within("heads", heads, 1..=width)?;
    within("kv-heads", kv_heads(model), 1..=heads)?;
    within("feed-forward", model.feed_forward, 32..=1 << 15)?;
    within("layers", model.layers, 1..=8)?;
    if model.experts != 0 {
        within("experts", model.experts, EXPERTS_USED..=128)?;
    }
    if !width.is_multiple_of(16 * heads) || !heads.is_multiple_of(kv_heads(model)) {
        return Err(
            "`width` must be a multiple of 16 times `heads`, and `heads` of `kv-heads`".to_owned()
        );
    }
    let parts = parts(model);
    let mut rows = vec![("token_embd", width), ("output", width)];
    rows.extend(parts.iter().map(|part| (part.name, part.shape[0])));
    for (name, length) in &rows {
        check_rows(name, *length, encoding(model, name))?;
    }
    let names: Vec<_> = rows.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = model.except.keys().find(|name| !names.contains(&name.as_str())) {
        return Err(format!("it has no matrix `{unknown}`, only {}", names.join(", ")));
    }
    let layer: usize = parts.iter().map(|part| part.shape.iter().product::<usize>()).sum();
    check_size(2 * width * model.tokens + model.layers * layer)
}

pub fn write(model: &LlamaModel) -> Vec<u8> {
    let tokens = vocabulary(model.tokens);
    let settings = settings(model, &tokens);
    let tensors = tensors(model, &tokens);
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
        file.extend((tensor.encoding.tensor_type() as u32).to_le_bytes());
        file.extend(length(data.len()));
        data.extend(tensor.data);
        data.resize(data.len().next_multiple_of(ALIGNMENT), 0);
    }
    file.resize(file.len().next_multiple_of(ALIGNMENT), 0);
    [file, data].concat()
}

/// SentencePiece merges pieces pair by pair, so every prefix of a word must be a token too.
fn vocabulary(size: usize) -> Vec<(String, i32)> {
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
    tokens.extend((tokens.len()..size).map(|number| (format!("<pad{number}>"), CONTROL)));
    tokens
}

fn settings(model: &LlamaModel, tokens: &[(String, i32)]) -> Vec<(&'static str, Vec<u8>)> {
    let typed = |kind: u32, value: &[u8]| [&kind.to_le_bytes(), value].concat();
    let number = |value: usize| typed(U32, &(value as u32).to_le_bytes());
    let per_token = |kind: u32, items: Vec<u8>| {
        typed(ARRAY, &typed(kind, &[&length(tokens.len()), &items[..]].concat()))
    };
    vec![
        ("general.architecture", typed(STRING, &text("llama"))),
        ("llama.context_length", number(256)),
        ("llama.embedding_length", number(model.width)),
        ("llama.block_count", number(model.layers)),
        ("llama.feed_forward_length", number(model.feed_forward)),
        ("llama.expert_count", number(model.experts)),
        ("llama.expert_used_count", number(model.experts.min(EXPERTS_USED))),
        ("llama.attention.head_count", number(model.heads)),
        ("llama.attention.head_count_kv", number(kv_heads(model))),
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

fn kv_heads(model: &LlamaModel) -> usize {
    model.kv_heads.unwrap_or(model.heads)
}

fn encoding(model: &LlamaModel, matrix: &str) -> Encoding {
    model.except.get(matrix).copied().unwrap_or(model.weights)
}

fn parts(model: &LlamaModel) -> Vec<Part> {
    let &LlamaModel { width, feed_forward, experts, .. } = model;
    let kv_width = width / model.heads * kv_heads(model);
    let part = |name, shape: &[usize], gain| Part { name, shape: shape.to_vec(), gain };
    let mut parts = vec![
        part("attn_q", &[width, width], 1.5),
        part("attn_k", &[width, kv_width], 0.75),
        part("attn_v", &[width, kv_width], 1.5),
        part("attn_output", &[width, width], 0.75),
    ];
    parts.extend(if experts == 0 {
        [
            part("ffn_gate", &[width, feed_forward], 1.5),
            part("ffn_up", &[width, feed_forward], 0.75),
            part("ffn_down", &[feed_forward, width], 0.75),
        ]
    } else {
        [
            part("ffn_gate_exps", &[width, feed_forward, experts], 1.5),
            part("ffn_up_exps", &[width, feed_forward, experts], 0.75),
            part("ffn_down_exps", &[feed_forward, width, experts], 0.75),
        ]
    });
    parts
}

fn tensors(model: &LlamaModel, tokens: &[(String, i32)]) -> Vec<Tensor> {
    let width = model.width;
    let word = |token: usize| {
        WORDS.iter().position(|word| tokens[token].0.strip_prefix('▁') == Some(word))
    };
    let noise = &noise("tokens");
    // A token that is not a word gets a row of noise, so its probability depends on the whole
    // state.
    let table = |name: &str, size: f32, shift| {
        let shape = [width, tokens.len()];
        Tensor::of_rows(&format!("{name}.weight"), encoding(model, name), &shape, |token| {
            let word = word(token);
            Some(move |column| {
                size * word.map_or(noise(token, column), |word| pattern(word + shift, column))
            })
        })
    };
    let mut tensors = vec![
        table("token_embd", 1.0, 1),
        table("output", 0.75 / (width as f32).sqrt(), 0),
        Tensor::around("output_norm.weight", &[width], 1.0, 1.0),
    ];
    for layer in 0..model.layers {
        let name = |part| format!("blk.{layer}.{part}.weight");
        for Part { name: part, shape, gain } in parts(model) {
            tensors.push(Tensor::random(&name(part), encoding(model, part), &shape, gain));
        }
        for norm in ["attn_norm", "ffn_norm"] {
            tensors.push(Tensor::around(&name(norm), &[width], 1.0, 1.0));
        }
        if model.experts > 0 {
            tensors.push(router(&name("ffn_gate_inp"), model));
        }
    }
    tensors
}

/// Routes each word to two experts by a wide margin. In a near tie, rounding would decide, and two
/// correct backends could disagree.
fn router(name: &str, &LlamaModel { width, experts, .. }: &LlamaModel) -> Tensor {
    Tensor::floats(name, &[width, experts], |expert, column| {
        let from_word = |word: usize| {
            let preference = PREFERENCES.get((expert + word) % experts).unwrap_or(&0.0);
            preference * pattern(word + 1, column)
        };
        (0..WORDS.len()).map(from_word).sum::<f32>() / width as f32
    })
}

fn length(value: usize) -> [u8; 8] {
    (value as u64).to_le_bytes()
}

fn text(value: &str) -> Vec<u8> {
    [&length(value.len()), value.as_bytes()].concat()
}
