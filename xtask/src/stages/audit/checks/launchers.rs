//! A bundle's launchers have the programs that they start, and keep the user's own packages and
//! libraries from overriding the bundle's.

use std::collections::BTreeMap;

use super::{Outcome, Subject};
use crate::formats::artifact::finding::Causes;
use crate::formats::artifact::{
    Defect, EntryKind, FileType, Packaging, View, file_name, folder_of, is_batch_file, shown,
};
use crate::formats::manifest::Severity;
use crate::stages::audit::shell::{self, Start};
use crate::sys::pattern;

pattern!(SHELL = r"^#![^\n]*[/ ](ba|da|a|k|z)?sh\b");
pattern!(PYTHON = r"/python[0-9.]*t?$");
pattern!(INTERPRETER = r"(^|/)(python[0-9.]*t?|node|sh|bash|perl)$");
// The commands with which a launcher may install its program on the first run.
pattern!(
    INSTALLS = r"(^|/)(curl|wget|tar|unzip|cp|mv|ln|install|make|cmake|cargo|npm|pip3?|uv|venv)$"
);
pattern!(READS_ANOTHER_SCRIPT = r"(?m)^\s*(\.|source) ");
pattern!(USERS_LIBRARIES_FIRST = r#"LD_LIBRARY_PATH="?\$\{?LD_LIBRARY_PATH\b[^\s;]*\$[^L]"#);
// A line of a batch file that starts a program by its path from the file's own folder.
pattern!(
    BATCH_START = r#"(?im)^@?(?:call |start (?:"[^"\n]*" )?(?:/\w+ )*)?(?:"%~dp0([^"%\n]+)"|%~dp0([^\s"%]+)(?:\s|$))"#
);
pattern!(BATCH_BRANCHES = r"(?im)^\s*@?(if|goto|curl|tar|copy|powershell) ");

const SHIP: &str = "ship that file, or correct the launcher";

pub fn check(subject: &Subject) -> Outcome {
    let view = subject.view;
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
    let links = linked_commands(view);
    for (path, file) in view.files() {
        let FileType::Script(text) = &file.content else { continue };
        let links = links.get(path).map_or(&[][..], Vec::as_slice);
        if !SHELL.is_match(text) || (!is_command(view, path) && links.is_empty()) {
            continue;
        }
        seen = true;
        let starts = shell::starts(text, path);
        // A script that does not resolve its own path may be meant to be run through a link.
        let missing = missing_program(subject, &starts);
        if let Some((severity, program)) = missing
            && links
                .iter()
                .all(|link| missing_program(subject, &shell::starts(text, link)).is_some())
        {
            // An installed package's scripts are rarely what the bundle is started by.
            let severity = if is_in_module(path) { Severity::Warning } else { severity };
            causes.add(severity, path, file_name(program), absence(program), SHIP);
        }
        if has_python
            && !is_isolated
            && !is_in_module(path)
            && starts.iter().any(|start| admits_user_site(view, path, start))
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

pub fn batch_files(subject: &Subject) -> Outcome {
    let view = subject.view;
    let mut causes = Causes::default();
    let mut seen = false;
    for (path, file) in
        view.files().filter(|(path, _)| is_batch_file(path) && is_command(view, path))
    {
        seen = true;
        let text = file.text().unwrap_or_default().trim_start_matches('\u{feff}');
        for found in BATCH_START.captures_iter(text) {
            let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
            let program = format!("{}/{}", folder_of(path), name.replace('\\', "/"));
            let is_there = |ending: &&str| view.resolve(&format!("{program}{ending}")).is_some();
            if view.is_outside(&program)
                || ["", ".exe", ".bat", ".cmd", ".com"].iter().any(is_there)
            {
                continue;
            }
            let is_certain = !BATCH_BRANCHES.is_match(text) && !is_in_module(path);
            let severity =
                if is_certain { subject.severity(Defect::Missing) } else { Severity::Warning };
            causes.add(severity, path, file_name(&program), absence(&program), SHIP);
        }
    }
    if seen { Ok(causes.findings()) } else { Err("there is no launcher") }
}

/// The start of the message for a missing program, whose path may have `.` and `..` in it.
fn absence(program: &str) -> String {
    let mut parts = Vec::new();
    for part in shown(program).split('/') {
        if part == ".." {
            parts.pop();
        } else if !matches!(part, "" | ".") {
            parts.push(part);
        }
    }
    format!("{} is not there, and is started by", parts.join("/"))
}

fn is_command(view: &View, path: &str) -> bool {
    folder_of(path) == view.root || ["bin", "sbin"].contains(&file_name(folder_of(path)))
}

fn is_in_module(path: &str) -> bool {
    path.contains("-packages/") || path.contains("/node_modules/")
}

/// The symlinks among the commands, by the file that they lead to.
fn linked_commands(view: &View) -> BTreeMap<&str, Vec<&str>> {
    let mut links = BTreeMap::<_, Vec<_>>::new();
    for (path, entry) in &view.entries {
        if matches!(entry.kind, EntryKind::Symlink(_))
            && is_command(view, path)
            && let Some((real, _)) = view.resolve(path)
        {
            links.entry(real).or_default().push(path.as_str());
        }
    }
    links
}

/// The first file of the bundle that a launcher starts and that is not there.
fn missing_program<'a>(subject: &Subject, starts: &'a [Start]) -> Option<(Severity, &'a str)> {
    let view = subject.view;
    let mut missing = Vec::new();
    let mut has_alternative = false;
    for start in starts.iter().filter(|start| start.is_main) {
        // An interpreter also needs its script.
        let is_interpreter =
            start.words.first().is_some_and(|word| INTERPRETER.is_match(&word.text));
        let script = start
            .words
            .iter()
            .skip(1)
            .find(|word| !["-s", "-I", "-u", "-P", "-E"].contains(&word.text.as_str()));
        for word in start.words.first().into_iter().chain(script.filter(|_| is_interpreter)) {
            let path = word.text.as_str();
            // Any package may put a program in the system's folders.
            let is_systems = view.packaging == Packaging::Deb
                && matches!(folder_of(path), "/bin" | "/sbin" | "/usr/bin" | "/usr/sbin");
            if !word.is_known || !path.starts_with('/') || view.is_outside(path) || is_systems {
                continue;
            }
            // The `symlinks` check reports a link that leads nowhere.
            if view.resolve(path).is_none() && !view.entries.contains_key(path) {
                missing.push((start, path));
            } else if start.is_conditional {
                has_alternative = true;
            }
        }
    }
    let may_install = starts
        .iter()
        .flat_map(|start| start.words.iter().take(3))
        .any(|word| INSTALLS.is_match(&word.text));
    if let Some((_, path)) = missing.iter().find(|(start, _)| !start.is_conditional) {
        let is_certain = !has_alternative && !may_install;
        // No dependency adds a program to a package's private folder.
        let is_private = view.packaging == Packaging::Deb
            && view.children(folder_of(path)).iter().any(|other| view.file_at(other).is_some());
        let severity = match (is_certain, is_private) {
            (false, _) => Severity::Warning,
            (true, true) => Severity::Error,
            (true, false) => subject.severity(Defect::Missing),
        };
        return Some((severity, path));
    }
    // Each of several programs may be optional, but one of them must be there.
    let has_fallback =
        has_alternative || starts.iter().any(|start| start.is_main && !start.is_conditional);
    missing.first().filter(|_| !has_fallback).map(|(_, path)| (Severity::Warning, *path))
}

/// Whether the command starts a Python of the bundle in a way that lets it read `~/.local`.
fn admits_user_site(view: &View, launcher: &str, start: &Start) -> bool {
    let [program, arguments @ ..] = &start.words[..] else { return false };
    let is_bundled = !program.is_known || view.resolve(&program.text).is_some();
    let mut options = arguments.iter().take_while(|word| word.text.starts_with('-'));
    // pip writes entry points that give themselves to Python. They are not the bundle's launchers.
    let is_entry_point = arguments.first().is_some_and(|first| first.text == launcher);
    start.is_main
        && PYTHON.is_match(&program.text)
        && is_bundled
        && !is_entry_point
        && !options.any(|option| option.text.contains(['s', 'I']))
        && !start.environment.contains("PYTHONNOUSERSITE")
}
