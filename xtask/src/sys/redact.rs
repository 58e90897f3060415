//! Keeps credentials in URLs out of logs and published files.

use std::borrow::Cow;

use crate::sys::pattern;

// Up to the last `@` before the path, since people seldom escape one in a password.
pattern!(USER_INFO = r#"://([^/\s"]+)@"#);

/// Removes the user name and password from each URL in `text`. A user name alone may be a token.
pub fn credentials(text: &str) -> Cow<'_, str> {
    USER_INFO.replace_all(text, "://")
}

/// The credentials that `credentials` would remove, each with its final `@`. A user name without a
/// password is returned only if it is as long as a token, because a short one such as `git` would
/// match unrelated text.
pub fn credentials_in(text: &str) -> impl Iterator<Item = String> {
    let found = USER_INFO.captures_iter(text).map(|found| format!("{}@", &found[1]));
    found.filter(|secret| secret.contains(':') || secret.len() > 16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_credentials_of_a_url_are_removed() {
        let text = "git https://ci:p@ss@host/a@b and \"ssh://git@host\" of <a@b.org>";
        assert_eq!(credentials(text), "git https://host/a@b and \"ssh://host\" of <a@b.org>");
        assert_eq!(credentials_in(text).collect::<Vec<_>>(), ["ci:p@ss@"]);
    }
}
