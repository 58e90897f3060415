//! The tiny CMake project of `tests/fixtures`, with a recipe and a pin.

use super::{PACKAGE, Ran, Sandbox};

pub const RECIPE: &str = "recipes/tiny.toml";
pub const PINS: &str = "recipes/pins/release.toml";
pub const FOLDER: &str = "dist/tiny/v1.0";
pub const ARCHIVE: &str = "dist/tiny/v1.0/tiny-v1.0-arm64.tar.gz";
pub const DEB: &str = "dist/tiny/v1.0/tiny-engine_1.0-1_arm64.deb";

/// For sources that are not in git.
const ANY_COMMIT: &str = "0123456789012345678901234567890123456789";

impl Sandbox {
    /// The source in `upstream/`, pinned as an archive.
    pub fn tiny() -> Self {
        Self::tiny_with("")
    }

    /// `extra` is CMake code that runs at the end of the project.
    pub fn tiny_with(extra: &str) -> Self {
        let sandbox = Self::new();
        sandbox.sh(&format!("cp -r '{PACKAGE}/tests/fixtures/tiny' upstream"));
        sandbox.write("upstream/extra.cmake", extra);
        sandbox.write(RECIPE, include_str!("../../fixtures/tiny.toml"));
        sandbox.pin_archive();
        sandbox
    }

    /// Pins what `upstream/` holds now.
    pub fn pin_archive(&self) {
        self.run("pack upstream --out files/tiny-1.0.tar.gz").exits(0);
        let url = url::Url::from_file_path(self.path("files/tiny-1.0.tar.gz")).unwrap();
        self.pin(
            ANY_COMMIT,
            &format!(r#"from.archive = {{ url = "{url}", sha256 = "{}" }}"#, self.source_digest()),
        );
    }

    pub fn source_digest(&self) -> String {
        self.sha256("files/tiny-1.0.tar.gz")
    }

    /// Makes `upstream/` a repository with two commits, pins the tagged second, and returns it.
    pub fn pin_git(&self) -> String {
        let commit = self.sh("cd upstream; git init -q; git commit -q --allow-empty -m first
            git add -A; git commit -qm second; git tag -a -m annotated v1.0; git rev-parse HEAD");
        self.pin(&commit, &format!(r#"from.git = "{}""#, self.path("upstream")));
        commit
    }

    pub fn pin_from(&self, from: &str) {
        self.pin(ANY_COMMIT, from);
    }

    pub fn pin(&self, commit: &str, from: &str) {
        let pin = format!("[sources.tiny]\ntag = \"v1.0\" # kept\ncommit = \"{commit}\"\n{from}\n");
        self.write(PINS, format!("schema = 1\nchannel = \"release\"\n\n{pin}"));
    }

    pub fn append(&self, name: &str, text: &str) {
        self.write(name, self.read(name) + text + "\n");
    }

    /// Verifies `copy/`, which is the release as a script has changed it.
    pub fn verify_after(&self, change: &str) -> Ran {
        self.sh(&format!("rm -rf copy; cp -r {FOLDER} copy; cd copy; {change}"));
        self.run("verify copy")
    }

    pub fn release(&self) -> Ran {
        self.run("release tiny")
    }
}
