//! Lets a Python bundle run from any folder. It removes the paths of build machines, ours and the
//! wheel authors', from shebangs and search paths, and writes the launchers in `bin/`.

use std::io::Read;

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;
use rayon::prelude::*;

use super::Prefix;
use crate::formats::archive::{FileSource, Node};
use crate::formats::binary::elf::{self, Elf};
use crate::formats::recipe::{Launcher, Python};
use crate::formats::types::Glob;
use crate::sys::{Result, files};

pub fn apply(prefix: &mut Prefix, installed: &Utf8Path) -> Result<()> {
    let nodes: Vec<_> = prefix.tree.iter().collect();
    let relocate = |(path, node): (&Utf8Path, &Node)| {
        let Node::File { content, executable } = node else { return Ok(None) };
        let head = files::read_up_to(content.open()?, 4)?;
        let new = if head == elf::MAGIC {
            with_relative_search_path(path, node, installed)
        } else if head.starts_with(b"#!") && (*executable || path.starts_with("bin")) {
            with_portable_shebang(path, content)?.map(|text| Node::data(text).executable(true))
        } else {
            None
        };
        Ok(new.map(|new| (path.to_owned(), new)))
    };
    let changes: Vec<_> = nodes.into_par_iter().map(relocate).collect::<Result<_>>()?;
    for (path, node) in changes.into_iter().flatten() {
        prefix.replace(&path, node);
    }
    Ok(())
}

/// Returns `None` if nothing needs to change, or if the new search path does not fit in the file.
/// The audit then reports it.
fn with_relative_search_path(path: &Utf8Path, node: &Node, installed: &Utf8Path) -> Option<Node> {
    let dynamic = Elf::open(node.path_on_disk()?).ok()?.dynamic;
    let old: Vec<&str> = dynamic.search_path().collect();
    let new: Vec<String> = old
        .iter()
        .filter_map(|entry| relative_entry(entry, files::parent(path), installed))
        .collect();
    if new == old {
        return None;
    }
    let new = if new.is_empty() { "$ORIGIN".to_owned() } else { new.join(":") };
    Some(node.clone().edited(dynamic.replace_search_path(&new, false)?))
}

/// Rewrites a search path entry relative to `$ORIGIN`. Returns `None` if it leads out of the
/// bundle.
fn relative_entry(entry: &str, folder: &Utf8Path, installed: &Utf8Path) -> Option<String> {
    if let Ok(inner) = Utf8Path::new(entry).strip_prefix(installed) {
        let shared = folder.iter().zip(inner).take_while(|(a, b)| a == b).count();
        let steps = folder.iter().skip(shared).map(|_| "..").chain(inner.iter().skip(shared));
        return Some(["$ORIGIN"].into_iter().chain(steps).join("/"));
    }
    let rest = entry.strip_prefix("$ORIGIN").or(entry.strip_prefix("${ORIGIN}"))?;
    files::normalise_relative(Utf8Path::new(&format!("{folder}{rest}"))).map(|_| entry.to_owned())
}

fn with_portable_shebang(path: &Utf8Path, content: &FileSource) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    content.open()?.read_to_end(&mut bytes)?;
    let lines: Vec<&[u8]> = bytes.splitn(4, |byte| *byte == b'\n').collect();
    // pip and uv hide a long path, or one with a space, on a second line.
    let is_hidden =
        lines.len() == 4 && lines[1].starts_with(b"'''exec' ") && lines[2].starts_with(b"' '''");
    let old = &lines[..if is_hidden { 3 } else { 1 }];
    let is_command = files::parent(path) == "bin";
    let is_portable = !is_command && lines[0].starts_with(b"#!/usr/bin/env ");
    if is_portable || memchr::memmem::find(&old.concat(), b"python").is_none() {
        return Ok(None);
    }
    let shebang = if is_command {
        format!(
            "#!/bin/sh\n'''exec' \"$(dirname -- \"$(readlink -f -- \"$0\")\")/{}\" \"$0\" \"$@\"\n' '''\n",
            Python::INTERPRETER
        )
    } else {
        "#!/usr/bin/env python3\n".to_owned()
    };
    let body = bytes.get(old.iter().map(|line| line.len() + 1).sum()..).unwrap_or_default();
    Ok(Some([shebang.as_bytes(), body].concat()))
}

/// The start of every launcher. It finds the bundle's folder, wherever that has been put.
const START: &str = r#"#!/bin/sh
root=$(PATH=/usr/bin:/bin:$PATH readlink -f -- "$0") || exit
root=${root%/*/*}
"#;

/// The system's certificates come first, because they include any that its administrator added.
/// torch needs a user name, and a container's user may have only a numeric ID.
const COMMON: &str = r#"unset PYTHONHOME
export PYTHONNOUSERSITE=1 PATH="$root/bin:$PATH"
export USER="${USER:-$(id -un 2>/dev/null || :)}"
for file in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem \
  "$root"/ssl/cacert.pem "$root"/lib/python3*/site-packages/certifi/cacert.pem; do
  if [ -z "${SSL_CERT_FILE:-}" ] && [ -f "$file" ]; then export SSL_CERT_FILE="$file"; fi
done
"#;

/// Adds the scripts that start the bundle's Python. Returns the folders that they put in
/// LD_LIBRARY_PATH.
pub fn add_launchers(
    prefix: &mut Prefix,
    launcher: &Launcher,
    python: &str,
) -> Result<Vec<String>> {
    let find = |patterns: &[Glob]| -> Result<Vec<Utf8PathBuf>> {
        patterns.iter().map(|each| prefix.find(each, "python.launcher")).flatten_ok().collect()
    };
    let joined = |paths: &[Utf8PathBuf]| {
        paths.iter().map(|path| format!("\"$root\"/{}", quoted(path.as_str()))).join(":")
    };
    let libraries = find(&launcher.library_path)?;
    let modules = find(&launcher.python_path)?;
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
        let python = Python::INTERPRETER;
        let module = quoted(module);
        let options = launcher.options.get(name).into_iter().flatten();
        let defaults: String = options.map(|(option, value)| add_default(option, value)).collect();
        add(name, format!("{START}{defaults}exec \"$root/bin/{python}\" -P -m {module} \"$@\"\n"));
    }
    Ok(libraries.into_iter().map(Utf8PathBuf::into_string).collect())
}

/// Shell code that puts an option before the caller's arguments, unless the caller gave it.
fn add_default(option: &str, value: &str) -> String {
    let option = quoted(option);
    let value = quoted(value);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_entries_that_lead_into_the_bundle_stay() {
        let own = |entry| relative_entry(entry, "lib/site/vllm".into(), "/cache/prefix".into());
        assert_eq!(own("/cache/prefix/lib/site/torch/lib").unwrap(), "$ORIGIN/../torch/lib");
        assert_eq!(own("${ORIGIN}/../../..").unwrap(), "${ORIGIN}/../../..");
        for foreign in ["", ".", "/usr/local/cuda/lib64", "$ORIGIN/../../../.."] {
            assert_eq!(own(foreign), None, "{foreign}");
        }
    }
}
