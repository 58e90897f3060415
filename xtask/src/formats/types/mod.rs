//! Types that are validated once, when they are parsed.

mod cpu;
mod destination;
mod gpu;
mod names;
mod release_version;
mod template;
mod version;

pub use self::cpu::{Arch, CpuFeature, CpuLevel};
pub use self::destination::{Destination, FolderOrStore};
pub use self::gpu::{GpuKind, Isa};
pub use self::names::{Branch, Glob, InnerPath, Line, Name, PackagePattern, Regex};
pub use self::release_version::ReleaseVersion;
pub use self::template::{Template, Values};
pub use self::version::{Date, Revision, UpstreamTag, Version};
pub(crate) use crate::sys::types::stored_as_text;
pub use crate::sys::types::{Commit, HashingWriter, Os, Sha256, Size};

/// Declares a string type that is validated by `$is_valid`. `$rule` describes valid values in the
/// error message.
macro_rules! checked_text {
    ($(#[$doc:meta])* $type:ident, $rule:literal, $is_valid:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display, derive_more::Deref)]
        #[deref(forward)]
        pub struct $type(String);

        impl std::str::FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let is_valid: fn(&str) -> bool = $is_valid;
                if is_valid(text) { Ok(Self(text.to_owned())) } else { Err(format!("{text:?} is not {}", $rule)) }
            }
        }

        impl $type {
            #[allow(dead_code, reason = "not every type that this macro declares needs it")]
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl PartialEq<str> for $type {
            fn eq(&self, other: &str) -> bool {
                self.0 == other
            }
        }

        impl PartialEq<&str> for $type {
            fn eq(&self, other: &&str) -> bool {
                self.0 == *other
            }
        }

        impl std::borrow::Borrow<str> for $type {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $type {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        $crate::formats::types::stored_as_text!($type);
    };
}
pub(crate) use checked_text;
