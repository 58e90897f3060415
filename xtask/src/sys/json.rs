//! JSON as every file and command writes it.

pub fn text(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("our types have only text keys") + "\n"
}
