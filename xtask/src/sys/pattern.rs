//! Regular expressions that are part of the source.

/// Declares one, which is compiled at its first use.
macro_rules! pattern {
    ($name:ident = $text:expr) => {
        static $name: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($text).expect("a valid pattern"));
    };
}
pub(crate) use pattern;
