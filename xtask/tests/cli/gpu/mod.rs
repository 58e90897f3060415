//! Runs on a simulated GPU and on hardware, and what the release says of them.

mod adreno;
mod interpreter;
mod record;
