//! Crossdock builds inference engines for GPUs that the build machine does not have, checks the
//! result, and seals it as a release. `ARCHITECTURE.md` has the map of these modules.
//!
//! The command line is the supported interface, so nothing else is public. Each module may import
//! only the modules that are listed above it.

mod sys;

mod formats;

mod context;

mod gpu;

mod stages;

mod delivery;

mod pipeline;

mod lock;

mod codegen;

pub mod cli;

#[cfg(feature = "fuzz")]
#[doc(hidden)]
pub mod fuzz;
