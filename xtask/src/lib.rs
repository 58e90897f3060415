//! Crossdock builds inference engines for GPUs that the build machine does not have, proves the
//! result sound, and seals it as a release. `ARCHITECTURE.md` has the map of these modules.
//!
//! The command line is the supported interface, so nothing else is public. Each module
//! imports only those above it.

// Foundations.
mod error;

mod json;

mod types;

mod platform;

mod ui;

mod interrupt;

mod files;

mod retry;

mod exec;

mod cache;

mod net;

mod download;

mod pypi;

mod openpgp;

mod archive;

mod binary;

mod manifest;

mod store;

// Stages, in the order in which data moves through them.
mod recipe;

mod plan;

mod source;

mod toolchain;

mod build;

mod bundle;

mod package;

mod audit;

mod vendor;

mod smoke;

mod release;

mod diff;

mod apt;

mod publish;

mod client;

// What drives the stages.
mod pipeline;

mod lock;

mod repro;

pub mod cli;

#[cfg(feature = "fuzz")]
#[doc(hidden)]
pub mod fuzz;
