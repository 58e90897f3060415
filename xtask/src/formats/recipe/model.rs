//! The shape of a model that the tool writes for a smoke test.

use std::collections::BTreeMap;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "architecture", rename_all = "kebab-case")]
pub enum TestModel {
    Llama(LlamaModel),
    Whisper(WhisperModel),
}

/// A GGUF file for llama.cpp.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct LlamaModel {
    /// The size of the vocabulary.
    pub tokens: usize,
    pub width: usize,
    pub heads: usize,
    /// Fewer than `heads` gives grouped-query attention.
    pub kv_heads: Option<usize>,
    pub feed_forward: usize,
    pub layers: usize,
    /// With two or more, each token takes two of them.
    pub experts: usize,
    pub weights: Encoding,
    /// The matrices that have another encoding, by their names in GGUF, such as `ffn_down`.
    pub except: BTreeMap<String, Encoding>,
}

/// A model for whisper.cpp, with one layer on each side.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct WhisperModel {
    /// The size of the vocabulary. From 51,865 on, the model is multilingual.
    pub tokens: usize,
    pub width: usize,
    pub heads: usize,
    pub mels: usize,
    /// Real models have 1,500, for thirty seconds.
    pub audio_positions: usize,
    /// How many tokens the decoder is given before it says the first word.
    pub prompt_tokens: usize,
    pub weights: Encoding,
}

/// ggml's types of weights.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
pub enum Encoding {
    F32,
    F16,
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q8_0,
    #[serde(rename = "Q4_K")]
    #[display("Q4_K")]
    Q4K,
    #[serde(rename = "Q5_K")]
    #[display("Q5_K")]
    Q5K,
    #[serde(rename = "Q6_K")]
    #[display("Q6_K")]
    Q6K,
    #[serde(rename = "MXFP4")]
    #[display("MXFP4")]
    Mxfp4,
}

// ggml takes its Adreno kernels only for matrices of 512 by 512 or more.
impl Default for LlamaModel {
    fn default() -> Self {
        Self {
            tokens: 512,
            width: 512,
            heads: 8,
            kv_heads: None,
            feed_forward: 512,
            // In the last layer, llama.cpp feeds only the last token of a prompt forward.
            layers: 2,
            experts: 0,
            weights: Encoding::F16,
            except: BTreeMap::new(),
        }
    }
}

impl Default for WhisperModel {
    fn default() -> Self {
        Self {
            tokens: 51_864,
            width: 512,
            heads: 8,
            mels: 80,
            audio_positions: 64,
            prompt_tokens: 2,
            weights: Encoding::F16,
        }
    }
}
