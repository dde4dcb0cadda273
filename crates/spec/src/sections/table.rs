use std::time::Duration;

use tenon_core::settings::{MESSAGE_KEY, Name, Role, SourceTable, WriteMode};
use tenon_core::{Address, Detail, Located};

use super::{Ends, enrich, files, iceberg, kafka, on_change};
use crate::reader::{Value, all};
use crate::{Fact, Retry, SinkSpec, SourceSpec, Step, TableSpec};

const FACTS: &[(&str, Fact)] = &[
    ("op", Fact::Op),
    ("commit_ts", Fact::CommitTime),
    ("ingest_ts", Fact::IngestTime),
    ("position", Fact::Position),
    ("source_table", Fact::SourceTable),
    ("msg_key", Fact::MessageKey),
];

pub fn read(value: Value<'_>, ends: Ends<'_>) -> Option<TableSpec> {
    let Ends { source, sink } = ends;
    let reader = value.reader;
    let table = value.section(&[
        "source",
        "target",
        "primaryKey",
        "writeMode",
        "createIfNotExists",
        "columns",
        "columnFilter",
        "enrich",
        "metadata",
        "partitionBy",
    ])?;
    let names = table
        .require("source", "name the table, the topics or the files to read")
        .and_then(|names| source_names(names, source));
    let target = table
        .require("target", "name the table, the topic or the file to write")
        .and_then(|name| target_name(name, sink));
    let primary_key = table.get("primaryKey").and_then(Value::names);
    let column_filter = table.get("columnFilter").and_then(Value::names);
    let create = table.get("createIfNotExists").and_then(Value::flag).unwrap_or(true);

    if sink.is_some_and(|sink| !matches!(sink, SinkSpec::Iceberg { .. })) {
        table.forbid(&["partitionBy"], "to a topic or a file");
    }
    let partition_by = table.get("partitionBy").and_then(iceberg::partition_by);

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
        (Some(columns), Some(source)) if source.is_database() => columns.refuse(
            "`columns` does not apply to a database, which knows its own columns",
            "remove it; `columnFilter` leaves columns out",
        ),
        (columns, _) => columns.and_then(files::columns),
    };

    let steps = table.get("enrich").map_or(Some(Vec::new()), Value::list)?;
    let mut has_message_key = !ends.source_lacks_kafka();
    let steps: Vec<_> = steps.into_iter().map(|step| enrich::read(step, ends, &mut has_message_key)).collect();
    reader.report_repeats(steps.iter().flatten().map(|step| &step.join.table), "give each reference its own `table`");

    let metadata = table.get("metadata").map_or(Some(Vec::new()), |list| all(list.list()?.into_iter().map(fact)))?;
    reader.report_repeats(metadata.iter().map(|(_, name)| name), "give each column a name of its own");

    let mut steps = all(steps.into_iter())?;
    on_change::spread(reader, &mut steps, ends);
    let mut names = names?;
    let resend_interval = steps.iter().filter_map(resend_interval).max();
    let source = SourceTable {
        name: names.remove(0),
        more_topics: names,
        primary_key,
        write_mode,
        columns,
        column_filter,
        lookup_columns: lookup_columns(&steps),
        id: String::new(),
        details: needed_details(&metadata, resend_interval.is_some()),
        resend_interval: resend_interval.unwrap_or_default(),
        role: Role::Alone,
    };
    Some(TableSpec { source, target: target?, create, partition_by, steps, metadata })
}

/// The event's side of each `on`, unless an earlier step may add a column of that name.
fn lookup_columns(steps: &[Step]) -> Vec<String> {
    let keys =
        steps.iter().enumerate().flat_map(|(at, step)| step.join.on.iter().map(move |pair| (at, &pair.event.value)));
    let own =
        keys.filter(|(at, name)| *name != MESSAGE_KEY && !steps[..*at].iter().any(|step| step.join.may_add(name)));
    own.map(|(_, name)| name.clone()).collect()
}

fn resend_interval(step: &Step) -> Option<Duration> {
    if let Some(Retry::Resend { interval, .. }) = step.on_miss.retry { Some(interval) } else { None }
}

fn needed_details(metadata: &[(Fact, Name)], resends: bool) -> Vec<Detail> {
    let has = |wanted| metadata.iter().any(|(fact, _)| *fact == wanted);
    let mut details = Vec::from_iter(has(Fact::Position).then_some(Detail::Position));
    details.extend(has(Fact::CommitTime).then_some(Detail::ExactTime));
    details.extend((resends || has(Fact::SourceTable)).then_some(Detail::Topic));
    details.extend(
        [Detail::Partition, Detail::OriginalKey, Detail::OriginalValue, Detail::FirstMiss]
            .into_iter()
            .filter(|_| resends),
    );
    details
}

fn fact(value: Value<'_>) -> Option<(Fact, Name)> {
    let entry = value.section(&["from", "as"])?;
    let from = entry.require("from", "write {from: op, as: _op}")?;
    let (fact, named) = (from.choice(FACTS)?, from.name()?);
    Some((fact, entry.get("as").map_or_else(|| Some(Name { value: format!("_{named}"), ..named }), Value::name)?))
}

/// Only topics can be more than one.
fn source_names(value: Value<'_>, source: Option<&SourceSpec>) -> Option<Vec<Name>> {
    match source {
        None => value.names(),
        Some(SourceSpec::Kafka { .. }) => value.names_by(kafka::topic),
        _ => source_name(value, source).map(|name| vec![name]),
    }
}

pub fn source_name(value: Value<'_>, source: Option<&SourceSpec>) -> Option<Name> {
    let mut name = value.name()?;
    let owner = match source.filter(|_| !name.contains('.')) {
        Some(SourceSpec::Mysql { address: Address { database: Some(database), .. }, .. }) => database,
        Some(SourceSpec::Mysql { .. }) => {
            return value.refuse(format!("`{name}` names no database"), format!("write database.{name}"));
        }
        Some(SourceSpec::Postgres { .. }) => "public",
        _ => return Some(name),
    };
    name.value = format!("{owner}.{name}");
    Some(name)
}

fn target_name(value: Value<'_>, sink: Option<&SinkSpec>) -> Option<Name> {
    if let Some(SinkSpec::Kafka { .. }) = sink {
        return kafka::topic(value);
    }
    let mut name = value.name()?;
    if let Some(SinkSpec::Iceberg { namespace, .. }) = sink {
        if !name.contains('.') {
            name.value = format!("{}.{name}", namespace.as_deref().unwrap_or("default"));
        }
        if [".csv", ".tsv", ".json", ".jsonl", ".parquet", ".gz"].iter().any(|extension| name.ends_with(extension))
            || value.text()? == "-"
        {
            return value.refuse(
                "this looks like a file, and the sink is Iceberg",
                "add sink: {type: file}, or write namespace.table",
            );
        }
        if name.split('.').any(str::is_empty) || name.contains(char::is_control) {
            return value.refuse(format!("`{name}` is not a table's name"), "write namespace.table");
        }
    }
    Some(name)
}
