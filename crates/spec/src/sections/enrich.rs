use std::time::Duration;

use tenon_core::settings::{JoinSettings, JoinType, KeyPair, MESSAGE_KEY, Merge, Name, Select};
use tenon_core::{Located, suggest};

use super::{Ends, address, files, follow, kafka, on_change, on_miss, scheme};
use crate::reader::{Section, Value, all};
use crate::{ColdStart, Loading, ReferenceSpec, SourceSpec, Step};

const KEYS: &[&str] = &[
    "table",
    "source",
    "on",
    "select",
    "as",
    "joinType",
    "maxRows",
    "minRows",
    "refresh",
    "onColdStart",
    "bufferLimits",
    "merge",
    "ignoreCase",
    "onMiss",
    "name",
    "within",
    "rekey",
    "onChange",
];
const SOURCE_KEYS: &[&str] = &["follow", "uri", "password", "query", "columns", "format", "csv", "topic", "properties"];
const JOIN_TYPES: &[(&str, JoinType)] = &[
    ("left", JoinType::Left),
    ("left outer", JoinType::Left),
    ("inner", JoinType::Inner),
    ("left semi", JoinType::Semi),
    ("left anti", JoinType::Anti),
];
const MERGES: &[(&str, Merge)] = &[("prefix", Merge::Prefix), ("stream", Merge::Stream), ("table", Merge::Table)];

const DEFAULT_MAX_ROWS: u64 = 5_000_000;
/// Row numbers are 32 bits wide.
const MOST_ROWS: u64 = 2_000_000_000;
const DEFAULT_REFRESH: Duration = Duration::from_secs(5 * 60);

/// `has_message_key` says whether events have one when they reach this step, and is set if it gives them one.
pub fn read(value: Value<'_>, ends: Ends<'_>, has_message_key: &mut bool) -> Option<Step> {
    let step = value.section(KEYS)?;
    let table = step.require("table", "name the reference; the name prefixes its columns").and_then(Value::name);
    let reference =
        step.require("source", "add source: {uri: ..., query: ...}").and_then(|source| reference(source, ends));
    let is_topic = reference.as_deref().map(|reference| matches!(reference, ReferenceSpec::Topic { .. }));
    let on = on(value, &step, is_topic, *has_message_key);
    let rekey = step.get("rekey").and_then(Value::flag).unwrap_or(false);
    *has_message_key |= rekey;
    match (is_topic, ends.source) {
        _ if matches!(reference.as_deref(), Some(ReferenceSpec::Followed(_))) => step.forbid(
            &["within", "refresh", "onColdStart", "bufferLimits"],
            "to a followed table, which keeps step with the events",
        ),
        (Some(false), _) => step.forbid(&["within"], "to a query or a file, whose rows have no time"),
        (Some(true), Some(SourceSpec::File { .. })) => {
            step.forbid(&["within", "refresh"], "to a file's events joined with a topic")
        }
        (Some(true), _) => step.forbid(&["refresh"], "to a topic, which is followed live"),
        (None, _) => {}
    }
    let within = step.get("within").and_then(|within| within.duration(Duration::ZERO));
    let on_miss = on_miss::read(&step, table.as_ref().map_or("", |table| table), reference.as_deref(), ends);
    let join_type = step
        .require("joinType", "there is no default: choose left, inner, left semi or left anti")
        .and_then(|join_type| join_type.choice(JOIN_TYPES));
    let merge = step.get("merge").and_then(|merge| merge.choice(MERGES)).unwrap_or(Merge::Prefix);
    let ignore_case = step.get("ignoreCase").and_then(Value::flag).unwrap_or(false);

    let select = match join_type {
        Some(join_type) if !join_type.projects() => {
            step.forbid(&["select", "as", "merge"], &format!("to `{}`, which adds no columns", join_type.name()));
            Some(Select::Columns(Vec::new()))
        }
        None => step.get("select").and_then(select),
        Some(_) if merge != Merge::Prefix => step.get("select").map_or(Some(Select::All), select),
        Some(_) => step.require("select", "list the columns to add, or write select: [\"*\"]").and_then(select),
    };
    let renames = match (step.get("as"), &table) {
        (Some(value), Some(table)) if join_type.is_none_or(JoinType::projects) => {
            renames(value, table, select.as_ref())
        }
        _ => Some(Vec::new()),
    };
    let loading = loading(&step);
    let cold_start = cold_start(&step, join_type);
    let on_change = on_change::read(&step, ends);

    let join = JoinSettings {
        table: table?,
        on: on?,
        select: select?,
        renames: renames?,
        join_type: join_type?,
        merge,
        ignore_case,
        within,
        rekey,
        on_change,
    };
    Some(Step { join, reference: reference?, loading, cold_start, on_miss: on_miss?, mirror: None })
}

fn reference(value: Value<'_>, ends: Ends<'_>) -> Option<Located<ReferenceSpec>> {
    let source = value.section(SOURCE_KEYS)?;
    if let Some(table) = source.get("follow") {
        source.forbid(&SOURCE_KEYS[1..], "beside `follow`, which reads the pipeline's own source");
        return follow::read(table, ends);
    }
    let help = "give a mysql://, postgres://, sqlite: or kafka:// URI, or the path of a file";
    let uri = source.require("uri", help)?;
    let text = uri.text()?;
    let query = || {
        source.forbid(&["columns", "format", "csv", "topic", "properties"], "to a query");
        source.require("query", "add the SELECT that returns the whole reference")?.name()
    };
    if !matches!(scheme(&text), Some("mysql" | "postgres" | "postgresql")) {
        source.forbid(&["password"], "to this kind of reference");
    }
    let reference = match (scheme(&text), text.strip_prefix("sqlite:")) {
        (_, Some(path)) => ReferenceSpec::Sqlite {
            path: value.reader.resolve(path.strip_prefix("//").unwrap_or(path)),
            query: query()?,
        },
        (Some("kafka"), _) => {
            source.forbid(&["query", "csv"], "to a topic");
            let (cluster, columns) = (kafka::cluster(&source), source.get("columns").and_then(files::columns));
            let topic = source.require("topic", "name the topic that holds the reference").and_then(kafka::topic);
            ReferenceSpec::Topic { enveloped: kafka::enveloped(&source), columns, cluster: cluster?, topic: topic? }
        }
        (Some("mysql"), _) => {
            let (address, query) = (address(&source, uri, &text, 3306), query());
            ReferenceSpec::Mysql { address: address?, query: query? }
        }
        (Some("postgres" | "postgresql"), _) => {
            let (address, query) = (address(&source, uri, &text, 5432), query());
            ReferenceSpec::Postgres { address: address?, query: query? }
        }
        // Errors quote paths, so a database URI with a mistyped scheme must not pass for one.
        (None, _) if text.contains(':') && text.contains('@') => return uri.refuse("this URI has no scheme", help),
        (None, _) if source.get("query").is_some() => {
            return uri.refuse("a `query` needs a database", "for a SQLite file, write sqlite:path");
        }
        (None | Some("file"), _) => {
            source.forbid(&["query", "topic", "properties"], "to a file");
            let columns = source.get("columns").and_then(files::columns);
            ReferenceSpec::File { options: files::options(&source), columns, path: uri.path()? }
        }
        _ => return uri.refuse("this kind of reference is not supported by this release", help),
    };
    Some(Located { value: reference, span: uri.span() })
}

fn on(whole: Value<'_>, step: &Section<'_>, is_topic: Option<bool>, has_message_key: bool) -> Option<Vec<KeyPair>> {
    let help = "write on: {event_column: reference_column}, with $key for a topic's message key";
    if step.get("on").is_none() && has_message_key && is_topic != Some(false) {
        let key = Name { value: MESSAGE_KEY.to_owned(), span: step.get("table").unwrap_or(whole).span() };
        return Some(vec![KeyPair { event: key.clone(), reference: key }]);
    }
    let value = step.require("on", help)?;
    let entries = value.entries()?;
    if entries.is_empty() {
        return value.refuse("`on` is empty", help);
    }
    all(entries.into_iter().map(|(event, reference)| {
        let pair = KeyPair { event: event.clone(), reference: reference.name()? };
        if pair.event.value == MESSAGE_KEY && !has_message_key {
            value.reader.report(
                event.span,
                "`$key` is a Kafka message's key, which these events do not have",
                "name a column",
            );
        }
        if pair.reference.value == MESSAGE_KEY && is_topic == Some(false) {
            return reference
                .refuse("`$key` is a Kafka message's key, and this reference is not a topic", "name a column");
        }
        Some(pair)
    }))
}

fn select(value: Value<'_>) -> Option<Select> {
    let names = value.names()?;
    match names.iter().find(|name| name.value == "*") {
        None => Some(Select::Columns(names)),
        Some(_) if names.len() == 1 => Some(Select::All),
        Some(_) => value.refuse("\"*\" must be the only entry of `select`", "remove it, or the other entries"),
    }
}

fn renames(value: Value<'_>, table: &Name, select: Option<&Select>) -> Option<Vec<(Name, Name)>> {
    let prefix = format!("{table}.");
    let renames = all(value.entries()?.into_iter().map(|(from, to)| {
        let to = to.name();
        let Some(column) = from.strip_prefix(&prefix) else {
            let column = from.rsplit('.').next().unwrap_or(from);
            let message = format!("a key of `as` must start with `{prefix}`");
            value.reader.report(from.span, message, format!("did you mean `{prefix}{column}`?"));
            return None;
        };
        if let Some(Select::Columns(selected)) = select
            && !selected.iter().any(|name| name.value == column)
        {
            let known: Vec<_> = selected.iter().map(|name| format!("{prefix}{name}")).collect();
            let help = format!("add it to `select`, or {}", suggest(from, known.iter().map(String::as_str)));
            value.reader.report(from.span, format!("`{from}` is not selected"), help);
            return None;
        }
        Some((Name { value: column.to_owned(), span: from.span }, to?))
    }))?;
    value.reader.report_repeats(renames.iter().map(|(_, to)| to), "give each column a name of its own");
    Some(renames)
}

fn loading(step: &Section<'_>) -> Loading {
    let max_rows = step.get("maxRows").and_then(|rows| rows.count(1..=MOST_ROWS)).unwrap_or(DEFAULT_MAX_ROWS);
    let min_rows = step.get("minRows").and_then(|rows| rows.count(0..=max_rows)).unwrap_or(0);
    let refresh = step.get("refresh").and_then(|refresh| refresh.duration(Duration::from_millis(1)));
    Loading { min_rows: min_rows as usize, max_rows: max_rows as usize, refresh: refresh.unwrap_or(DEFAULT_REFRESH) }
}

fn cold_start(step: &Section<'_>, join_type: Option<JoinType>) -> ColdStart {
    let limits = step.get("bufferLimits").and_then(|limits| limits.section(&["maxEvents", "maxWait"]));
    let limit = |key| limits.as_ref()?.get(key);
    // Checked and then unused: the stream waits as a whole, so there is no queue to bound.
    limit("maxEvents").and_then(|events| events.count(0..=u64::MAX));
    let max_wait = limit("maxWait").and_then(|wait| wait.duration(Duration::ZERO));

    let buffer = max_wait.map_or(ColdStart::Wait, ColdStart::WaitAtMost);
    let choices = [("buffer", buffer), ("pass", ColdStart::WaitAtMost(Duration::ZERO)), ("drop", ColdStart::Drop)];
    let policy = step.get("onColdStart").and_then(|policy| policy.choice(&choices)).unwrap_or(buffer);

    let loss = match (policy, join_type) {
        (ColdStart::Drop, _) | (ColdStart::WaitAtMost(_), Some(JoinType::Inner | JoinType::Semi)) => "are lost",
        (ColdStart::WaitAtMost(_), Some(JoinType::Anti)) => "are kept even if they would have matched",
        _ => return policy,
    };
    if let Some(cause) = limit("maxWait").filter(|_| policy == buffer).or(step.get("onColdStart")) {
        let message = format!("rows that arrive before the reference has loaded {loss}");
        cause.reader.warn(cause.span(), message, "onColdStart: buffer with no `maxWait` loses nothing");
    }
    policy
}
