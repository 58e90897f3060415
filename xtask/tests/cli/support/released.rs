//! Small releases to merge, publish and install.

use super::Sandbox;
use super::project::{PINS, RECIPE};

pub const INSTALL: &str = "install tiny --from dir:store --into app";

impl Sandbox {
    /// The tiny recipe for this machine's CPU, with no package.
    pub fn tiny_native() -> Self {
        let sandbox = Self::tiny();
        for (old, new) in [
            ("boards = [\"q6a\"]", ""),
            ("\"arm64\"", "\"amd64\""),
            ("2.99", &super::host_glibc()),
            ("\"cortex-a76\"", "\"native\""),
            ("package = \"tiny-engine\"", ""),
        ] {
            sandbox.edit(RECIPE, old, new);
        }
        sandbox
    }

    /// Releases the source under this tag, and publishes it to `store/`.
    #[track_caller]
    pub fn publish_as(&self, tag: &str, arguments: &str) {
        self.sh(&format!("sed -i 's/^tag = .*/tag = \"{tag}\"/' {PINS}"));
        self.run(&format!("release tiny {arguments}")).exits(0);
        self.run(&format!("publish dist/tiny/{tag} --to dir:store")).exits(0);
    }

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
            r#"export GNUPGHOME="$(mktemp -d)"; trap 'gpgconf --kill all; rm -rf "$GNUPGHOME"' EXIT
            gpg --batch --passphrase '' --quick-generate-key '{name} <{name}@example.org>' ed25519
            gpg --armor --export-secret-keys >{name}.secret; gpg --armor --export >{name}.public"#
        ));
    }
}
