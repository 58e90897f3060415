//! A packager's own files, laid over the built-in recipes.

mod overlay;
mod package;
