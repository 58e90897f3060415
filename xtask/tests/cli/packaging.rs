//! The crate as `cargo package` ships it.

use crate::support::{PACKAGE, Sandbox};

#[test]
#[ignore = "needs the crate index"]
fn the_recipes_are_in_the_crate() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "'{}' package --quiet --no-verify --allow-dirty --manifest-path '{PACKAGE}/Cargo.toml' --target-dir target
        tar -xf target/package/crossdock-*.crate
        test ! -L crossdock-*/recipes; diff -r crossdock-*/recipes '{PACKAGE}/../recipes'",
        env!("CARGO")
    ));
}
