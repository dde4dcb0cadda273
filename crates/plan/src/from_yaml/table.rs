//! One entry of `tables`.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_core::settings::{SourceTable, WriteMode};
use tenon_core::{Detail, Error, Located, Name, Result, Stop, Target, TargetPlan};
use tenon_ops::lookup::{MESSAGE_KEY, NamedReference};
use tenon_ops::{STEP_KINDS, Step};
use tenon_spec::{
    Composed, Ends, Form, Key, Overview, Section, SpecReader, TableOverview, TargetSpec, Value, all, columns,
};

use super::query;
use crate::pattern::{self, Pattern};
use crate::{TableLineage, TablePlan, Transfer};

const KEYS: &[Key] = &[
    Key::new("source", Form::Names, "A table or a pattern of tables, one or more topics, or a file, a glob or \"-\".")
        .or_else("from a database, the first table of `query`"),
    Key::new("exclude", Form::Names, "The tables, or patterns of them, that a pattern leaves out."),
    Key::new("target", Form::Text, "A table, a topic, or a file or \"-\".")
        .required("name the table, the topic or the file to write"),
    Key::new("primaryKey", Form::Names, "The key of an upsert.").or_else("the source table's"),
    Key::new("assumeUnique", Form::Flag, "Whether to trust a `primaryKey` that no unique index backs.").or("false"),
    Key::new("writeMode", Form::Choice(&WRITE_MODES), "Whether a change replaces its row, or is added.")
        .or_else("upsert if there is a primary key"),
    Key::new("createIfNotExists", Form::Flag, "Whether a missing target is created.").or("true"),
    columns::KEY,
    query::KEY,
    Key::new("columnFilter", Form::Names, "The columns to keep, before `enrich`.").or_else("all"),
];

const WRITE_MODES: [(&str, WriteMode); 2] = [("upsert", WriteMode::Upsert), ("append", WriteMode::Append)];

/// All but the sinks' own.
pub fn keys() -> Vec<Key> {
    KEYS.iter().chain(STEP_KINDS.iter().flat_map(|kind| kind.keys)).copied().collect()
}

pub enum Entry {
    Named(TablePlan),
    Pattern(Pattern),
}

impl Entry {
    pub fn table(&self) -> &TablePlan {
        match self {
            Self::Named(table) | Self::Pattern(Pattern { template: table, .. }) => table,
        }
    }
}

pub fn read(value: Value<'_>, references: Option<&[NamedReference]>, ends: Ends<'_>) -> Option<Entry> {
    let mut table = ends.connectors.section(value, Composed::Table, &keys())?;
    if let Some(sink) = ends.sink {
        table = table.narrowed([&keys(), sink.kind.table_keys].concat(), &format!("to {}", sink.kind.about.called));
    }
    let query = table.get("query").map(|value| query::read(&table, value, references, ends));
    let names = source_names(&table, query.as_ref().map(|query| query.as_ref().map(|(_, stream)| stream)), ends);
    let target = table.read("target", |name| match ends.sink {
        Some(sink) => sink.spec.target(name, &table),
        None => Some((name.name()?, Arc::new(NoSink) as _)),
    });
    let primary_key = table.read("primaryKey", Value::names);
    let column_filter = table.read("columnFilter", Value::names);
    let create = table.read("createIfNotExists", Value::flag)?;
    let write_mode = write_mode(&table, ends);
    let assume_unique = table.read("assumeUnique", Value::flag)?;
    let (columns, overrides) = match ends.source.map(|source| source.kind.can.describe_tables) {
        Some(true) => (None, table.read("columns", columns::read_overrides)),
        _ => (table.read("columns", columns::read), None),
    };
    let steps = all(STEP_KINDS.iter().map(|kind| (kind.read)(&table, ends)))?.concat();
    let lineage = TableLineage::of_steps(&steps);
    check_repair(value.reader, &steps, &lineage, ends);

    let mut names = names?;
    let query = query.map_or(Some(None), |query| Some(Some(Arc::new(query?.0))))?;
    let (target, target_spec) = target?;
    let source = SourceTable {
        name: names.remove(0),
        more_topics: names,
        primary_key,
        write_mode,
        columns,
        overrides: overrides.unwrap_or_default(),
        assume_unique,
        column_filter,
        lookup_columns: lineage.source_columns().filter(|name| *name != MESSAGE_KEY).cloned().collect(),
        needs_columns: query.is_some()
            || ends.sink_cannot(|can| can.take_documents).is_some()
            || target_spec.needs_columns(),
        recalls_values: ends.sink_cannot(|can| can.revisit).is_none(),
        ..Default::default()
    };
    let mut plan = TablePlan {
        main: Transfer { source, target, target_spec, create },
        steps,
        mirrors: Vec::new(),
        query,
        selection: None,
    };
    ask_for_details(&mut plan);
    entry(plan, &table, ends)
}

fn entry(mut plan: TablePlan, table: &Section<'_>, ends: Ends<'_>) -> Option<Entry> {
    let is_database = ends.source_cannot(|can| can.describe_tables).is_none();
    if is_database && plan.query.is_none() && pattern::has_wildcards(&plan.main.source.name) {
        let excluded = table.read("exclude", Value::names).unwrap_or_default();
        return Pattern::new(plan, &excluded)
            .map(Entry::Pattern)
            .map_err(|error| table.reader().report_error(error))
            .ok();
    }
    table.forbid(&["exclude"], "unless `source` is a pattern of a database's tables");
    let Transfer { source, target, .. } = &mut plan.main;
    match (source.name.split_once('.').filter(|_| is_database), ends.sink) {
        (Some((schema, name)), Some(sink)) => target.value = pattern::fill(target, [schema, name], sink.spec.as_ref()),
        (None, _) if pattern::has_placeholders(target) => {
            table.reader().report(target.span, "only a database's tables can name their targets", "write the name out")
        }
        _ => {}
    }
    Some(Entry::Named(plan))
}

/// `stream` is set under `query`, and has the first table of that unless it had problems.
fn source_names(table: &Section<'_>, stream: Option<Option<&Name>>, ends: Ends<'_>) -> Option<Vec<Name>> {
    if let Some(stream) = stream.filter(|_| ends.source_cannot(|can| can.describe_tables).is_none()) {
        table.forbid(&["source"], "beside `query`, whose first table is the stream");
        let full = ends.source?.spec.full_name(stream?.clone());
        return full.map(|name| vec![name]).map_err(|error| table.reader().report_error(error)).ok();
    }
    let names = table.require("source", "name the table, the topics or the files to read")?;
    ends.source.map_or_else(|| names.names(), |source| source.spec.table_names(names))
}

fn ask_for_details(table: &mut TablePlan) {
    let mut details = BTreeSet::from_iter(table.needs().flat_map(|needs| needs.details));
    // An update's old row would show what a query hides.
    details.extend(
        table
            .main
            .target_spec
            .details()
            .into_iter()
            .filter(|detail| table.query.is_none() || *detail != Detail::Before),
    );
    details.extend(table.lineage().source_columns().any(|name| name == MESSAGE_KEY).then_some(Detail::KeyText));
    table.main.source.resend_interval = table.needs().map(|needs| needs.resend_interval).max().unwrap_or_default();
    let is_by_time = table.needs().any(|needs| needs.is_by_time);
    table.main.source.is_read_by_time = is_by_time;
    table.main.source.details = details.into_iter().collect();
}

fn write_mode(table: &Section<'_>, ends: Ends<'_>) -> Option<Located<WriteMode>> {
    let asked = table.read("writeMode", |mode| Some(Located { value: mode.choice(&WRITE_MODES)?, span: mode.span() }));
    let Some(sink) = ends.sink_cannot(|can| can.upsert) else { return asked };
    if let Some(mode) = asked.filter(|mode| mode.value == WriteMode::Upsert) {
        let message = format!("{} cannot be upserted", sink.title);
        table.reader().report(mode.span, message, "remove `writeMode`, to get one row a change");
    }
    Some(Located { value: WriteMode::Append, span: table.span() })
}

fn check_repair(reader: &SpecReader<'_>, steps: &[Arc<dyn Step>], lineage: &TableLineage, ends: Ends<'_>) {
    let reached = lineage.reached_by_repair();
    for (at, step) in steps.iter().enumerate().filter(|_| lineage.is_repaired()) {
        if let Some(obstacle) = step.obstacle_to_repair(reached.contains(&at), ends) {
            reader.report_error(obstacle);
        } else if reached.contains(&at) && lineage.of(at).drops_rows && ends.source_cannot(|can| can.reread).is_some() {
            let message = "this drops rows by a repaired column, and only a database can give them again";
            reader.report(lineage.of(at).span, message, "remove `onChange`");
        }
    }
}

/// Stands in for a sink that had problems, so that the tables can still be checked against each other.
struct NoSink;

impl TargetSpec for NoSink {
    fn connect(&self, _: TargetPlan, _: &TableOverview<'_>, _: &Overview, _: &Stop) -> Result<Box<dyn Target>> {
        Err(Error::failed("the spec has no valid sink"))
    }
}
