use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum Os {
    #[default]
    Linux,
    Windows,
}

impl Os {
    /// The file name of a program.
    pub fn program(self, name: &str) -> String {
        match self {
            Self::Linux => name.to_owned(),
            Self::Windows => format!("{name}.exe"),
        }
    }

    pub fn is_same_name(self, a: &str, b: &str) -> bool {
        a == b || (self == Self::Windows && a.eq_ignore_ascii_case(b))
    }

    /// Whether a name is that of a Windows program or library.
    pub fn is_pe_name(name: &str) -> bool {
        let extension = name.rsplit_once('.').unwrap_or_default().1;
        ["dll", "exe", "pyd"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    }

    pub fn has_packages(self) -> bool {
        self == Self::Linux
    }
}
