//! Which of our variables a child process gets. It is a list of what is needed, since no list of
//! secrets could know the names that a CI system gives them.

use std::ffi::OsString;

use camino::Utf8Path;

use crate::sys::platform;

/// For every program. A `*` at either end stands for any text, and letter case does not count.
#[rustfmt::skip]
const COMMON: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "LC_*", "TZ", "TERM", "TMPDIR", "TMP",
    "TEMP", "XDG_*", "LD_LIBRARY_PATH", "USERPROFILE", "APPDATA", "LOCALAPPDATA",
    // The network's proxy and certificates.
    "*_PROXY", "SSL_CERT_*", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE",
    // Version managers, whose shims stand in for the programs below.
    "PYENV_*", "ASDF_*", "NVM_*", "VOLTA_HOME",
];

/// The settings of particular programs.
const BY_PROGRAM: &[(&[&str], &[&str])] = &[
    (&["git"], &["GIT_*", "SSH_*", "GCM_*", "DBUS_SESSION_BUS_ADDRESS"]),
    (
        &["gpg", "gpgconf"],
        &["GNUPGHOME", "GPG_TTY", "PINENTRY_*", "*DISPLAY", "DBUS_SESSION_BUS_ADDRESS"],
    ),
    (&["pip3", "python3"], &["PIP_*", "PYTHON*", "VIRTUAL_ENV", "NETRC"]),
    (&["uv"], &["UV_*", "NETRC"]),
    (&["npm"], &["NPM_*", "NODE_*", "COREPACK_*"]),
    (&["micromamba"], &["MAMBA*", "CONDA*"]),
    (&["mmdebstrap", "apt-get", "sudo"], &["APT_CONFIG", "SUDO_ASKPASS"]),
    (&["amd-smi", "rocminfo"], &["ROCM_*", "ROCR_*", "HSA_*", "HIP_*"]),
];

/// What another run of this tool needs to build, besides all of the above.
const OWN: &[&str] = &["CROSSDOCK_CACHE", "CROSSDOCK_RETRY_SECONDS", "CCACHE_*", "ROCM_PATH"];

/// The variables of this process that `program` needs.
pub fn variables_for(program: &str) -> Vec<(OsString, OsString)> {
    let is_own = super::own_executable().is_ok_and(|own| own == program);
    let name = Utf8Path::new(program).file_stem().unwrap_or_default();
    let mut patterns = [COMMON, platform::ESSENTIAL_VARIABLES].concat();
    for (programs, settings) in BY_PROGRAM {
        if is_own || programs.contains(&name) {
            patterns.extend(*settings);
        }
    }
    if is_own {
        patterns.extend(OWN);
    }
    let is_needed = |name: &str| patterns.iter().any(|pattern| matches(pattern, name));
    std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_needed)).collect()
}

fn matches(pattern: &str, name: &str) -> bool {
    let (pattern, name) = (pattern.to_ascii_uppercase(), name.to_ascii_uppercase());
    match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(end), _) => name.ends_with(end),
        (_, Some(start)) => name.starts_with(start),
        _ => name == pattern,
    }
}
