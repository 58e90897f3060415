//! What any program needs: errors, output, files, processes, the cache, HTTP and gpg. Nothing here
//! knows what a release is.

pub mod cache;
pub mod download;
pub mod error;
pub mod exec;
pub mod files;
pub mod interrupt;
pub mod json;
pub mod net;
pub mod openpgp;
pub mod platform;
pub mod pypi;
pub mod retry;
pub mod types;
pub mod ui;
