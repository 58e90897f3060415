//! Values with rules of their own. Each is checked once, when it is read.

mod arch;
mod destination;
mod digest;
mod isa;
mod names;
mod os;
mod pattern;
mod precedence;
mod size;
mod tag;
mod template;
mod version;

pub use arch::Arch;
pub use destination::Destination;
pub use digest::{Commit, HashingWriter, Sha256};
pub use isa::Isa;
pub use names::{InnerPath, Line, Name, PackagePattern};
pub use os::Os;
pub use pattern::{Glob, Regex};
pub use precedence::Precedence;
pub use size::Size;
pub use tag::{Revision, UpstreamTag};
pub use template::{Template, Values};
pub use version::Version;

/// Stores a type as the text that its `Display` writes and its `FromStr` reads.
macro_rules! stored_as_text {
    ($($type:ty),+) => {$(
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string" })
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )+};
}
pub(crate) use stored_as_text;

/// Declares a string that `$is_valid` has accepted; `$rule` tells people what it accepts.
macro_rules! checked_text {
    ($(#[$doc:meta])* $type:ident, $rule:literal, $is_valid:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(String);

        impl std::str::FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let is_valid: fn(&str) -> bool = $is_valid;
                if is_valid(text) { Ok(Self(text.to_owned())) } else { Err(format!("{text:?} is not {}", $rule)) }
            }
        }

        impl std::ops::Deref for $type {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $type {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }

        $crate::types::stored_as_text!($type);
    };
}
pub(crate) use checked_text;
