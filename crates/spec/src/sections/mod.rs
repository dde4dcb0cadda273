//! One reader for each section of the spec.

mod enrich;
mod files;
mod sink;
mod source;
mod table;

use std::time::Duration;

use tenon_core::settings::CatalogSettings;
use tenon_core::{Address, Located};

use crate::reader::{Value, all};
use crate::{SinkSpec, Spec};

const DEFAULT_COMMIT_INTERVAL: Duration = Duration::from_secs(10);

pub fn pipeline(root: Value<'_>) -> Option<Spec> {
    let reader = root.reader;
    if !root.is_map() {
        return root.refuse("this is not a pipeline spec", "it needs the keys `pipeline`, `source` and `tables`");
    }
    let spec = root.section(&["pipeline", "source", "sink", "deadLetter", "tables"], &[])?;
    let name = spec.require("pipeline", "name the pipeline; its targets remember the name").and_then(Value::text);
    let source = spec.require("source", "add source: {kind: mysql, uri: ...}").and_then(source::read);
    let (sink, commit_interval) = spec.get("sink").map(sink::read).unwrap_or_else(|| {
        let catalog = CatalogSettings::Embedded { folder: reader.resolve("warehouse") };
        (Some(Located { value: SinkSpec::Iceberg { catalog, namespace: None }, span: root.span() }), None)
    });
    let dead_letter = spec.get("deadLetter").and_then(|value| {
        value.section(&["uri"], &["topic"])?.require("uri", "name a file, as in {uri: rejected.jsonl}")?.path()
    });

    let listed = spec.require("tables", "list at least one table, with its `source` and `target`")?;
    let items = listed.list()?;
    if items.is_empty() {
        return listed.refuse("`tables` is empty", "list at least one table");
    }
    let tables: Vec<_> = items.into_iter().map(|item| table::read(item, source.as_deref(), sink.as_deref())).collect();
    reader.report_repeats(tables.iter().flatten().map(|table| &table.target), "give each table a target of its own");
    let standard_inputs = tables.iter().flatten().map(|table| &table.source.name).filter(|name| name.value == "-");
    reader.report_repeats(standard_inputs, "only one table can read standard input");

    Some(Spec {
        name: name?,
        source: source?,
        sink: sink?,
        commit_interval: commit_interval.unwrap_or(DEFAULT_COMMIT_INTERVAL),
        dead_letter,
        tables: all(tables.into_iter())?,
        warnings: Vec::new(),
    })
}

fn scheme(uri: &str) -> Option<&str> {
    uri.split_once("://").map(|(scheme, _)| scheme)
}

fn address(value: Value<'_>, uri: &str, default_port: u16) -> Option<Address> {
    let mut address = value.checked(Address::parse(uri, default_port))?;
    address.root_certificate = address.root_certificate.map(|path| value.reader.resolve(path));
    Some(address)
}
