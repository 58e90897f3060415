//! What happens to releases after they are published.

mod apt;
mod limits;
mod machine;
mod nights;
pub mod store;

use crate::support::Sandbox;
use crate::support::project::{PINS, RECIPE};

/// The tiny recipe for this machine, with its package, and the keys `old` and `new`.
fn project() -> Sandbox {
    let sandbox = Sandbox::tiny_native();
    sandbox.edit(RECIPE, "[deb]", "[deb]\npackage = 'tiny-engine'");
    sandbox.make_key("old");
    sandbox.make_key("new");
    sandbox
}

/// With `dist/tiny/v1` to `v3`, signed by `old`.
pub fn three_releases() -> Sandbox {
    let sandbox = project();
    for tag in ["v1", "v2", "v3"] {
        sandbox.sh(&format!("sed -i 's/^tag = .*/tag = \"{tag}\"/' {PINS}"));
        sandbox.run("release tiny --key old.secret").exits(0).says("is a placeholder");
    }
    sandbox
}
