//! From a pipeline file to a checked [`Spec`], with every problem reported in one run.
//!
//! The YAML is read into a tree that remembers where each value stood, and the sections are picked out of
//! it by hand. Deriving the reader would be shorter, but would stop at the first problem and lose the places
//! that later checks, against live schemas, point back to.

mod enricher;
mod expand;
mod file;
mod mask;
mod model;
mod reader;
mod saved;
mod schema;
mod sections;
mod yaml;

pub use enricher::import_enricher;
pub use file::{Severity, SpecFile};
pub use model::{
    ColdStart, DeadLetterSpec, Fact, Loading, Notify, OnMiss, ReferenceSpec, Retry, SinkSpec, SourceSpec, Spec, Step,
    TableSpec,
};
pub use schema::json_schema;

#[cfg(test)]
mod tests;
