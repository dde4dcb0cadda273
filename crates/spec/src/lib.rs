//! The language of a spec: located YAML, tables of keys, diagnostics, and the traits by which a connector reads its own.
//!
//! The YAML is read into a tree that remembers where each value stood, and the sections are picked out of it by
//! hand, against tables of [`Key`]s that also give the defaults and the JSON Schema. Deriving the reader would be
//! shorter, but would stop at the first problem and lose the places that later checks point back to.

pub mod columns;
mod connector;
mod expand;
mod file;
mod key;
mod mask;
mod reader;
mod schema;
mod script;
mod text;
mod yaml;

pub use connector::{
    About, Broker, Connected, Connector, Connectors, End, Ends, Overview, ReferenceKind, ReferenceSpec,
    SCHEMA_PLACEHOLDER, SinkCapabilities, SinkEnd, SinkKind, SinkSpec, SourceCapabilities, SourceEnd, SourceKind,
    SourceSpec, TABLE_PLACEHOLDER, TableOverview, TargetSpec,
};
pub use expand::Environment;
pub use file::{Severity, SpecFile};
pub use key::{Absent, Composed, Form, Key};
pub use reader::{Section, SpecReader, Value, all};
pub use schema::Grammar;
pub use script::Script;
pub use text::{decode, read_text};
