//! What holds for every command, whatever the input or the mishap. `docs/guarantees.md` lists it.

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
