//! How a connector takes part in a spec: it lists its keys, reads them, and declares what it is capable of.
//!
//! Nothing else knows a connector by name. A plan asks for capabilities, and a message that has to name one takes the
//! title from the list.

mod kind;
mod list;
mod overview;
mod settings;

pub use kind::{About, Connector, ReferenceKind, SinkCapabilities, SinkKind, SourceCapabilities, SourceKind};
pub use list::{Connectors, End, Ends, SinkEnd, SourceEnd};
pub use overview::{Overview, TableOverview};
pub use settings::{
    Broker, Connected, ReferenceSpec, SCHEMA_PLACEHOLDER, SinkSpec, SourceSpec, TABLE_PLACEHOLDER, TargetSpec,
};
