//! The steps that make a release: plan, source, toolchain, build, bundle, package, audit, smoke and
//! seal. What depends on the kind of GPU, they ask of a [`crate::gpu::Stack`].

pub mod audit;
pub mod build;
pub mod bundle;
pub mod inputs;
mod opens;
pub mod package;
pub mod plan;
pub mod seal;
pub mod smoke;
pub mod source;
pub mod toolchain;
