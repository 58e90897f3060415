//! A signed apt repository, in a folder or in a store.
//!
//! Under the store's lock, `current` reads each suite, `update` works out the set of packages that
//! it is to have, `installable` checks that set, and `write` puts its index in place.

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
pub use self::layout::KEYRING;
pub use self::repository::Repository;
pub use self::request::{Outcome, PackageVersion, Request, admit};
