//! Evaluates the marker of a wheel's requirement, such as `extra == "test"`, as PEP 508 defines it.

use std::iter::Peekable;

use crate::formats::artifact::PythonAbi;
use crate::formats::types::{Arch, Os, Version};
use crate::sys::pattern;

pattern!(TOKEN = r#""[^"]*"|'[^']*'|[()]|[<>=!~]+|not\s+in\b|[\w.]+"#);

/// A wheel for all later versions of Python 3 is tried with those up to this one.
const NEWEST_MINOR: u32 = 30;
const MAX_TOKENS: usize = 256;

type Tokens<'a> = Peekable<std::vec::IntoIter<&'a str>>;

/// The installations that a wheel is for. No extra is asked for.
pub struct Environment<'a> {
    pub os: Os,
    pub arch: Arch,
    pub is_for_any_platform: bool,
    pub python: Option<&'a PythonAbi>,
}

impl Environment<'_> {
    /// Whether the marker holds on any of them. Whatever is not understood is assumed to hold.
    pub fn may_satisfy(&self, marker: &str) -> bool {
        let tokens: Vec<_> = TOKEN.find_iter(marker).map(|token| token.as_str()).collect();
        if tokens.len() > MAX_TOKENS {
            return true;
        }
        let minors: Vec<u32> = match self.python {
            Some(PythonAbi::Versions(versions)) => versions
                .iter()
                .filter_map(|version| version.strip_prefix('3')?.trim_end_matches('t').parse().ok())
                .collect(),
            Some(PythonAbi::Stable(oldest)) => (*oldest..=NEWEST_MINOR).collect(),
            Some(PythonAbi::Any) | None => (0..=NEWEST_MINOR).collect(),
        };
        let holds = |minor: &u32| self.any_of(&mut tokens.clone().into_iter().peekable(), *minor);
        minors.is_empty() || minors.iter().any(|minor| holds(minor) != Some(false))
    }

    fn any_of(&self, tokens: &mut Tokens, minor: u32) -> Option<bool> {
        let mut holds = self.all_of(tokens, minor)?;
        while tokens.next_if_eq(&"or").is_some() {
            holds |= self.all_of(tokens, minor)?;
        }
        Some(holds)
    }

    fn all_of(&self, tokens: &mut Tokens, minor: u32) -> Option<bool> {
        let mut holds = self.comparison(tokens, minor)?;
        while tokens.next_if_eq(&"and").is_some() {
            holds &= self.comparison(tokens, minor)?;
        }
        Some(holds)
    }

    fn comparison(&self, tokens: &mut Tokens, minor: u32) -> Option<bool> {
        if tokens.next_if_eq(&"(").is_some() {
            let holds = self.any_of(tokens, minor);
            tokens.next_if_eq(&")")?;
            return holds;
        }
        let left = self.value(tokens.next()?, minor);
        let operator = tokens.next()?;
        let right = self.value(tokens.next()?, minor);
        let (Some(left), Some(right)) = (left, right) else { return Some(true) };
        // The patch version is unknown, so a comparison with one of the same minor version is open.
        let order = match [&left, &right].map(|side| Version::at_start_of(side)) {
            [Some(a), Some(b)] if a != b && a.major_minor() == b.major_minor() => {
                return Some(true);
            }
            [Some(a), Some(b)] => a.cmp(&b),
            _ => left.cmp(&right),
        };
        Some(match operator {
            "in" => right.contains(&left),
            "==" | "===" => order.is_eq() || right.ends_with('*'),
            "!=" => order.is_ne(),
            "<" => order.is_lt(),
            "<=" => order.is_le(),
            ">" => order.is_gt(),
            ">=" | "~=" => order.is_ge(),
            _ => !(operator.starts_with("not") && right.contains(&left)),
        })
    }

    /// The value of a quoted text or of a variable, if it is known.
    fn value(&self, token: &str, minor: u32) -> Option<String> {
        let per_system = |linux, windows| if self.os == Os::Linux { linux } else { windows };
        let is_cpython = matches!(self.python, Some(PythonAbi::Versions(_) | PythonAbi::Stable(_)));
        let value = match token.replace('.', "_").as_str() {
            _ if token.starts_with(['"', '\'']) => &token[1..token.len() - 1],
            "extra" => "",
            "python_version" | "python_full_version" => return Some(format!("3.{minor}")),
            "implementation_name" if is_cpython => "cpython",
            "platform_python_implementation" if is_cpython => "CPython",
            _ if self.is_for_any_platform => return None,
            "os_name" => per_system("posix", "nt"),
            "sys_platform" => per_system("linux", "win32"),
            "platform_system" => per_system("Linux", "Windows"),
            "platform_machine" if self.arch == Arch::Amd64 => per_system("x86_64", "AMD64"),
            "platform_machine" => per_system("aarch64", "ARM64"),
            _ => return None,
        };
        Some(value.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_is_false_only_if_no_installation_satisfies_it() {
        let python = PythonAbi::Stable(10);
        let linux = Environment {
            os: Os::Linux,
            arch: Arch::Amd64,
            is_for_any_platform: false,
            python: Some(&python),
        };
        for (marker, holds) in [
            ("extra == 'test'", false),
            ("'test' == extra or sys_platform == 'linux'", true),
            ("(sys_platform=='linux' or os_name=='nt') and extra=='gpu'", false),
            ("sys_platform == 'linux' or os_name == 'nt' and extra == 'gpu'", true),
            ("platform_system != \"Linux\"", false),
            ("platform_machine not in 'x86_64 AMD64'", false),
            ("'linux' in sys_platform and platform_machine == 'x86_64'", true),
            ("python_version < '3.9'", false),
            ("python_version >= '3.13'", true),
            ("python_full_version < '3.10.2'", true),
            ("implementation_name == 'pypy'", false),
            ("platform_release > '6'", true),
            ("((( nonsense", true),
        ] {
            assert_eq!(linux.may_satisfy(marker), holds, "{marker}");
        }
    }
}
