//! Imports run one way.

use regex::Regex;

use crate::support::PACKAGE;

#[test]
fn a_module_imports_only_those_that_lib_rs_lists_before_it() {
    let declared = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let order = Vec::from_iter(
        declared.captures_iter(include_str!("../../src/lib.rs")).map(|found| found[1].to_owned()),
    );
    let place = |name: &str| order.iter().position(|module| module == name);
    let (import, mut seen) = (Regex::new(r"crate::(\w+|\{[^}]*\})").unwrap(), 0);
    let sources = format!("{PACKAGE}/src");
    for entry in walkdir::WalkDir::new(&sources)
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().is_file())
    {
        let inside = &entry.path().to_str().unwrap()[sources.len() + 1..];
        let Some(own) = place(inside.split(['/', '.']).next().unwrap()) else { continue };
        let text = std::fs::read_to_string(entry.path()).unwrap();
        for found in import.captures_iter(&text) {
            for name in found[1].split(|c: char| !c.is_alphanumeric()) {
                assert!(place(name) <= Some(own), "{inside} imports {name}");
                seen += usize::from(place(name).is_some());
            }
        }
    }
    assert!(seen > order.len());
}
