//! The published form of a plan, which has no credentials or local paths, and the comparison of a
//! plan with a published one.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Job, Release};
use crate::formats::types::Sha256;
use crate::sys::redact;

/// The JSON keys whose values are download URLs or paths.
const ADDRESS_KEYS: [&str; 3] = ["url", "git", "indexes"];

impl Release {
    /// Returns this plan without credentials and local paths.
    pub fn published(&self) -> Self {
        Self::deserialize(public_json(self)).expect("a shortened URL is still valid")
    }

    /// Whether both releases have the same channel, project, source and known defects. The source's
    /// URL is ignored, since the same source may have moved.
    pub fn has_same_source(&self, other: &Self) -> bool {
        let shared = |Self { channel, project, source, known_defects, .. }: &Self| {
            let mut source = public_json(source);
            let origin = source["from"].take();
            let contents = ["archive", "pypi", "local"]
                .map(|kind| ["sha256", "folder", "digest"].map(|key| origin[kind][key].clone()));
            Sha256::key(&(
                channel,
                public_json(project),
                source,
                contents,
                public_json(known_defects),
            ))
        };
        shared(self) == shared(other)
    }
}

impl Job {
    /// A hash of the settings that affect the job's assets, which excludes tests and runners.
    pub fn digest(&self) -> String {
        let Self { target, build, bundle, archive, deb, .. } = self;
        let mut build = build.clone();
        if let Some(sdk) = &mut build.toolchain.rocm {
            sdk.disk = None;
        }
        Sha256::key(&public_json(&(target, build, bundle, archive, deb)))
    }
}

fn public_json(part: &impl Serialize) -> Value {
    let mut value = serde_json::json!(part);
    clean(&mut value, false);
    value
}

fn clean(value: &mut Value, is_address: bool) {
    match value {
        Value::String(text) if is_address => *text = public_address(text),
        Value::String(text) => *text = redact::credentials(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(|item| clean(item, is_address)),
        Value::Object(fields) => {
            for (key, field) in fields {
                clean(field, ADDRESS_KEYS.contains(&key.as_str()));
            }
        }
        _ => {}
    }
}

/// Drops a URL's credentials and its query, which may hold a token or a signature. Reduces a local
/// path to its file name.
fn public_address(address: &str) -> String {
    let is_windows_path = address.get(1..3).is_some_and(|rest| matches!(rest, ":\\" | ":/"));
    let is_file_url = address.to_ascii_lowercase().starts_with("file:");
    let public = if is_file_url || is_windows_path || address.starts_with(['/', '\\']) {
        address.rsplit(['/', '\\']).find(|part| !part.trim().is_empty()).unwrap_or("/")
    } else if address.contains("://") {
        address.split(['?', '#']).next().unwrap_or(address)
    } else {
        address
    };
    redact::credentials(public).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_keeps_only_what_is_public() {
        for (written, public) in [
            ("https://ci:secret@host/a.tar?token=secret", "https://host/a.tar"),
            ("file:///home/me/a.tar", "a.tar"),
            ("/home/me/repository/", "repository"),
            (r"C:\Users\me\a.tar", "a.tar"),
            ("../a.tar", "../a.tar"),
            ("git@host:acme/a.git", "git@host:acme/a.git"),
        ] {
            assert_eq!(public_address(written), public);
        }
    }
}
