//! `cargo xtask sim`, as a program.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod check;
mod pages;
mod serve;
