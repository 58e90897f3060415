//! Keeps the credentials that an address may hold out of logs and published files.

use std::borrow::Cow;

use crate::sys::pattern;

// Up to the last `@` before the path, since people seldom escape one in a password.
pattern!(USER_INFO = r#"://([^/\s"]+)@"#);

/// The text, less the name and the password of each URL in it. A name alone may be a token.
pub fn credentials(text: &str) -> Cow<'_, str> {
    USER_INFO.replace_all(text, "://")
}

/// What `credentials` takes out, each with the `@` that ends it. A name alone is too common a word
/// to be sought elsewhere, unless it is as long as a token.
pub fn credentials_in(text: &str) -> impl Iterator<Item = String> {
    let found = USER_INFO.captures_iter(text).map(|found| format!("{}@", &found[1]));
    found.filter(|secret| secret.contains(':') || secret.len() > 16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_user_information_of_a_url_goes() {
        let text = "git https://ci:p@ss@host/a@b and \"ssh://git@host\" of <a@b.org>";
        assert_eq!(credentials(text), "git https://host/a@b and \"ssh://host\" of <a@b.org>");
        assert_eq!(Vec::from_iter(credentials_in(text)), ["ci:p@ss@"]);
    }
}
