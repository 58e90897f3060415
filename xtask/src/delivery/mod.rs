//! Everything that happens to a sealed release: publishing, comparing and installing.

pub mod apt;
pub mod channel;
pub mod client;
pub mod consumers;
pub mod diff;
#[cfg(test)]
mod example;
pub mod gate;
pub mod last_good;
pub mod publish;
pub mod store;
