//! Reads the keys that belong to no connector and no operator, and has those read theirs.

mod between_tables;
mod query;
mod table;

use tenon_core::Result;
use tenon_ops::lookup::NAMED_REFERENCE;
use tenon_spec::{Composed, Connectors, Ends, Environment, Form, Grammar, Key, SpecFile, Value};

use self::table::Entry;
use crate::roster::name_tables;
use crate::{DeadLetterPlan, Plan};

const KEYS: &[Key] = &[
    Key::new("pipeline", Form::Text, "The pipeline's name. Its targets store it.")
        .required("name the pipeline; its targets remember the name"),
    Key::new("source", Form::Composed(Composed::Source), "Where events come from.")
        .required("add source: {kind: ..., uri: ...}"),
    Key::new("sink", Form::Composed(Composed::Sink), "Where they go.").or_else("a sink with all of its defaults"),
    Key::new("deadLetter", Form::Section(DEAD_LETTER_KEYS), "Where bad records go. Without it, one stops the run."),
    Key::new(
        "references",
        Form::Map(&Form::Composed(Composed::NamedReference)),
        "By their names, what queries join besides the source's tables.",
    ),
    Key::new("tables", Form::List(&Form::Composed(Composed::Table)), "What to read, join and write.")
        .required("list at least one table, with its `source` and `target`"),
];

const DEAD_LETTER_KEYS: &[Key] = &[
    Key::new("uri", Form::Text, "A file of JSON Lines."),
    Key::new("topic", Form::Text, "A topic, if the source or the sink has topics."),
];

pub fn grammar(connectors: Connectors) -> Grammar {
    Grammar { root: KEYS, table: table::keys(), named_reference: NAMED_REFERENCE, connectors }
}

/// Fails with every problem, in the order of the file.
pub fn parse(file: &SpecFile, connectors: Connectors, environment: Environment<'_>) -> Result<Plan> {
    let (plan, warnings) = file.parse(environment, |root| pipeline(root, connectors))?;
    Ok(Plan { wait: None, warnings, ..plan })
}

fn pipeline(root: Value<'_>, connectors: Connectors) -> Option<Plan> {
    if !root.is_map() {
        return root.refuse("this is not a pipeline spec", "it needs the keys `pipeline`, `source` and `tables`");
    }
    let spec = root.section(KEYS)?;
    let name = spec.read("pipeline", Value::text);
    let source = spec.read("source", |source| connectors.read_source(source));
    let sink = connectors.read_sink(spec.get("sink").unwrap_or(root.empty_section()));
    let ends = Ends { connectors, source: source.as_ref(), sink: sink.as_ref().map(|(sink, _)| sink) };
    let dead_letter = spec.read("deadLetter", |value| dead_letter(value, ends));

    let references = spec.get("references").map_or(Some(Vec::new()), |entries| query::references(entries, ends));
    let entries = spec.read("tables", |listed| match listed.list()? {
        items if items.is_empty() => listed.refuse("`tables` is empty", "list at least one table"),
        items => Some(Vec::from_iter(items.into_iter().map(|item| table::read(item, references.as_deref(), ends)))),
    })?;
    let is_whole = entries.iter().all(Option::is_some);
    let first_target = entries.iter().flatten().next().map(|first| first.table().main.target.value.clone());
    let mut tables = Vec::new();
    let mut patterns = Vec::new();
    for entry in entries.into_iter().flatten() {
        match entry {
            Entry::Named(table) => tables.push(table),
            Entry::Pattern(pattern) => patterns.push(pattern),
        }
    }
    name_tables(name.as_deref().unwrap_or_default(), &mut tables, ends);
    if let Some(references) = references.as_ref().filter(|_| is_whole) {
        query::warn_of_unused(root.reader, references, tables.iter());
    }
    between_tables::check(root.reader, &Vec::from_iter(&tables), dead_letter.as_ref(), ends);

    let (sink, commit_interval) = sink?;
    Some(Plan {
        name: name?,
        connectors,
        source: source?,
        sink,
        commit_interval,
        dead_letter,
        tables,
        patterns,
        first_target: first_target.filter(|_| is_whole)?,
        reference_names: references?.into_iter().map(|reference| reference.name.value).collect(),
        wait: None,
        warnings: Vec::new(),
    })
}

fn dead_letter(value: Value<'_>, ends: Ends<'_>) -> Option<DeadLetterPlan> {
    let section = value.section(DEAD_LETTER_KEYS)?;
    let Some(topic) = section.get("topic") else {
        let uri = section.require("uri", "write {uri: rejected.jsonl} or {topic: rejected}")?;
        return uri.path().map(DeadLetterPlan::File);
    };
    section.forbid(&["uri"], "beside `topic`");
    if ends.lack_a_broker() {
        let message = format!("a dead-letter topic needs a {} source or sink", ends.possible_brokers());
        return topic.refuse(message, "write {uri: rejected.jsonl}");
    }
    ends.topic_name(topic, None).map(|topic| DeadLetterPlan::Topic(topic.value))
}
