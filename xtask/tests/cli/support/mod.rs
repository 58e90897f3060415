//! A folder to run the tool in, and ways to look at what it did.

pub mod actions;
pub mod apt;
pub mod bundle;
pub mod fake;
pub mod github;
pub mod gpu;
pub mod killed;
pub mod project;
pub mod python;
pub mod released;
pub mod rocm;
pub mod s3;
pub mod server;
pub mod store;

use std::fs;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use camino::{Utf8Path, Utf8PathBuf};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");
pub const CROSSDOCK: &str = env!("CARGO_BIN_EXE_crossdock");

/// An empty folder with a cache of its own. Its path has a space in it.
pub struct Sandbox {
    pub root: Utf8PathBuf,
    _folder: tempfile::TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("crossdock test").tempdir().unwrap();
        Self { root: folder.path().canonicalize().unwrap().try_into().unwrap(), _folder: folder }
    }

    pub fn path(&self, name: &str) -> Utf8PathBuf {
        self.root.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn script(&self, name: &str, body: &str) {
        // Through a child, since a file that another test's fork holds open cannot be run.
        self.write("script.txt", format!("#!/bin/sh\n{body}\n"));
        self.sh(&format!("install -D script.txt '{name}'"));
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "{name} lacks {old:?}");
        self.write(name, text.replacen(old, new, 1));
    }

    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = self.path(folder).read_dir_utf8().unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().to_owned()).collect();
        names.sort();
        names
    }

    pub fn sha256(&self, name: &str) -> String {
        hex::encode(Sha256::digest(fs::read(self.path(name)).unwrap()))
    }

    pub fn program(&self, program: impl AsRef<Utf8Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.root).env("CROSSDOCK_CACHE", self.path("cache"));
        for name in [
            "SOURCE_DATE_EPOCH",
            "CCACHE_DIR",
            "GIT_DIR",
            "GIT_INDEX_FILE",
            "GITHUB_ACTIONS",
            "GITHUB_STEP_SUMMARY",
            "GITHUB_REPOSITORY_OWNER",
        ] {
            command.env_remove(name);
        }
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "Test")
                .env(format!("GIT_{role}_EMAIL"), "test@example.org");
            command.env(format!("GIT_{role}_DATE"), "2026-01-02T03:04:05Z");
        }
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("CROSSDOCK_RETRY_SECONDS", "4");
        command
    }

    /// The tool, with arguments split as a shell would.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(CROSSDOCK);
        command.args(shlex::split(line).unwrap());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    pub fn try_sh(&self, script: &str) -> Ran {
        Ran::of(self.program("sh").args(["-ec", script]).env("CROSSDOCK", CROSSDOCK))
    }

    /// Runs a script that must succeed, and returns its output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.try_sh(script).exits(0).stdout.trim_end().to_owned()
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.mentions(text), "no {text:?} in:\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.mentions(text), "{text:?} in:\n{}\n{}", self.stdout, self.stderr);
        self
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// A server that ends with its test.
pub struct Daemon(pub std::process::Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// The version of this machine's C library.
pub fn host_glibc() -> String {
    let said = Ran::of(Command::new("getconf").arg("GNU_LIBC_VERSION")).exits(0).stdout;
    said.trim().trim_start_matches("glibc ").to_owned()
}

/// One text field of each item of a JSON array.
pub fn each<'a>(array: &'a Value, field: &str) -> Vec<&'a str> {
    array.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}

/// Waits for something that another process does. The limit only keeps a failure from hanging.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
