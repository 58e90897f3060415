//! The file formats that Crossdock reads and writes, and the types in them. Nothing here knows the
//! order of the stages.

pub mod archive;
pub mod artifact;
pub mod binary;
pub mod debian_root;
pub mod manifest;
pub mod notice;
pub mod plan;
pub mod recipe;
pub mod types;
