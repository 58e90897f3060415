//! The recipe's fix-ups. One that no longer applies is an error.

use std::time::Duration;

use camino::Utf8Path;

use super::Prefix;
use crate::archive::Node;
use crate::error::{Error, Result};
use crate::exec::{Command, Environment};
use crate::files;
use crate::recipe::Step;

const KEY: &str = "python.steps";

pub struct Compiler<'a> {
    pub program: &'a Utf8Path,
    pub installed: &'a Utf8Path,
    /// The folder of Python.h.
    pub headers: String,
    pub staging: &'a Utf8Path,
}

pub fn apply(prefix: &mut Prefix, step: &Step, compiler: &Compiler) -> Result<()> {
    match step {
        Step::LinkUnversioned(pattern) => {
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
        Step::Replace { file, old, new } => {
            let (text, executable) = text_of(prefix, file)?;
            let count = text.matches(old.as_str()).count();
            if count != 1 {
                return Err(Error::fault(format!(
                    "{file} holds {old:?} {count} times, and must hold it once"
                ))
                .help(format!("the package has changed; bring `{KEY}` up to date")));
            }
            prefix.replace(
                &prefix.site.join(&**file),
                Node::data(text.replace(old, new)).executable(executable),
            );
        }
        Step::Compile { source, output, include } => {
            let [copy, module] = [source, output].map(|name| compiler.staging.join(&**name));
            files::write(&copy, text_of(prefix, source)?.0)?;
            fs_err::create_dir_all(files::parent(&module))?;
            let folders = include
                .iter()
                .map(|folder| prefix.site.join(&**folder))
                .chain([compiler.headers.as_str().into()]);
            let compiled = Command::new(compiler.program)
                .args([
                    "-shared",
                    "-fPIC",
                    "-O2",
                    "-s",
                    &format!("./{source}"),
                    "-o",
                    module.as_str(),
                ])
                .args(folders.map(|folder| format!("-I{}", compiler.installed.join(folder))))
                .arg(format!("-ffile-prefix-map={}/=", compiler.installed))
                .only_env(Environment::from([("PATH".to_owned(), "/usr/bin:/bin".to_owned())]))
                .folder(compiler.staging);
            if let Some(failure) = compiled.output(Duration::MAX)?.failure() {
                return Err(Error::fault(format!("compiling {source} {failure}"))
                    .help(format!("correct `{KEY}`")));
            }
            prefix.replace(&prefix.site.join(&**output), Node::on_disk(&module)?.executable(false));
        }
    }
    Ok(())
}

/// The text of a file in site-packages, and whether it is executable.
fn text_of(prefix: &Prefix, file: &str) -> Result<(String, bool)> {
    let Some(Node::File { content, executable }) = prefix.tree.get(&prefix.site.join(file)) else {
        return Err(Error::fault(format!("no wheel has {file}")).help(format!("correct `{KEY}`")));
    };
    let text = std::io::read_to_string(content.open()?)
        .map_err(|error| Error::fault(error).within(file))?;
    Ok((text, *executable))
}
