//! The JSON formatting that all files and commands share.

/// Pretty-prints `value`, with a final newline.
pub fn text(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("our types have only text keys") + "\n"
}
