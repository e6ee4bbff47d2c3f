//! Selects every dependency feature, so that building it beside one crate reuses one set of artifacts.
