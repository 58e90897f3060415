//! A bundle's launchers keep the user's own packages and libraries from overriding the bundle's.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::Causes;
use crate::formats::artifact::{FileType, Packaging, file_name, folder_of};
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
    // A virtual environment already ignores the user's packages.
    let is_isolated = view.packaging == Packaging::Conda
        || view
            .entries
            .keys()
            .any(|path| file_name(path) == "pyvenv.cfg" || path.ends_with("._pth"));
    let mut causes = Causes::default();
    let mut seen = false;
    for (path, file) in view.files() {
        if folder_of(path) != view.root && !folder_of(path).ends_with("/bin") {
            continue;
        }
        let FileType::Script(text) = &file.content else { continue };
        seen = true;
        let starts_without_isolation = STARTS_PYTHON
            .captures(text)
            .is_some_and(|found| !found["options"].contains(['s', 'I']));
        if has_python
            && !is_isolated
            && starts_without_isolation
            && !text.contains("PYTHONNOUSERSITE")
        {
            let cause = "packages in ~/.local override the bundle's own when Python is started by";
            let remedy = "export PYTHONNOUSERSITE=1 there, or give Python -s";
            // A script that the launcher sources may set the variable.
            if READS_ANOTHER_SCRIPT.is_match(text) {
                causes.warning(path, cause, remedy);
            } else {
                causes.error(path, cause, remedy);
            }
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
