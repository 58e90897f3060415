//! A signed apt repository, in a folder or in a store.
//!
//! An update runs under the store's lock. `current` reads each suite, `update` works out which
//! packages it should have, `signed` makes its indexes, and `installable` checks the result. Only
//! when every suite has passed does `write` change anything.
//!
//! # The order of writes
//!
//! A store replaces one file at a time, and a run may be killed between any two. apt must find a
//! complete repository at every point. So a file is written before anything refers to it, and is
//! deleted only after nothing does:
//!
//! 1. For a new suite, the marker `crossdock-unfinished`. Without it, the next run would take
//!    packages with no Release file for a damaged suite.
//! 2. The new packages.
//! 3. The history, and the indexes that the new Release file leads apt to. Their names differ from
//!    those that apt reads through the old Release file: a pooled suite uses by-hash paths, and a
//!    flat suite alternates between `Packages.gz` and `Packages.xz`.
//! 4. `Release.gpg`, `Release` and then `InRelease`, which switches apt to the new state. If there
//!    is no `InRelease` yet, apt is reading the other two, so `InRelease` is written first.
//! 5. The other copies of the indexes, the keyring, and last the .sources file, so that new users
//!    are pointed only at a finished suite.
//! 6. Removed packages, outdated indexes and histories, and the marker are deleted.

mod current;
mod history;
mod index;
mod installable;
mod keyring;
mod layout;
mod repository;
mod request;
mod signed;
mod update;
mod write;

#[cfg(feature = "fuzz")]
pub use self::index::Index;
pub use self::repository::Repository;
pub use self::request::{Outcome, PackageVersion, Request, admit};
