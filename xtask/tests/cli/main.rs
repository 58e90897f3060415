//! Tests of the command line. Those that need more than Rust and a C compiler are ignored with
//! the reason; `cargo xtask test` installs their tools and runs them.

mod apt;
mod audit;
mod build;
mod channel;
mod ci;
mod conda;
mod deb;
mod diff;
mod doctor;
mod engine;
mod first_day;
mod gpu;
mod guides;
mod heavy;
mod layers;
mod lock;
mod nightly_pins;
mod offline;
mod pack;
mod packaging;
mod pins;
mod plan;
mod publish;
mod release;
mod report;
mod repro;
mod rocm;
mod rules;
mod source;
mod split;
mod support;
mod test_command;
mod windows;
mod workflows;
