//! What a connector makes of its keys. None of these reaches a server or a file before `connect`.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tenon_core::catalog::Dialect;
use tenon_core::settings::{Format, SourceTable};
use tenon_core::{
    DeadLetter, Detail, Directory, Name, Outbox, Reference, Result, Scan, SinkCustody, Source, SourceCustody, Stop,
    Target, TargetPlan,
};

use super::{Overview, TableOverview};
use crate::{Section, Value};

/// What a `target` may have in place of its source's names.
pub const SCHEMA_PLACEHOLDER: &str = "{schema}";
pub const TABLE_PLACEHOLDER: &str = "{table}";

pub trait SourceSpec: Send + Sync {
    /// Reads a table's `source` into full names. Only a source that can unite several gives more than one.
    fn table_names(&self, value: Value<'_>) -> Option<Vec<Name>>;

    fn connect(&self, overview: &Overview, stop: &Stop) -> Result<Box<dyn Source>>;

    /// Set if it can describe tables.
    fn directory(&self, _stop: &Stop) -> Result<Option<Box<dyn Directory>>> {
        Ok(None)
    }

    /// Set if its server knows of its readers. `names` are those that the pipeline reads.
    fn custody(&self, _overview: &Overview, _names: &[String], _stop: &Stop) -> Result<Option<Box<dyn SourceCustody>>> {
        Ok(None)
    }

    /// That of the queries which read it.
    fn dialect(&self) -> Dialect {
        Dialect::default()
    }

    /// A database's full name for a table that a query names.
    fn full_name(&self, name: Name) -> Result<Name> {
        Ok(name)
    }

    /// The SQL of a reference that is a query on its own database.
    fn own_query<'a>(&self, _reference: &'a dyn ReferenceSpec) -> Option<&'a str> {
        None
    }

    fn format_of(&self, _table: &SourceTable) -> Option<Format> {
        None
    }

    /// The name of its workers' group, if that is not the pipeline's.
    fn group(&self) -> Option<&str> {
        None
    }

    fn broker(&self) -> Option<&dyn Broker> {
        None
    }
}

/// Steps whose references are equal share one loader.
pub trait ReferenceSpec: Comparable + Send + Sync {
    fn connect(&self, overview: &Overview, stop: &Stop) -> Result<Connected>;

    fn file(&self) -> Option<&Path> {
        None
    }

    /// Set if it is a topic, whose records have keys and times and which is kept up live.
    fn topic(&self) -> Option<(&dyn Broker, &Name)> {
        None
    }
}

/// The two ways in which a reference is filled.
pub enum Connected {
    /// Read whole, again and again.
    Refreshed(Box<dyn Reference>),
    /// A stream of changes, with the table to read of it.
    Live(Box<dyn Source>, Box<SourceTable>),
}

pub trait SinkSpec: Send + Sync {
    /// Reads a table's `target` into its full name, and the table's keys that are this sink's.
    fn target(&self, name: Value<'_>, table: &Section<'_>) -> Option<(Name, Arc<dyn TargetSpec>)>;

    /// Tells it from every other sink, in the same words for every worker.
    fn address(&self) -> String;

    /// The name of the mirror of one step of a table. A later run finds the mirror by it, so it is a stored format.
    /// `table_id` and `step` have only letters, digits and underscores.
    fn mirror(&self, _table_id: &str, _target: &str, _step: &str) -> Option<(String, Arc<dyn TargetSpec>)> {
        None
    }

    /// A source's name for a table or a schema, as a part of a target's name.
    fn fit_name(&self, name: &str) -> String {
        name.to_owned()
    }

    fn custody(&self, overview: &Overview, stop: &Stop) -> Result<Box<dyn SinkCustody>>;

    /// Whether what it writes refers to a schema registry.
    fn has_registry(&self) -> bool {
        false
    }

    /// Has a copy of the sink, or one that was moved, use its own files, and says what it did to each table.
    /// `None` if it does not depend on where it is.
    fn adopt(&self, _report: &mut dyn FnMut(String)) -> Option<Result<()>> {
        None
    }

    fn scanner(&self) -> Option<&dyn Scan> {
        None
    }

    fn broker(&self) -> Option<&dyn Broker> {
        None
    }
}

pub trait TargetSpec: Send + Sync {
    fn connect(
        &self,
        plan: TargetPlan,
        table: &TableOverview<'_>,
        overview: &Overview,
        stop: &Stop,
    ) -> Result<Box<dyn Target>>;

    /// Whether it records each operation by itself, and so needs no `_op`.
    fn records_operations(&self, _table: &TableOverview<'_>, _overview: &Overview) -> bool {
        false
    }

    /// Whether its format takes no documents, though its sink does.
    fn needs_columns(&self) -> bool {
        false
    }

    /// What it wants to know of each change, besides the row.
    fn details(&self) -> Vec<Detail> {
        Vec::new()
    }

    /// Set if it writes the target of this name to a file.
    fn file(&self, _target: &str) -> Option<PathBuf> {
        None
    }
}

/// A system of topics, which can take notifications and bad records.
pub trait Broker {
    /// Equal for two that are the same.
    fn address(&self) -> &str;

    fn topic_name(&self, value: Value<'_>) -> Option<Name>;

    fn outbox(&self, topic: &str, overview: &Overview, stop: &Stop) -> Arc<dyn Outbox>;

    fn dead_letter(&self, topic: &str, overview: &Overview, stop: &Stop) -> Box<dyn DeadLetter>;
}

/// `PartialEq` across trait objects.
pub trait Comparable: Any {
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<T: Any + PartialEq> Comparable for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

impl PartialEq for dyn ReferenceSpec {
    fn eq(&self, other: &Self) -> bool {
        Comparable::equals(self, other)
    }
}
