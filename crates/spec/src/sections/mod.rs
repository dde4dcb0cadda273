//! One reader for each section of the spec.

mod enrich;
mod files;
mod follow;
mod iceberg;
mod kafka;
mod on_change;
mod on_miss;
mod sink;
mod source;
mod table;

use std::time::Duration;

use tenon_core::settings::CatalogSettings;
use tenon_core::{Address, Located, Secret};

use crate::reader::{Section, Value, all};
use crate::{DeadLetterSpec, SinkSpec, SourceSpec, Spec, TableSpec};

const DEFAULT_COMMIT_INTERVAL: Duration = Duration::from_secs(10);

const KAFKA_COMMIT_INTERVAL: Duration = Duration::from_millis(100);

/// The source and the sink, each `None` if it had problems of its own.
#[derive(Clone, Copy)]
struct Ends<'a> {
    source: Option<&'a SourceSpec>,
    sink: Option<&'a SinkSpec>,
}

impl Ends<'_> {
    fn source_lacks_kafka(self) -> bool {
        self.source.is_some_and(|source| source.cluster().is_none())
    }

    fn sink_lacks_kafka(self) -> bool {
        self.sink.is_some_and(|sink| sink.cluster().is_none())
    }

    fn lacks_kafka(self) -> bool {
        self.source_lacks_kafka() && self.sink_lacks_kafka()
    }
}

pub fn pipeline(root: Value<'_>) -> Option<Spec> {
    let reader = root.reader;
    if !root.is_map() {
        return root.refuse("this is not a pipeline spec", "it needs the keys `pipeline`, `source` and `tables`");
    }
    let spec = root.section(&["pipeline", "source", "sink", "deadLetter", "tables"])?;
    let name = spec.require("pipeline", "name the pipeline; its targets remember the name").and_then(Value::text);
    let source = spec.require("source", "add source: {kind: mysql, uri: ...}").and_then(source::read);
    let (sink, commit_interval) = spec.get("sink").map(sink::read).unwrap_or_else(|| {
        let catalog = CatalogSettings::Embedded { folder: reader.resolve("warehouse") };
        (
            Some(Located {
                value: SinkSpec::Iceberg { catalog, namespace: None, settings: Default::default() },
                span: root.span(),
            }),
            None,
        )
    });
    let ends = Ends { source: source.as_deref(), sink: sink.as_deref() };
    let dead_letter = spec.get("deadLetter").and_then(|value| dead_letter(value, ends));

    let listed = spec.require("tables", "list at least one table, with its `source` and `target`")?;
    let items = listed.list()?;
    if items.is_empty() {
        return listed.refuse("`tables` is empty", "list at least one table");
    }
    let mut tables: Vec<_> = items.into_iter().map(|item| table::read(item, ends)).collect();
    assign_ids(name.as_deref().unwrap_or_default(), tables.iter_mut().flatten());
    tables.iter_mut().flatten().for_each(|table| follow::add_mirrors(name.as_deref().unwrap_or_default(), table, ends));
    let mirrors = tables.iter().flatten().flat_map(|table| &table.steps).filter_map(|step| step.mirror.as_ref());
    reader.report_repeats(mirrors.clone().map(|mirror| &mirror.target), "that is a mirror's name; change this `table`");
    for table in tables.iter().flatten().filter(|table| mirrors.clone().any(|mirror| mirror.target == table.target)) {
        reader.report(table.target.span, "this is the name of a followed table's mirror", "choose another target");
    }
    if ends.sink_lacks_kafka() {
        reader
            .report_repeats(tables.iter().flatten().map(|table| &table.target), "give each table a target of its own");
    }
    tables.iter().flatten().for_each(|table| kafka::check_for_loops(reader, table, dead_letter.as_ref(), ends));
    let default_interval = if ends.sink_lacks_kafka() { DEFAULT_COMMIT_INTERVAL } else { KAFKA_COMMIT_INTERVAL };
    let standard_inputs = tables.iter().flatten().map(|table| &table.source.name).filter(|name| name.value == "-");
    reader.report_repeats(standard_inputs, "only one table can read standard input");

    Some(Spec {
        name: name?,
        source: source?,
        sink: sink?,
        commit_interval: commit_interval.unwrap_or(default_interval),
        dead_letter,
        tables: all(tables.into_iter())?,
        warnings: Vec::new(),
    })
}

fn dead_letter(value: Value<'_>, ends: Ends<'_>) -> Option<DeadLetterSpec> {
    let section = value.section(&["uri", "topic"])?;
    let Some(topic) = section.get("topic") else {
        return section
            .require("uri", "write {uri: rejected.jsonl} or {topic: rejected}")?
            .path()
            .map(DeadLetterSpec::File);
    };
    section.forbid(&["uri"], "beside `topic`");
    if ends.lacks_kafka() {
        return topic.refuse("a dead-letter topic needs a Kafka source or sink", "write {uri: rejected.jsonl}");
    }
    kafka::topic(topic).map(|topic| DeadLetterSpec::Topic(topic.value))
}

/// Positions are stored under these: `pipeline/target/source`, with `#2` and so on for a repeat.
fn assign_ids<'a>(pipeline: &str, tables: impl Iterator<Item = &'a mut TableSpec>) {
    let mut counts = std::collections::HashMap::new();
    for table in tables {
        let id = format!("{pipeline}/{}/{}", table.target, table.source.name);
        let count = counts.entry(id.clone()).and_modify(|count| *count += 1).or_insert(1);
        table.source.id = if *count == 1 { id } else { format!("{id}#{count}") };
    }
}

fn scheme(uri: &str) -> Option<&str> {
    uri.split_once("://").map(|(scheme, _)| scheme)
}

fn address(section: &Section<'_>, value: Value<'_>, uri: &str, default_port: u16) -> Option<Address> {
    let mut address = value.checked(Address::parse(uri, default_port))?;
    if let Some(password) = section.get("password") {
        if !address.password.expose().is_empty() {
            return password.refuse("the URI has a password too", "keep one of the two");
        }
        address.password = Secret::new(password.text_or_empty()?);
    }
    address.root_certificate = address.root_certificate.map(|path| value.reader.resolve(path));
    Some(address)
}
