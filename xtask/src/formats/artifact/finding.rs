//! Builds audit findings, and formats the lists of names in their messages.

use std::collections::BTreeMap;
use std::fmt::Display;

use itertools::Itertools;

use super::{file_name, shown};
use crate::formats::manifest::{Finding, Severity};

/// A message lists at most this many names. The finding's `concerns` has them all.
const MAX_LISTED: usize = 8;

/// Creates an error finding. Each of `concerns` is a path and the library, symbol or ISA at issue.
pub fn error<P: AsRef<str>, S: ToString>(
    concerns: impl IntoIterator<Item = (P, S)>,
    message: impl Display,
    remedy: impl Display,
) -> Finding {
    let concerns: Vec<(String, String)> = concerns
        .into_iter()
        .map(|(path, subject)| (shown(path.as_ref()).to_owned(), subject.to_string()))
        .collect();
    Finding {
        check: String::new(),
        severity: Severity::Error,
        path: concerns.first().map_or(".", |first| &first.0).to_owned(),
        message: message.to_string(),
        remedy: remedy.to_string(),
        concerns,
    }
}

impl Finding {
    pub fn warning(self) -> Self {
        self.with(Severity::Warning)
    }

    pub fn with(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }
}

/// Formats a list as `a, b and 3 more`, without duplicates. Paths in the view are shown relative to
/// the bundle.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter().map(|item| item.to_string()).unique().collect_vec();
    let more = items.split_off(items.len().min(MAX_LISTED)).len();
    let named = items.iter().map(|item| super::unmounted(item)).join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}

/// Groups files by their problem, so that each cause gives one finding.
#[derive(Default)]
pub struct Causes(BTreeMap<Cause, Vec<(String, String)>>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cause {
    severity: Severity,
    text: String,
    remedy: &'static str,
}

impl Causes {
    /// Records an error whose subject is the file's own name.
    pub fn error(&mut self, path: &str, cause: impl Display, remedy: &'static str) {
        self.add(Severity::Error, path, file_name(shown(path)), cause, remedy);
    }

    pub fn warning(&mut self, path: &str, cause: impl Display, remedy: &'static str) {
        self.add(Severity::Warning, path, file_name(shown(path)), cause, remedy);
    }

    pub fn add(
        &mut self,
        severity: Severity,
        path: &str,
        subject: &str,
        cause: impl Display,
        remedy: &'static str,
    ) {
        let concerns =
            self.0.entry(Cause { severity, text: cause.to_string(), remedy }).or_default();
        concerns.push((path.to_owned(), subject.to_owned()));
    }

    pub fn findings(self) -> Vec<Finding> {
        let finding = |(cause, mut concerns): (Cause, Vec<(String, String)>)| {
            concerns.dedup();
            let message =
                format!("{}: {}", cause.text, list(concerns.iter().map(|each| shown(&each.0))));
            Finding { severity: cause.severity, ..error(concerns, message, cause.remedy) }
        };
        self.0.into_iter().map(finding).collect()
    }
}

/// Demangles a C++ symbol. Any other symbol is returned unchanged.
pub fn demangled(symbol: &[u8]) -> String {
    if symbol.starts_with(b"_Z")
        && let Ok(parsed) = cpp_demangle::Symbol::new(symbol)
    {
        // A short mangled name can expand to an exponentially long one.
        let mut text = BoundedString(String::new());
        if parsed.structured_demangle(&mut text, &cpp_demangle::DemangleOptions::new()).is_ok() {
            return text.0;
        }
    }
    String::from_utf8_lossy(symbol).into_owned()
}

struct BoundedString(String);

impl std::fmt::Write for BoundedString {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() < 4096 { Ok(()) } else { Err(std::fmt::Error) }
    }
}
