//! The recipe's fix-ups. One that no longer applies is an error.

use std::time::Duration;

use camino::Utf8Path;

use super::Prefix;
use crate::formats::archive::Node;
use crate::formats::recipe::{Policy, PythonStep};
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
                if let Some(link) = link.filter(|link| prefix.tree.get(link).is_none()) {
                    prefix.tree.insert(link, Node::Symlink { target: name.to_owned() });
                }
            }
        }
        PythonStep::Replace { file, old, new } => {
            let (text, executable) = text_of(prefix, file)?;
            let count = text.matches(old.as_str()).count();
            if count != 1 {
                return Err(fault!("{file} holds {old:?} {count} times, and must hold it once")
                    .help(format!("the package has changed; bring `{KEY}` up to date")));
            }
            prefix.replace(
                &prefix.site.join(&**file),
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
            let [copy, module] = [source, output].map(|name| tools.staging.join(&**name));
            files::write(&copy, text_of(prefix, source)?.0)?;
            fs_err::create_dir_all(files::parent(&module))?;
            let folders = include
                .iter()
                .map(|folder| prefix.site.join(&**folder))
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
            prefix.replace(&prefix.site.join(&**output), Node::on_disk(&module)?.executable(false));
        }
    }
    Ok(())
}

/// The wheels hold the SDK's libraries under the SDK's names, so its texts are theirs. Returns
/// the name of the file for them, and its text.
fn sdk_licenses(prefix: &Prefix, tools: &Tools) -> Result<(String, String)> {
    let sdk = tools.toolchain.rocm.as_ref().ok_or_else(|| {
        Error::cannot_run("`add-sdk-licenses` needs an SDK, and the recipe has none")
            .help("take that step out, or give the recipe an SDK")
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
