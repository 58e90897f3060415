//! Small releases to merge, publish and install.

use super::Sandbox;
use super::project::{PINS, RECIPE};

impl Sandbox {
    /// The tiny ROCm recipe, with gfx1151 and gfx120X in parts.
    pub fn tiny_split() -> Self {
        let sandbox = Self::tiny_rocm();
        sandbox.edit(RECIPE, "[archive]", "[archive]\nsplit = '6KiB'");
        sandbox.edit(
            RECIPE,
            "[toolchain]",
            "lemonade = { recipe = 'vllm', backend = 'rocm', repository = 'a/b' }\n[toolchain]",
        );
        sandbox
    }

    /// Returns the release folder.
    #[track_caller]
    pub fn cut(&self, arguments: &str) -> String {
        self.run(&format!("release tiny --rocm-path sdk {arguments}"))
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    }

    /// Makes the next release v1.0-r2.
    pub fn revise(&self) {
        self.edit(PINS, "[sources.tiny]", "[sources.tiny]\nrevision = 2");
    }

    /// Writes `<name>.secret` and `<name>.public`.
    pub fn make_key(&self, name: &str) {
        self.sh(&format!(
            r#"export GNUPGHOME="$(mktemp -d)"; trap 'gpgconf --kill all; rm -r "$GNUPGHOME"' EXIT
            gpg --batch --passphrase '' --quick-generate-key '{name} <{name}@example.org>' ed25519
            gpg --armor --export-secret-keys >{name}.secret; gpg --armor --export >{name}.public"#
        ));
    }
}
