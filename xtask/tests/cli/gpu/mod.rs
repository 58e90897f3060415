//! Runs on a simulated GPU and on hardware, and what the release says of them.

mod adreno;
mod diagnose;
mod interpreter;
mod record;
