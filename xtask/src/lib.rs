//! Crossdock builds inference engines for GPUs that the build machine does not have, proves the
//! result sound, and seals it as a release. `ARCHITECTURE.md` has the map of these modules.
//!
//! The command line is the supported interface, so nothing else is public.

pub mod cli;

// Stages, in the order in which data moves through them.
mod recipe;

mod plan;

mod source;
mod toolchain;

mod build;

mod bundle;

mod package;

mod audit;
mod smoke;

mod release;

mod diff;

mod apt;
mod publish;

mod client;

// What drives the stages.
mod lock;
mod pipeline;
mod repro;

// Foundations, which import no stage.
mod archive;
mod binary;
mod cache;
mod download;
mod error;
mod exec;
mod files;
mod manifest;
mod net;
mod openpgp;
mod platform;
mod pypi;
mod store;
mod types;
mod ui;
