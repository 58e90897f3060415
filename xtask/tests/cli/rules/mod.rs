//! The rules that hold for every command, with any input and after any interruption.

mod archives;
mod inputs;
mod install_folder;
mod kills;
mod own_files;
mod private;
mod reporting;
mod retries;
pub mod sealed;
mod versions;
