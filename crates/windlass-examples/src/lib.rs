//! The examples are this package's programs. Its library only has the docs' Rust compiled.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/actuation.md")]
#[doc = include_str!("../../../docs/production.md")]
#[doc = include_str!("../../../docs/from-kube-runtime.md")]
#[doc = include_str!("../../../docs/strategy.md")]
#[doc = include_str!("../../../docs/testing.md")]
#[doc = include_str!("../../../docs/webhooks.md")]
struct Docs;
