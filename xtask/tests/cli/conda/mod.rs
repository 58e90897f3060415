//! Tests that take a program from conda-forge, through micromamba.

mod python;
