//! SHA256SUMS, as `sha256sum` writes and checks it.

use std::collections::BTreeMap;

use camino::Utf8Path;

use crate::formats::types::Sha256;
use crate::sys::{Result, fault, files};

pub const FILE: &str = "SHA256SUMS";

pub type Sums = BTreeMap<String, Sha256>;

pub fn write(folder: &Utf8Path, sums: &Sums) -> Result<()> {
    let lines = sums.iter().map(|(name, digest)| format!("{digest}  {name}\n"));
    files::write(&folder.join(FILE), lines.collect::<String>())
}

pub fn read(folder: &Utf8Path) -> Result<Sums> {
    let path = folder.join(FILE);
    parse(&files::read_text(&path)?).map_err(|cause| fault!("{path}:{cause}"))
}

/// Parses a file from a store. A malformed file gives an empty list.
pub fn parse_lossy(bytes: &[u8]) -> Sums {
    parse(&files::text(bytes).unwrap_or_default()).unwrap_or_default()
}

pub fn parse(text: &str) -> Result<Sums, String> {
    let mut sums = Sums::new();
    let lines = text.lines().map(str::trim).zip(1..);
    for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')) {
        // The format of `sha256sum --tag` and of the BSDs.
        let tagged = line
            .strip_prefix("SHA256 (")
            .and_then(|rest| rest.rsplit_once(") = "))
            .map(|(name, digest)| (digest, name));
        let (digest, rest) = tagged
            .or(line.split_once([' ', '\t']))
            .ok_or(format!("{number}: expected a digest and a file name"))?;
        let digest = digest.parse().map_err(|cause| format!("{number}: {cause}"))?;
        // `*` marks binary mode, which is the default on Windows.
        let name = rest.strip_prefix([' ', '*']).unwrap_or(rest);
        let name = name.strip_prefix("./").or(name.strip_prefix(".\\")).unwrap_or(name);
        if sums.insert(name.to_owned(), digest).is_some_and(|earlier| earlier != digest) {
            return Err(format!("{number}: {name} is listed with two digests"));
        }
    }
    Ok(sums)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_windows_writes_and_refuses_two_digests() {
        let (a, b) = (Sha256::of("a"), Sha256::of("b"));
        let sums = parse(&format!("{} *a b.zip\r\n\r\n", a.to_string().to_uppercase())).unwrap();
        assert_eq!(sums, Sums::from([("a b.zip".to_owned(), a)]));
        assert_eq!(
            parse(&format!("{a}  x\n{b}  x\n")).unwrap_err(),
            "2: x is listed with two digests"
        );
    }
}
