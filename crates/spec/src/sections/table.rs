use tenon_core::Located;
use tenon_core::settings::{Name, SourceTable, WriteMode};

use super::{enrich, files};
use crate::reader::{Value, all};
use crate::{SinkSpec, SourceSpec, TableSpec};

/// The source and the sink are `None` if they had problems of their own.
pub fn read(value: Value<'_>, source: Option<&SourceSpec>, sink: Option<&SinkSpec>) -> Option<TableSpec> {
    let reader = value.reader;
    let table = value.section(
        &["source", "target", "primaryKey", "writeMode", "createIfNotExists", "columns", "columnFilter", "enrich"],
        &["partitionBy", "metadata"],
    )?;
    let name =
        table.require("source", "name the table or the files to read").and_then(|name| source_name(name, source));
    let target =
        table.require("target", "name the table or the file to write").and_then(|name| target_name(name, sink));
    let primary_key = table.get("primaryKey").and_then(Value::names);
    let column_filter = table.get("columnFilter").and_then(Value::names);
    let create = table.get("createIfNotExists").and_then(Value::flag).unwrap_or(true);

    let mut write_mode = table.get("writeMode").and_then(|mode| {
        let value = mode.choice(&[("upsert", WriteMode::Upsert), ("append", WriteMode::Append)])?;
        Some(Located { value, span: mode.span() })
    });
    if let Some(SinkSpec::File { .. }) = sink {
        if let Some(mode) = write_mode.as_ref().filter(|mode| mode.value == WriteMode::Upsert) {
            reader.report(mode.span, "a file cannot be upserted", "remove `writeMode`; a file gets one row a change");
        }
        write_mode = Some(Located { value: WriteMode::Append, span: value.span() });
    }

    let columns = match (table.get("columns"), source) {
        (Some(columns), Some(SourceSpec::Mysql { .. })) => columns.refuse(
            "`columns` does not apply to a database, which knows its own columns",
            "remove it; `columnFilter` leaves columns out",
        ),
        (columns, _) => columns.and_then(files::columns),
    };

    let steps = table.get("enrich").map_or(Some(Vec::new()), Value::list)?;
    let steps: Vec<_> = steps.into_iter().map(enrich::read).collect();
    reader.report_repeats(steps.iter().flatten().map(|step| &step.join.table), "give each reference its own `table`");

    Some(TableSpec {
        source: SourceTable { name: name?, primary_key, write_mode, columns, column_filter },
        target: target?,
        create,
        steps: all(steps.into_iter())?,
    })
}

fn source_name(value: Value<'_>, source: Option<&SourceSpec>) -> Option<Name> {
    let mut name = value.name()?;
    if let Some(SourceSpec::Mysql { address, .. }) = source.filter(|_| !name.contains('.')) {
        let Some(database) = &address.database else {
            return value.refuse(format!("`{name}` names no database"), format!("write database.{name}"));
        };
        name.value = format!("{database}.{name}");
    }
    Some(name)
}

fn target_name(value: Value<'_>, sink: Option<&SinkSpec>) -> Option<Name> {
    let mut name = value.name()?;
    if let Some(SinkSpec::Iceberg { namespace, .. }) = sink {
        if !name.contains('.') {
            name.value = format!("{}.{name}", namespace.as_deref().unwrap_or("default"));
        }
        if name.split('.').any(str::is_empty) || name.contains(char::is_control) {
            return value.refuse(format!("`{name}` is not a table's name"), "write namespace.table");
        }
    }
    Some(name)
}
