//! The environment variables that a child process inherits. This is an allowlist, because a
//! denylist could not know the names under which a CI system stores its secrets.

use std::ffi::OsString;

use camino::Utf8Path;

use crate::sys::platform;

/// Passed to every program. A `*` at either end matches any text, and case is ignored.
#[rustfmt::skip]
const COMMON: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "LC_*", "TZ", "TERM", "TMPDIR", "TMP",
    "TEMP", "XDG_*", "LD_LIBRARY_PATH", "USERPROFILE", "APPDATA", "LOCALAPPDATA",
    // The network's proxy and certificates.
    "*_PROXY", "SSL_CERT_*", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE",
    // Version managers, whose shims start the programs listed below.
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

/// Passed only to a child Crossdock process, which also gets all of the above.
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
    let pattern = pattern.to_ascii_uppercase();
    let name = name.to_ascii_uppercase();
    if let Some(suffix) = pattern.strip_prefix('*') {
        name.ends_with(suffix)
    } else if let Some(prefix) = pattern.strip_suffix('*') {
        name.starts_with(prefix)
    } else {
        name == pattern
    }
}
