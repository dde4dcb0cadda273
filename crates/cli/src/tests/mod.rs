//! Specs, under the real list of connectors.

mod import;
mod manual;
mod spec;
