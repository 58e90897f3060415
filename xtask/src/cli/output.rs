//! Prints the result of a command, as text or as JSON.
//!
//! A result is a type with `Display` for people and `Serialize` for `--json`. Its field names are
//! a documented interface. A command may print a result and then fail: `main` adds the error to the
//! JSON document, which is written only when the command ends.

use std::fmt::Display;

use serde::Serialize;

use crate::sys::ui;

/// Prints a complete result. The keys of its JSON are sorted.
pub fn print(result: &(impl Serialize + Display)) {
    print_text(result);
    set_json(result);
}

/// Like [`print`], but the keys of the JSON stay in the order of the type's fields.
pub fn print_in_field_order(result: &(impl Serialize + Display)) {
    print_text(result);
    ui::json(result);
}

/// Sets the JSON document of a command whose text is printed step by step.
pub fn set_json(document: &impl Serialize) {
    ui::json(&serde_json::to_value(document).expect("results have only text keys"));
}

/// Prints only the text of a partial result. The final newline is optional, and an empty text
/// prints nothing.
pub fn print_text(result: &impl Display) {
    let text = result.to_string();
    if !text.is_empty() {
        ui::out(text.strip_suffix('\n').unwrap_or(&text));
    }
}

/// A list of results that take time to produce. Each row's text is printed as soon as the row is
/// added, so that users see which work was done even if a later step fails.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Rows<T>(Vec<T>);

impl<T: Serialize + Display> Rows<T> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn push(&mut self, row: T) {
        print_text(&row);
        self.0.push(row);
    }

    pub fn as_slice(&self) -> &[T] {
        &self.0
    }

    pub fn into_vec(self) -> Vec<T> {
        self.0
    }
}

/// The JSON document of `release` and `merge`.
#[derive(Serialize)]
pub struct Releases<T> {
    pub releases: Rows<T>,
}
