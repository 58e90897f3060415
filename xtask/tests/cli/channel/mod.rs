//! What happens to releases after they are published.

mod apt;
mod gate;
mod keys;
mod limits;
mod machine;
pub mod model;
mod nights;
pub mod store;

use crate::support::Sandbox;

/// With `dist/tiny/v1` to `v3`, signed by the key `old`, and the key `new`.
pub fn three_releases() -> Sandbox {
    let sandbox = Sandbox::fake();
    sandbox.make_key("old");
    sandbox.make_key("new");
    for tag in ["v1", "v2", "v3"] {
        sandbox.fake_release(tag, "--key old.secret");
    }
    sandbox
}
