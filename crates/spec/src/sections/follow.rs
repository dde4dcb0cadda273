//! `source: {follow: ...}`, and the mirror that each such step has in the sink.

use tenon_core::Located;
use tenon_core::settings::{Name, Role, Select, SourceTable, WriteMode};

use super::{Ends, table};
use crate::reader::Value;
use crate::{ReferenceSpec, SinkSpec, TableSpec};

pub fn read(value: Value<'_>, ends: Ends<'_>) -> Option<Located<ReferenceSpec>> {
    if ends.source.is_some_and(|source| !source.is_database()) {
        return value.refuse(
            "`follow` reads the pipeline's own log, and this source is not a database",
            "use a `query`, or a topic that has the table's changes",
        );
    }
    if let Some(SinkSpec::File { .. }) = ends.sink {
        return value.refuse(
            "`follow` keeps a mirror of the table in the sink, which files cannot hold",
            "write to Iceberg or Kafka, or use a `query`",
        );
    }
    Some(Located { value: ReferenceSpec::Followed(table::source_name(value, ends.source)?), span: value.span() })
}

/// Mirrors are found again by these names and ids, so they are part of the stored format.
pub fn add_mirrors(pipeline: &str, table: &mut TableSpec, ends: Ends<'_>) {
    let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    for step in &mut table.steps {
        let (ReferenceSpec::Followed(name), join) = (&*step.reference, &step.join) else { continue };
        let target = match ends.sink {
            Some(SinkSpec::Kafka { .. }) => {
                format!("__tenon_mirror.{}.{}", plain(&table.source.id), plain(&join.table))
            }
            _ => format!("{}__{}", table.target, plain(&join.table)),
        };
        let keys = || join.on.iter().map(|pair| &pair.reference);
        let unique = keys().filter(|_| join.join_type.projects()).map(|key| key.value.clone()).collect();
        let source = SourceTable {
            name: name.clone(),
            write_mode: Some(Located { value: WriteMode::Upsert, span: name.span }),
            column_filter: match &join.select {
                Select::All => None,
                Select::Columns(selected) => Some(keys().chain(selected).cloned().collect()),
            },
            id: format!("{pipeline}/{target}/{name}"),
            role: Role::Followed { unique },
            ..Default::default()
        };
        let (target, steps, metadata) = (Name { value: target, span: join.table.span }, Vec::new(), Vec::new());
        step.mirror = Some(TableSpec { source, target, create: true, partition_by: None, steps, metadata });
        table.source.role = Role::Follows;
    }
}
