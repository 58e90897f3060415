//! The tool as it is installed, and the guide as it is written.

use super::{debian_source, with_callers_cache};
use crate::guides::code_blocks;
use crate::support::{PACKAGE, Ran, Sandbox};

#[test]
#[ignore = "a real build"]
fn the_installed_tool_releases_in_an_empty_folder_for_a_user_who_is_not_root() {
    let sandbox = Sandbox::new();
    // In the usual target folder, cargo would replace the binary that other tests are running.
    let (cargo, target) = (env!("CARGO"), concat!(env!("CARGO_TARGET_TMPDIR"), "/install"));
    sandbox.sh(&format!(
        r#"export CARGO_TARGET_DIR='{target}' CARGO_PROFILE_RELEASE_OPT_LEVEL=0
        '{cargo}' install --locked --root 'from git' --git "file://$(realpath '{PACKAGE}/..')"
        '{cargo}' package --no-verify --allow-dirty --manifest-path '{PACKAGE}/Cargo.toml'
        tar -xf '{target}'/package/crossdock-*.crate; '{cargo}' install --locked --root 'from crate' --path crossdock-*
        rm -r crossdock-*; 'from git/bin/crossdock' doctor whisper-adreno --pins mirror --install-tools
        mkdir 'my home' 'my work'; chmod -R a+rwX .; export HOME="$PWD/my home"; unset CROSSDOCK_CACHE XDG_CACHE_HOME; cd 'my work'
        if [ "$(id -u)" = 0 ]; then set -- setpriv --reuid=65534 --regid=65534 --clear-groups; fi
        for how in git crate; do
          PATH=/usr/bin:/bin "$@" "../from $how/bin/crossdock" release whisper-adreno --pins mirror --out "dist $how"
        done
        diff -r 'dist git' 'dist crate'"#
    ));
    sandbox.run("verify 'my work/dist crate/whisper-adreno/v1.8.5'").exits(0);
}

#[test]
#[ignore = "a real build"]
fn the_guide_to_a_new_recipe_gives_a_release() {
    let sandbox = Sandbox::new();
    let blocks = code_blocks("docs/recipes.md", "toml");
    sandbox.run("init").exits(0);
    debian_source(&sandbox, "ggml=0.27.0-1");
    sandbox.append("recipes/pins/mirror.toml", &blocks[0]);
    sandbox.write("recipes/ggml-examples.toml", &blocks[1]);
    for line in
        ["lock --resolve --pins mirror", "release ggml-examples --pins mirror --install-tools"]
    {
        Ran::of(with_callers_cache(&mut sandbox.command(line))).exits(0);
    }
    sandbox.sh("lintian --fail-on error dist/ggml-examples/v0.27.0/*.deb");
}
