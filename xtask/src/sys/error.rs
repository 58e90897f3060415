//! The crate's error type: a cause, an optional remedy, an exit code and a retry hint.

use std::time::Duration;
use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// [`Error::fault`] with a format string.
macro_rules! fault {
    ($($cause:tt)+) => { $crate::sys::error::Error::fault(format!($($cause)+)) };
}

/// [`Error::cannot_run`] with a format string.
macro_rules! cannot_run {
    ($($cause:tt)+) => { $crate::sys::error::Error::cannot_run(format!($($cause)+)) };
}
pub(crate) use {cannot_run, fault};

#[derive(Debug)]
pub struct Error {
    exit_code: ExitCode,
    cause: String,
    remedy: Option<String>,
    retry: Option<Retry>,
}

/// Marks an error as temporary, and says how long to keep retrying.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    /// The failure clears within seconds or not at all, like a conflict with another run.
    ForSeconds,
    /// The failure may take minutes to clear, like a server error.
    ForMinutes,
    /// The server said how long to wait.
    After(Duration),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ExitCode {
    Fault = 1,
    CannotRun = 2,
    /// `git bisect run` skips the commit.
    Untestable = 125,
}

impl Error {
    /// A build or a check failed, for example with an audit finding or a digest mismatch. Exit 1.
    pub fn fault(cause: impl fmt::Display) -> Self {
        Self { exit_code: ExitCode::Fault, cause: cause.to_string(), remedy: None, retry: None }
    }

    /// The command could not run, for example because of wrong usage, an invalid recipe or a
    /// missing tool. Exit 2.
    pub fn cannot_run(cause: impl fmt::Display) -> Self {
        Self { exit_code: ExitCode::CannotRun, ..Self::fault(cause) }
    }

    /// Reports that `name` is not among `known`. The remedy suggests the closest match and lists
    /// all.
    pub fn unknown<S: AsRef<str>>(
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Self {
        Self::cannot_run(format!("unknown {what} `{name}`")).help(choices(name, known))
    }

    /// Sets the remedy, which is printed on a `help:` line.
    pub fn help(self, remedy: impl fmt::Display) -> Self {
        Self { remedy: Some(remedy.to_string()), ..self }
    }

    /// Sets the remedy, unless the error already has a more specific one.
    pub fn or_help(self, remedy: impl fmt::Display) -> Self {
        if self.remedy.is_some() { self } else { self.help(remedy) }
    }

    /// Prefixes the cause with its context, such as a file name.
    pub fn within(self, subject: impl fmt::Display) -> Self {
        Self { cause: format!("{subject}: {}", self.cause), ..self }
    }

    pub fn with_retry(self, retry: impl Into<Option<Retry>>) -> Self {
        Self { retry: retry.into(), ..self }
    }

    /// Clears the retry hint, so that callers do not retry an error that was already retried.
    pub fn permanent(self) -> Self {
        self.with_retry(None)
    }

    pub fn retry(&self) -> Option<Retry> {
        self.retry
    }

    /// Changes the exit code to 2, for a failure that says nothing about the build being checked.
    pub fn into_cannot_run(self) -> Self {
        Self { exit_code: ExitCode::CannotRun, ..self }
    }

    /// For `--bisect`: the error says neither that the commit is good nor that it is bad.
    pub fn into_untestable(self) -> Self {
        Self { exit_code: ExitCode::Untestable, ..self }
    }

    pub fn remedy(&self) -> Option<&str> {
        self.remedy.as_deref()
    }

    pub fn cause(&self) -> &str {
        &self.cause
    }

    pub fn is_fault(&self) -> bool {
        self.exit_code == ExitCode::Fault
    }

    pub fn exit_code(&self) -> u8 {
        self.exit_code as u8
    }
}

/// Lists the valid names, and first suggests the one most like `name` if it is similar enough.
pub fn choices<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<String> = known.into_iter().map(|each| each.as_ref().to_owned()).collect();
    let similarity = |other: &str| {
        strsim::normalized_damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase())
    };
    let list = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
    match known.iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b))) {
        Some(nearest) if similarity(nearest) >= 0.6 => {
            format!("did you mean `{nearest}`? Known: {list}")
        }
        _ => format!("known: {list}"),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        match &self.remedy {
            Some(remedy) => write!(f, "\nhelp: {remedy}"),
            None => Ok(()),
        }
    }
}

/// Files are opened through `fs_err`, so the message already names the path.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let remedy = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                "free some disk space, or move the work with CROSSDOCK_CACHE and --out"
            }
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                "check who owns that path, or name one that you may use"
            }
            io::ErrorKind::NotFound => "check the path",
            _ => return Self::cannot_run(error),
        };
        Self::cannot_run(error).help(remedy)
    }
}

impl From<walkdir::Error> for Error {
    fn from(error: walkdir::Error) -> Self {
        let kind = error.io_error().map_or(io::ErrorKind::Other, io::Error::kind);
        io::Error::new(kind, error.to_string()).into()
    }
}

impl From<xshell::Error> for Error {
    fn from(error: xshell::Error) -> Self {
        Self::cannot_run(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_a_name_that_is_near() {
        let known = ["mirror", "release"];
        assert_eq!(choices("miror", known), "did you mean `mirror`? Known: mirror, release");
        assert_eq!(choices("nightly", known), "known: mirror, release");
    }
}
