//! Builds findings, and words the lists in them.

use std::collections::BTreeMap;
use std::fmt::Display;

use itertools::Itertools;

use super::{file_name, shown};
use crate::formats::manifest::{Finding, Severity};

/// A message lists at most this many names. The finding's `concerns` has them all.
const MAX_LISTED: usize = 8;

/// An error about each pair of a path and a subject.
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
        self.error_if(false)
    }

    pub fn error_if(self, is_error: bool) -> Self {
        Self { severity: if is_error { Severity::Error } else { Severity::Warning }, ..self }
    }
}

/// `a, b and 3 more`, without repeats. Paths of the view are shown as people know them.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter().map(|item| item.to_string()).unique().collect_vec();
    let more = items.split_off(items.len().min(MAX_LISTED)).len();
    let named = items.iter().map(|item| super::unmounted(item)).join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}

/// Collects files by what is wrong with them, so that one cause is one finding.
#[derive(Default)]
pub struct Causes(BTreeMap<Cause, Vec<(String, String)>>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cause {
    severity: Severity,
    text: String,
    remedy: &'static str,
}

impl Causes {
    /// The file's own name is the subject.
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

/// A symbol as its source names it.
pub fn demangled(symbol: &[u8]) -> String {
    let options = cpp_demangle::DemangleOptions::new();
    let parsed =
        symbol.starts_with(b"_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    // A short name can stand for an exponentially long one.
    let mut text = Bounded(String::new());
    match parsed.map(|parsed| parsed.structured_demangle(&mut text, &options)) {
        Some(Ok(())) => text.0,
        _ => String::from_utf8_lossy(symbol).into_owned(),
    }
}

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() < 4096 { Ok(()) } else { Err(std::fmt::Error) }
    }
}
