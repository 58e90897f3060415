//! Values with rules of their own. Each is checked once, when it is read.

mod arch;
mod cpu;
mod date;
mod destination;
mod gpu_kind;
mod isa;
mod names;
mod pattern;
mod release_version;
mod tag;
mod template;
mod version;

pub use arch::Arch;
pub use cpu::{CpuFeature, CpuLevel};
pub use date::Date;
pub use destination::{Destination, Place};
pub use gpu_kind::GpuKind;
pub use isa::Isa;
pub use names::{Branch, InnerPath, Line, Name, PackagePattern};
pub use pattern::{Glob, Regex};
pub use release_version::ReleaseVersion;
pub use tag::{Revision, UpstreamTag};
pub use template::{Template, Values};
pub use version::Version;

pub(crate) use crate::sys::types::stored_as_text;
pub use crate::sys::types::{Commit, HashingWriter, Os, Sha256, Size};

/// Declares a string that `$is_valid` has accepted; `$rule` tells people what it accepts.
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
