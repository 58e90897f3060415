//! A bundle's launchers keep the user's own files from taking the place of the bundle's.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::Causes;
use crate::formats::artifact::{Content, Packaging, file_name, folder_of};
use crate::sys::pattern;

// A line that starts a Python by its path, with the options that follow.
pattern!(
    STARTS_PYTHON =
        r#"(?m)^[^#'\n]*\$[^\n]*/python[0-9.]*"?(?<options>(?: +-\w+)*) [^\n]*\$(?:@|\{@)"#
);
pattern!(READS_ANOTHER_SCRIPT = r"(?m)^\s*(\.|source) ");
pattern!(USERS_LIBRARIES_FIRST = r#"LD_LIBRARY_PATH="?\$\{?LD_LIBRARY_PATH\b[^\s;]*\$[^L]"#);

pub fn check(Subject { view, .. }: &Subject) -> Outcome {
    let has_python = view.binaries().any(|(path, _)| {
        file_name(path).starts_with("python3") && folder_of(path).ends_with("/bin")
    });
    // A virtual environment turns the user's packages off by itself.
    let is_isolated = view.packaging == Packaging::Conda
        || view
            .entries
            .keys()
            .any(|path| file_name(path) == "pyvenv.cfg" || path.ends_with("._pth"));
    let (mut causes, mut seen) = (Causes::default(), false);
    for (path, file) in view
        .files()
        .filter(|(path, _)| folder_of(path) == view.root || folder_of(path).ends_with("/bin"))
    {
        let Content::Script(text) = &file.content else { continue };
        seen = true;
        let start = STARTS_PYTHON.captures(text).filter(|_| has_python && !is_isolated);
        if start.is_some_and(|found| !found["options"].contains(['s', 'I']))
            && !text.contains("PYTHONNOUSERSITE")
        {
            let add =
                if READS_ANOTHER_SCRIPT.is_match(text) { Causes::warning } else { Causes::error };
            add(
                &mut causes,
                path,
                "packages in ~/.local win over the bundle's own, when Python is started by",
                "export PYTHONNOUSERSITE=1 there, or give Python -s",
            );
        }
        if USERS_LIBRARIES_FIRST.is_match(text) {
            causes.warning(
                path,
                "the user's LD_LIBRARY_PATH comes before the bundle's folders, in",
                "put the bundle's folders first",
            );
        }
    }
    if seen { Ok(causes.findings()) } else { Err("there is no launcher") }
}
