mod bad_input;
mod files;
mod gpu;
mod linking;
mod loader;
mod python;
