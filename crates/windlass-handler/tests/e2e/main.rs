//! The way from an owner to its key against a real control plane: ownership writes the link, and
//! a handler reads it from the server's events.

#![cfg(test)]

mod owners;
