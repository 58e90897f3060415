//! The steps that make a release: plan, source, inputs, toolchain, build, bundle, package, audit,
//! smoke and seal. Whatever depends on the kind of GPU is in [`crate::gpu`].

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
