//! Applies the recipe's `python.steps` and `python.trim`. A step that no longer applies is an
//! error.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};

use super::Prefix;
use crate::formats::archive::Node;
use crate::formats::binary::elf::Elf;
use crate::formats::recipe::{Policy, PythonStep};
use crate::formats::types::Glob;
use crate::stages::toolchain::Toolchain;
use crate::sys::exec::Environment;
use crate::sys::{Command, Error, Result, fault, files};

const KEY: &str = "python.steps";

pub struct Tools<'a> {
    pub toolchain: &'a Toolchain,
    pub policy: &'a Policy,
    pub installed: &'a Utf8Path,
    /// The folder of Python.h.
    pub headers: String,
    pub staging: &'a Utf8Path,
}

pub fn apply(prefix: &mut Prefix, step: &PythonStep, tools: &Tools) -> Result<()> {
    match step {
        PythonStep::LinkUnversioned(pattern) => {
            for path in prefix.find(pattern, KEY)? {
                let name = path.file_name().unwrap_or_default();
                let link = name
                    .split_once(".so.")
                    .map(|(stem, _)| path.with_file_name(format!("{stem}.so")));
                if let Some(link) = link
                    && prefix.tree.get(&link).is_none()
                {
                    prefix.tree.insert(link, Node::Symlink { target: name.to_owned() });
                }
            }
        }
        PythonStep::Replace { file, old, new } => {
            let (text, executable) = text_of(prefix, file)?;
            let count = text.matches(old.as_str()).count();
            if count != 1 {
                return Err(fault!(
                    "{file} contains {old:?} {count} times, but must contain it once"
                )
                .help(format!("the package has changed; bring `{KEY}` up to date")));
            }
            prefix.replace(
                &prefix.site.join(file.as_str()),
                Node::data(text.replace(old, new)).executable(executable),
            );
        }
        PythonStep::AddSdkLicenses(pattern) => {
            let (name, text) = sdk_licenses(prefix, tools)?;
            for folder in prefix.find(pattern, KEY)? {
                prefix.replace(&folder.join("licenses").join(&name), Node::data(text.clone()));
            }
        }
        PythonStep::Compile { source, output, include } => {
            let [copy, module] = [source, output].map(|name| tools.staging.join(name.as_str()));
            files::write(&copy, text_of(prefix, source)?.0)?;
            fs_err::create_dir_all(files::parent(&module))?;
            let folders = include
                .iter()
                .map(|folder| prefix.site.join(folder.as_str()))
                .chain([tools.headers.as_str().into()]);
            let compiled = Command::new(tools.toolchain.gnu("gcc"))
                .args(["-shared", "-fPIC", "-O2", "-s"])
                .args([&format!("./{source}"), "-o", module.as_str()])
                .args(folders.map(|folder| format!("-I{}", tools.installed.join(folder))))
                .arg(format!("-ffile-prefix-map={}/=", tools.installed))
                .only_env(Environment::from([("PATH".to_owned(), "/usr/bin:/bin".to_owned())]))
                .folder(tools.staging);
            let shared = [tools.staging, tools.installed].map(|folder| (folder, folder));
            let compiled = tools.toolchain.enter(compiled, &shared)?;
            if let Some(failure) = compiled.output(Duration::MAX)?.failure() {
                return Err(fault!("compiling {source} {failure}").help(format!("correct `{KEY}`")));
            }
            prefix.replace(
                &prefix.site.join(output.as_str()),
                Node::on_disk(&module)?.executable(false),
            );
        }
    }
    Ok(())
}

/// The wheels contain the SDK's libraries under the same names, so the SDK's licences apply to
/// them. Returns the name and the text of a file with those licences.
fn sdk_licenses(prefix: &Prefix, tools: &Tools) -> Result<(String, String)> {
    let sdk = tools.toolchain.rocm.as_ref().ok_or_else(|| {
        Error::cannot_run("`add-sdk-licenses` needs an SDK, and the recipe has none")
            .help("remove that step, or give the recipe an SDK")
    })?;
    let names = prefix.tree.files().filter_map(|(path, _)| path.file_name());
    let libraries =
        names.filter(|name| name.contains(".so")).filter_map(|name| sdk.info().library(name));
    let taken = libraries.map(|path| path.canonicalize_utf8()).collect::<Result<Vec<_>, _>>()?;
    let licenses = sdk.licenses(&taken, tools.policy)?;
    let text = licenses.iter().map(|each| format!("== {} ==\n\n{}\n", each.component, each.text));
    Ok((format!("{}-LICENSES", sdk.info().name.to_uppercase()), text.collect()))
}

/// The text of a file in site-packages, and whether it is executable.
fn text_of(prefix: &Prefix, file: &str) -> Result<(String, bool)> {
    let Some(Node::File { content, executable }) = prefix.tree.get(&prefix.site.join(file)) else {
        return Err(fault!("no wheel has {file}").help(format!("correct `{KEY}`")));
    };
    let text = std::io::read_to_string(content.open()?)
        .map_err(|error| Error::fault(error).within(file))?;
    Ok((text, *executable))
}

/// Removes the files that match `patterns`. It is an error if a remaining file needs one of them.
pub fn trim(prefix: &mut Prefix, patterns: &[Glob]) -> Result<()> {
    let mut trimmed: BTreeMap<Utf8PathBuf, &Glob> = BTreeMap::new();
    for (path, _) in prefix.tree.iter() {
        let own = || patterns.iter().find(|pattern| prefix.matches(pattern, path));
        if let Some(pattern) =
            path.parent().and_then(|folder| trimmed.get(folder).copied()).or_else(own)
        {
            trimmed.insert(path.to_owned(), pattern);
        }
    }
    // Kernel packs are in hidden folders, which the author of a pattern easily overlooks. So a
    // pattern removes a hidden folder's files only if it names a hidden folder itself.
    let is_hidden = |path: &Utf8Path| {
        files::parent(path).iter().any(|part| part.starts_with('.') && part != ".")
    };
    let names_dot = |pattern: &Glob| pattern.as_str().split('/').any(|part| part.starts_with('.'));
    let spared = trimmed.iter().filter(|(path, pattern)| is_hidden(path) && !names_dot(pattern));
    let spared: BTreeSet<Utf8PathBuf> =
        spared.flat_map(|(path, _)| path.ancestors()).map(Utf8Path::to_owned).collect();
    trimmed.retain(|path, _| !spared.contains(path));
    prefix.tree.retain(|path| !trimmed.contains_key(path));
    require_unneeded(prefix, &trimmed)
}

/// Checks symlinks and linked libraries. The audit finds what is needed only at run time.
fn require_unneeded(prefix: &Prefix, trimmed: &BTreeMap<Utf8PathBuf, &Glob>) -> Result<()> {
    let kept: BTreeSet<&str> =
        prefix.tree.iter().filter_map(|(path, _)| path.file_name()).collect();
    let gone: BTreeMap<&str, &Utf8PathBuf> = trimmed
        .keys()
        .filter_map(|path| Some((path.file_name().filter(|name| !kept.contains(name))?, path)))
        .collect();
    let mut faults = Vec::new();
    for (path, node) in prefix.tree.iter() {
        let needs: Vec<Utf8PathBuf> = match node {
            Node::Symlink { target } => {
                files::normalise_relative(&files::parent(path).join(target)).into_iter().collect()
            }
            _ => {
                let linked = node
                    .path_on_disk()
                    .and_then(|file| Elf::open(file).ok())
                    .map(|elf| elf.dynamic.needed);
                let names = linked.into_iter().flatten();
                names.filter_map(|name| gone.get(name.as_str()).copied()).cloned().collect()
            }
        };
        for (need, pattern) in needs.iter().filter_map(|need| trimmed.get_key_value(need)) {
            faults.push(format!("\n  `{pattern}` would remove {need}, which {path} needs"));
        }
    }
    if faults.is_empty() {
        return Ok(());
    }
    Err(fault!("`python.trim` removes too much:{}", faults.concat())
        .help("narrow the pattern, or trim what needs the file too"))
}
