//! Text with `{name}` placeholders. There are no conditions, loops or escapes.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use derive_more::Display;
use regex::Captures;
use schemars::JsonSchema;

use crate::sys::error::choices;
use crate::sys::pattern;

// `${name}` belongs to CMake or a shell, and is left alone.
pattern!(PLACEHOLDER = r"(?<dollar>\$)?\{(?<name>[a-z][a-z_-]*)\}");

/// Text that may contain placeholders, such as `{tag}`.
#[derive(
    Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize, JsonSchema, Display,
)]
pub struct Template(String);

/// The values of the placeholders.
#[derive(Debug, Clone, Default)]
pub struct Values(BTreeMap<&'static str, String>);

impl Values {
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.0.insert(name, value.to_string());
        self
    }

    pub fn with_all(mut self, others: &Self) -> Self {
        self.0.extend(others.0.clone());
        self
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// Leaves these placeholders for a later stage to fill.
    pub fn deferring(self, names: impl IntoIterator<Item = &'static str>) -> Self {
        names.into_iter().fold(self, |values, name| values.with(name, format!("{{{name}}}")))
    }
}

impl Template {
    /// Fills the placeholders, and reads the result as a `T`.
    pub fn fill<T: FromStr<Err: fmt::Display>>(&self, values: &Values) -> Result<T, String> {
        let mut unknown = None;
        let filled = PLACEHOLDER.replace_all(&self.0, |found: &Captures| {
            if found.name("dollar").is_some() {
                return found[0].to_owned();
            }
            values.0.get(&found["name"]).cloned().unwrap_or_else(|| {
                unknown.get_or_insert(found["name"].to_owned());
                String::new()
            })
        });
        match unknown {
            Some(name) => {
                Err(format!("`{{{name}}}` has no value here; {}", choices(&name, values.0.keys())))
            }
            None => filled.parse().map_err(|error: T::Err| error.to_string()),
        }
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.0.contains(&format!("{{{name}}}"))
    }
}

impl FromStr for Template {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(text.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(text: &str) -> Result<String, String> {
        Template(text.to_owned()).fill(&Values::default().with("tag", "{b1}"))
    }

    #[test]
    fn only_placeholders_are_filled_and_only_once() {
        assert_eq!(fill(r#"{tag} ${tag} {"n": 1} {}"#).unwrap(), r#"{b1} ${tag} {"n": 1} {}"#);
        assert_eq!(
            fill("{tags}").unwrap_err(),
            "`{tags}` has no value here; did you mean `tag`? Known: tag"
        );
    }
}
