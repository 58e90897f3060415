//! Reads the keys that `--key` names. Besides a file or a key in the user's keyring, a name may be
//! `env:NAME`, because CI systems pass secrets in environment variables.

use crate::formats::manifest::signatures::Trust;
use crate::sys::openpgp::Keys;
use crate::sys::{Result, Scratch, cannot_run, platform, variable};

const FROM_VARIABLE: &str = "env:";

pub fn secret(names: &[String]) -> Result<Keys> {
    read(names, Keys::secret)
}

pub fn public(names: &[String]) -> Result<Keys> {
    read(names, Keys::public)
}

pub fn trust(names: &[String]) -> Result<Trust> {
    read(names, Trust::named)
}

/// Calls `import` with a private file in place of each `env:NAME`. The files are removed as soon as
/// their keys are imported.
fn read<T>(names: &[String], import: fn(&[String]) -> Result<T>) -> Result<T> {
    if !names.iter().any(|name| name.starts_with(FROM_VARIABLE)) {
        return import(names);
    }
    let folder = Scratch::in_temp()?;
    platform::set_mode(folder.path(), 0o700)?;
    let mut names = names.to_vec();
    for (number, name) in names.iter_mut().enumerate() {
        if let Some(variable_name) = name.strip_prefix(FROM_VARIABLE) {
            let file = folder.path().join(number.to_string());
            fs_err::write(&file, key_in(variable_name)?)?;
            *name = file.into_string();
        }
    }
    import(&names)
}

fn key_in(name: &str) -> Result<String> {
    // This error does not quote the name: after a mistaken `env:$NAME`, that is the secret key.
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(cannot_run!("`{FROM_VARIABLE}` must be followed by the name of a variable")
            .help("write it as `env:SIGNING_KEY`, with no dollar sign"));
    }
    variable(name).ok_or_else(|| {
        cannot_run!("the environment variable {name} is empty or not set")
            .help("set it to an ASCII-armored OpenPGP key; in CI, add it as a secret")
    })
}
