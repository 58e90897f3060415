//! Scripts and .pth files name nothing that only the build machine has.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::Causes;
use crate::formats::artifact::{
    Container, Defect, FileType, Packaging, View, file_name, folder_of,
};
use crate::formats::manifest::Severity;

const REMEDY: &str =
    "start it with /bin/sh or /usr/bin/env, and find the bundle from the script's own path";

pub fn check(subject: &Subject) -> Outcome {
    let view = subject.view;
    if view.packaging == Packaging::Conda {
        return Err("conda rewrites them as it installs");
    }
    let programs = view.children(&format!("{}/bin", view.root));
    let has_python = programs.iter().any(|path| path.contains("/bin/python3"));
    let if_broken = subject.severity(Defect::BrokenScript);
    let mut causes = Causes::default();
    let mut seen = false;
    for (path, file) in view.files() {
        let is_command = folder_of(path).ends_with("/bin") || folder_of(path) == view.root;
        match &file.content {
            // pip rewrites `#!python` in a wheel's scripts to the path of its own Python.
            FileType::Script(head)
                if view.packaging == Packaging::Wheel && head.starts_with("#!python") =>
            {
                seen = true
            }
            // The shebang of a file that is only imported is never read. `#![` starts Rust source.
            FileType::Script(head)
                if !head.starts_with("#![") && (is_command || view.entries[path].may_run()) =>
            {
                seen = true;
                if head.split('\n').next().is_some_and(|line| line.ends_with('\r')) {
                    let cause = "the first line ends with CR, so the interpreter is not found";
                    let remedy = "save it with LF line ends";
                    causes.add(if_broken, path, file_name(path), cause, remedy);
                }
                for interpreter in interpreters(head) {
                    let is_hosts_python =
                        has_python && is_command && interpreter.contains("/python");
                    if is_hosts_python || !is_on_every_system(view, interpreter) {
                        // Such a script deep in a package is probably its authors' own tool.
                        let severity = if !is_command && interpreter.starts_with("/usr/local/bin/")
                        {
                            Severity::Warning
                        } else if path.contains(".data/scripts/") {
                            Severity::Error
                        } else {
                            if_broken
                        };
                        causes.add(
                            severity,
                            path,
                            interpreter,
                            format!(
                                "started by {interpreter}, which is a path of the build machine"
                            ),
                            REMEDY,
                        );
                    }
                }
            }
            FileType::Text(text)
                if path.ends_with(".pth") && folder_of(path).ends_with("-packages") =>
            {
                seen = true;
                for line in text
                    .lines()
                    .filter(|line| line.starts_with('/') && view.resolve(line).is_none())
                {
                    let remedy = "write the path relative to site-packages, and install nothing in editable mode";
                    causes.add(
                        Severity::Error,
                        path,
                        line,
                        format!("adds {line}, a folder of the build machine, to Python's path"),
                        remedy,
                    );
                }
            }
            _ => {}
        }
    }
    if seen { Ok(causes.findings()) } else { Err("there is no script") }
}

/// The paths that must exist for a script to start.
fn interpreters(head: &str) -> Vec<&str> {
    let mut lines = head[2..].lines();
    let mut words = lines.next().unwrap_or_default().split_whitespace();
    let mut found: Vec<&str> = words.next().into_iter().collect();
    if found.first().is_some_and(|first| first.ends_with("/env")) {
        let program = words.find(|word| !word.starts_with('-') && !word.contains('='));
        found.extend(program.filter(|program| program.contains('/')));
    }
    // pip and uv hide a long path, or one with a space, on a second line.
    if let Some(command) = lines.next().and_then(|line| line.strip_prefix("'''exec' ")) {
        let path = match command.strip_prefix(['"', '\'']) {
            Some(quoted) => quoted.split(['"', '\'']).next(),
            None => command.split(' ').next(),
        };
        found.extend(path.filter(|path| path.starts_with('/')));
    }
    found
}

fn is_on_every_system(view: &View, interpreter: &str) -> bool {
    matches!(folder_of(interpreter), "/bin" | "/usr/bin" | "/sbin" | "/usr/sbin")
        || (view.container == Container::Deb && view.resolve(interpreter).is_some())
}
