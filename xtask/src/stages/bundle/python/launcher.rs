//! The scripts of `bin/` that start the bundle's Python, wherever it has been put.

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;

use super::Prefix;
use crate::formats::archive::Node;
use crate::formats::recipe::{Launcher, Python};
use crate::formats::types::Glob;
use crate::sys::Result;

const START: &str = r#"#!/bin/sh
root=$(PATH=/usr/bin:/bin:$PATH readlink -f -- "$0") || exit
root=${root%/*/*}
"#;

/// The system's certificates come first, since those have its administrator's own. torch needs a
/// user name, and a container's user may have none but its number.
const COMMON: &str = r#"unset PYTHONHOME
export PYTHONNOUSERSITE=1 PATH="$root/bin:$PATH"
export USER="${USER:-$(id -un 2>/dev/null || :)}"
for file in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem \
  "$root"/ssl/cacert.pem "$root"/lib/python3*/site-packages/certifi/cacert.pem; do
  if [ -z "${SSL_CERT_FILE:-}" ] && [ -f "$file" ]; then export SSL_CERT_FILE="$file"; fi
done
"#;

/// Returns the folders that the scripts put in LD_LIBRARY_PATH.
pub fn add(prefix: &mut Prefix, launcher: &Launcher, python: &str) -> Result<Vec<String>> {
    let find = |patterns: &[Glob]| -> Result<Vec<Utf8PathBuf>> {
        patterns.iter().map(|each| prefix.find(each, "python.launcher")).flatten_ok().collect()
    };
    let joined = |paths: &[Utf8PathBuf]| {
        paths.iter().map(|path| format!("\"$root\"/{}", quoted(path.as_str()))).join(":")
    };
    let (libraries, modules) = (find(&launcher.library_path)?, find(&launcher.python_path)?);
    let mut script = format!("{START}{COMMON}");
    if !libraries.is_empty() {
        script += &format!(
            "export LD_LIBRARY_PATH={}\"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}\"\n",
            joined(&libraries)
        );
    }
    if !modules.is_empty() {
        script +=
            &format!("export PYTHONPATH=\"${{PYTHONPATH:+$PYTHONPATH:}}\"{}\n", joined(&modules));
    }
    for (name, pattern) in &launcher.paths {
        script +=
            &format!("export {name}={}\n", joined(&find(std::slice::from_ref(pattern))?[..1]));
    }
    for (name, value) in &launcher.env {
        script += &format!("[ -n \"${{{name}+set}}\" ] || export {name}={}\n", quoted(value));
    }
    script += &format!("exec \"$root/bin/{python}\" \"$@\"\n");

    let mut add = |name: &str, text: String| {
        prefix.replace(&Utf8Path::new("bin").join(name), Node::data(text).executable(true))
    };
    add(Python::INTERPRETER, script);
    for (name, module) in &launcher.modules {
        // -P keeps the working folder, which may have a `vllm` of its own, off Python's path.
        let (python, module) = (Python::INTERPRETER, quoted(module));
        let options = launcher.options.get(name).into_iter().flatten();
        let defaults = String::from_iter(options.map(|(option, value)| add_default(option, value)));
        add(name, format!("{START}{defaults}exec \"$root/bin/{python}\" -P -m {module} \"$@\"\n"));
    }
    Ok(libraries.into_iter().map(Utf8PathBuf::into_string).collect())
}

/// Shell code that puts an option before the caller's arguments, unless it is among them.
fn add_default(option: &str, value: &str) -> String {
    let (option, value) = (quoted(option), quoted(value));
    format!(
        r#"given=
for word do case $word in {option} | {option}=*) given=1 ;; esac; done
[ -n "$given" ] || set -- {option} {value} "$@"
"#
    )
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
