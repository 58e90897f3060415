use std::fmt;
use std::str::FromStr;

/// An AMD GPU instruction set, such as `gfx1201`. Read in any letter case.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Isa(String);

impl Isa {
    /// The ISAs that a file name mentions, as `Kernels-gfx90a-xnack-.hsaco` does.
    pub fn all_in(name: &str) -> impl Iterator<Item = Self> {
        let words = name.split(|c: char| !c.is_ascii_alphanumeric());
        words.filter_map(|word| word.parse().ok())
    }
}

impl FromStr for Isa {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_ascii_lowercase();
        match lower.strip_prefix("gfx") {
            Some(digits)
                if matches!(digits.len(), 3 | 4)
                    && digits.chars().all(|c| c.is_ascii_hexdigit()) =>
            {
                Ok(Self(lower))
            }
            _ => Err(format!("{text:?} is not an ISA such as gfx1201")),
        }
    }
}

impl std::ops::Deref for Isa {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

super::stored_as_text!(Isa);
