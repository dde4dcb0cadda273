//! The JSON Schema of a spec, for editors. It has each key and its form; which keys go together is left to `check`.

use serde_json::{Map, Value, json};

type Keys<'a> = &'a [(&'a str, &'a Value, &'a str)];

fn section(required: &[&str], keys: Keys<'_>) -> Value {
    let described = keys.iter().map(|&(name, form, description)| {
        // A key with no value counts as absent.
        let mut key = if required.contains(&name) { form.clone() } else { either(&[form, &json!({"type": "null"})]) };
        key["description"] = description.into();
        (name.to_owned(), key)
    });
    json!({"type": "object", "required": required, "additionalProperties": false, "properties": Map::from_iter(described)})
}

fn either(forms: &[&Value]) -> Value {
    json!({"anyOf": forms})
}

fn or_variable(form: Value) -> Value {
    either(&[&form, &json!({"type": "string", "pattern": "\\$\\{"})])
}

fn choice(names: &[&str]) -> Value {
    or_variable(json!({"enum": names}))
}

fn list(item: &Value) -> Value {
    json!({"type": "array", "items": item})
}

fn map(value: &Value) -> Value {
    json!({"type": "object", "additionalProperties": value})
}

fn text() -> Value {
    json!({"type": ["string", "number", "boolean"]})
}

fn flag() -> Value {
    or_variable(json!({"type": "boolean"}))
}

fn count() -> Value {
    or_variable(json!({"type": ["integer", "string"], "minimum": 0, "pattern": "^[0-9_]+$"}))
}

fn duration() -> Value {
    or_variable(json!({"type": "string", "pattern": "^([0-9.]+ *[a-zA-Zµ]+ *)+$"}))
}

fn names() -> Value {
    either(&[&text(), &list(&text())])
}

fn format() -> Value {
    choice(&["json", "debezium", "csv", "tsv", "parquet"])
}

#[rustfmt::skip]
pub fn json_schema() -> Value {
    let mut spec = section(&["pipeline", "source", "tables"], &[
        ("pipeline", &text(), "The pipeline's name. Its targets store it."),
        ("source", &source(), "Where events come from."),
        ("sink", &sink(), "Where they go. Default: the embedded Iceberg catalog in `warehouse`."),
        ("deadLetter", &section(&[], &[
            ("uri", &text(), "A file of JSON Lines."),
            ("topic", &text(), "A topic, with a Kafka source or sink."),
        ]), "Where bad records go. Without it, one stops the run."),
        ("tables", &list(&table()), "What to read, join and write."),
    ]);
    spec["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    spec["title"] = "Tenon pipeline".into();
    spec
}

#[rustfmt::skip]
fn source() -> Value {
    section(&["kind"], &[
        ("kind", &choice(&["mysql", "postgres", "kafka", "file"]), "`mysql` is also for MariaDB."),
        ("uri", &text(), "mysql://..., postgres://..., kafka://host:9092, or a folder."),
        ("password", &text(), "A database's password, with no encoding."),
        ("serverId", &count(), "MySQL: the replica id. Default: derived from `pipeline`."),
        ("slotName", &text(), "Postgres: the replication slot. Default: derived from `pipeline`."),
        ("publication", &text(), "Postgres: the publication. Default: derived from `pipeline`."),
        ("chunkRows", &count(), "Rows in each key range of a copy. Default: 500000."),
        ("copyWorkers", &count(), "How many ranges are read at once. Default: half the cores, up to 4."),
        ("format", &format(), "Kafka: json or debezium. Files: by their names, if absent."),
        ("csv", &csv(), "What is otherwise detected."),
        ("properties", &map(&text()), "Kafka: librdkafka's settings."),
        ("startFrom", &text(), "Kafka: earliest (default), latest, or a time with its zone."),
        ("groupId", &text(), "Kafka: the consumer group. Default: `pipeline`."),
    ])
}

#[rustfmt::skip]
fn sink() -> Value {
    let maintenance = section(&[], &[
        ("compact", &flag(), "Rewrite small files, and those with many deleted rows. Default: true."),
        ("expire", &flag(), "Expire old snapshots. Default: true."),
        ("keepSnapshots", &count(), "How many of the newest stay. Default: the table's, else 100."),
        ("keepFor", &duration(), "The age below which any snapshot stays. Default: the table's, else 0s."),
        ("deleteAfter", &duration(), "From a snapshot's expiry to the deletion of its files. Default: 1h."),
        ("orphansAfter", &duration(), "The age at which orphan files are deleted. Default: never."),
    ]);
    section(&[], &[
        ("type", &choice(&["iceberg+rest", "iceberg", "kafka", "file"]), "Default: by the `uri`, else `iceberg`."),
        ("uri", &text(), "A REST catalog's address, kafka://host:9092, or a folder."),
        ("commitInterval", &duration(), "The time between a target's commits. Default: 10s; Kafka: 100ms."),
        ("namespace", &text(), "Iceberg: for targets that name none. Default: `default`."),
        ("formatVersion", &or_variable(json!({"enum": [2, 3]})), "Iceberg: the lowest format of a target. Default: 2."),
        ("targetFileSize", &text(), "Iceberg: such as 256Mi. Default: the table's."),
        ("maintenance", &either(&[&maintenance, &flag()]), "Iceberg: false, or its settings."),
        ("warehouse", &text(), "REST: sent with the request for the catalog's configuration."),
        ("prefix", &text(), "REST: the path segment after /v1/. Default: the catalog's."),
        ("clientId", &text(), "REST: the OAuth2 client."),
        ("clientSecret", &text(), "REST: its secret."),
        ("scope", &text(), "REST: the OAuth2 scope. Default: `catalog`."),
        ("tokenUri", &text(), "REST: the OAuth2 token endpoint. Default: the catalog's."),
        ("token", &text(), "REST: a fixed bearer token."),
        ("properties", &map(&text()), "REST: S3 settings and headers. Kafka: librdkafka's settings."),
        ("format", &format(), "Kafka: json or debezium. Files: by their names, if absent."),
        ("csv", &csv(), "How CSV is written."),
    ])
}

#[rustfmt::skip]
fn csv() -> Value {
    section(&[], &[
        ("delimiter", &text(), "One ASCII character, or `tab`."),
        ("encoding", &text(), "Such as windows-1252 or shift_jis."),
        ("header", &either(&[&flag(), &count()]), "false for none, or the number of its line."),
        ("decimal", &choice(&[".", ","]), "The decimal mark."),
        ("null", &text(), "Text that means null."),
        ("escapeFormulas", &flag(), "Guard text that a spreadsheet would run. Default: true."),
    ])
}

#[rustfmt::skip]
fn columns() -> Value {
    map(&either(&[&text(), &section(&["type"], &[
        ("type", &text(), "An Iceberg type, such as long, string or decimal(12,2)."),
        ("from", &text(), "A CSV header, a JSON member or a JSON pointer. Default: the column's name."),
        ("format", &text(), "A pattern such as %d/%m/%Y, or a unit such as epochMillis."),
    ])]))
}

#[rustfmt::skip]
fn table() -> Value {
    let fact = section(&["from"], &[
        ("from", &choice(&["op", "commit_ts", "ingest_ts", "position", "source_table", "msg_key"]), "What it holds."),
        ("as", &text(), "The column's name. Default: `from` after an underscore."),
    ]);
    section(&["source", "target"], &[
        ("source", &names(), "A table, one or more topics, or a file, a glob or \"-\"."),
        ("target", &text(), "A table, a topic, or a file or \"-\"."),
        ("primaryKey", &names(), "Default: the source table's."),
        ("writeMode", &choice(&["upsert", "append"]), "Default: upsert if there is a primary key."),
        ("createIfNotExists", &flag(), "Default: true."),
        ("partitionBy", &list(&text()), "Iceberg: columns, or transforms such as day(created_at)."),
        ("columns", &columns(), "The types of JSON and CSV input."),
        ("columnFilter", &names(), "The columns to keep, before `enrich`. Default: all."),
        ("enrich", &list(&step()), "Joins, in order."),
        ("metadata", &list(&fact), "Facts about each change to add."),
    ])
}

#[rustfmt::skip]
fn step() -> Value {
    let reference = section(&[], &[
        ("follow", &text(), "A table of the pipeline's own database."),
        ("uri", &text(), "mysql://..., postgres://..., sqlite:path, kafka://host:9092, or a file."),
        ("password", &text(), "A database's password, with no encoding."),
        ("query", &text(), "A SELECT of the whole reference."),
        ("topic", &text(), "The topic that holds the reference."),
        ("columns", &columns(), "The types of a file or a topic."),
        ("format", &format(), "A topic: json or debezium. A file: by its name, if absent."),
        ("csv", &csv(), "What is otherwise detected."),
        ("properties", &map(&text()), "Kafka: librdkafka's settings."),
    ]);
    let limits = section(&[], &[
        ("maxWait", &duration(), "The longest wait for the first load. Default: no limit."),
        ("maxEvents", &count(), "Has no effect, since the stream waits as a whole."),
    ]);
    let on_miss = section(&[], &[
        ("notify", &text(), "A topic for notifications, or true for __enricher_queryable."),
        ("retry", &choice(&["resend", "hold"]), "Send the event round again, or have it wait in place."),
        ("interval", &duration(), "resend: the time between an event's passes. Default: 1s."),
        ("maxWait", &duration(), "How long an event is retried. `hold` needs it."),
    ]);
    section(&["table", "source", "joinType"], &[
        ("table", &text(), "The step's name, and the prefix of its columns."),
        ("source", &reference, "The reference."),
        ("on", &map(&text()), "{event_column: reference_column}. $key is a message's key."),
        ("joinType", &choice(&["left", "left outer", "inner", "left semi", "left anti"]), "What becomes of a miss."),
        ("select", &names(), "The columns to add, or [\"*\"]."),
        ("as", &map(&text()), "{table.column: new_name}"),
        ("merge", &choice(&["prefix", "stream", "table"]), "Prefix the names (default), or say who wins a clash."),
        ("ignoreCase", &flag(), "Compare text keys case-folded. Default: false."),
        ("maxRows", &count(), "More rows stop the run. Default: 5000000."),
        ("minRows", &count(), "Fewer rows fail a load. Default: 0."),
        ("refresh", &duration(), "From one load of a query or a file to the next. Default: 5m."),
        ("onChange", &choice(&["ignore", "repair"]), "Whether delivered rows follow the reference. Default: ignore."),
        ("onColdStart", &choice(&["buffer", "pass", "drop"]), "For events before the first load. Default: buffer."),
        ("bufferLimits", &limits, "Limits of onColdStart: buffer."),
        ("onMiss", &on_miss, "Notifications and retries."),
        ("name", &text(), "The joiner's name in notifications. Default: `table`."),
        ("within", &duration(), "The greatest time between an event and its match in a topic."),
        ("rekey", &flag(), "Make the lookup key the message key. Default: false."),
    ])
}
