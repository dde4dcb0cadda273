use std::path::Path;
use std::time::Duration;

use tenon_core::Result;
use tenon_plan::Plan;
use tenon_spec::{Severity, SpecFile};

use crate::connectors::CONNECTORS;

const SPEC: &str = r#"pipeline: p
source:
  kind: mysql
  uri: mysql://repl:hunter2@db/shop
tables:
  - source: orders
    target: orders
    enrich:
      - table: customers
        source: {uri: customers.csv}
        on: {customer_id: id}
        select: [name, tier]
        joinType: left
"#;

fn environment(name: &str) -> Option<String> {
    (name == "TRICKY").then(|| "a: [b, ${C}] # d".to_owned())
}

pub fn parse(text: &str) -> Result<Plan> {
    tenon_plan::parse(&SpecFile::new("conf/pipeline.yaml", text), CONNECTORS, &environment)
}

fn report(text: &str) -> String {
    let file = SpecFile::new("pipeline.yaml", text);
    let problems = tenon_plan::parse(&file, CONNECTORS, &environment).err().unwrap().into_list();
    problems.iter().map(|problem| file.render(Severity::Error, problem) + "\n").collect()
}

#[test]
fn defaults_are_filled_in_and_paths_start_at_the_spec() {
    let plan = parse(SPEC).unwrap();
    let table = &plan.tables[0];
    assert_eq!((table.main.source.name.as_str(), table.main.target.as_str()), ("shop.orders", "default.orders"));
    assert_eq!((plan.sink.kind.about.name, plan.commit_interval), ("iceberg", Duration::from_secs(10)));
    assert!(plan.sink.spec.address().ends_with("conf/warehouse"));
    let reference = table.references().next().unwrap();
    assert_eq!(reference.origin.external().unwrap().file(), Some(Path::new("conf/customers.csv")));
    assert_eq!((reference.loading.max_rows, reference.loading.refresh), (5_000_000, Duration::from_secs(300)));
}

#[test]
fn what_a_connector_cannot_do_is_refused_with_those_that_can() {
    let files = SPEC.replace("target: orders", "target: orders.csv") + "sink: {type: file}\n";
    for (spec, expected) in [
        (files.replace("joinType: left", "joinType: left\n        onChange: repair"), "which must be in Iceberg"),
        (files.replace("    enrich", "    partitionBy: [id]\n    enrich"), "does not apply to a file sink"),
        (files.replace("    enrich", "    writeMode: upsert\n    enrich"), "files cannot be upserted"),
        (format!("{SPEC}deadLetter: {{topic: bad}}"), "needs a Kafka source or sink"),
        (SPEC.replace("kind: mysql", "kind: mysql\n  slotName: s"), "`slotName` does not apply to a MySQL source"),
        (SPEC.replace("customers.csv", "c.db, query: SELECT 1"), "start the URI with mysql://, postgres:// or sqlite:"),
        (SPEC.replace("customers.csv", "\"redis://cache\""), "not supported by this release"),
    ] {
        let report = report(&spec);
        assert!(report.contains(expected) && report.matches("error").count() == 1, "{expected}: {report}");
    }
}

#[test]
fn all_problems_come_in_one_run_with_line_snippet_and_fix() {
    let report = report(&(SPEC.replace("joinType", "jointype") + "        as: {name: é}\n        refresh: 5\n"));
    for part in
        ["pipeline.yaml:13:9", "jointype: left", "`joinType`?", "pipeline.yaml:14", "`customers.name`?", "500ms"]
    {
        assert!(report.contains(part), "{part} is not in {report}");
    }
    assert_eq!(report.matches("error").count(), 3, "{report}");
}

#[test]
fn the_grammar_refuses_what_it_cannot_mean() {
    for (from, to, expected) in [
        ("joinType: left", "joinType: left semi", "`select` does not apply"),
        ("select: [name, tier]", "", "`select` is missing"),
        ("[name, tier]", "[\"*\", name]", "only entry"),
        ("[name, tier]", "[*]", "put * in quotes"),
        ("joinType: left", "joinType: left\n        as: {customers.city: c}", "is not selected"),
        ("joinType: left", "joinType: left\n        joinType: inner", "appears twice"),
        ("joinType: left", "joinType: left\n        maxRows: 5\n        minRows: 6", "from 0 to 5"),
        ("target: orders", "target: orders\n    columns: {id: long}", "knows its own types"),
        ("target: orders", "target: orders\n    columns: {id: {unfit: zero}}", "null"),
        ("target: orders", "target: orders\n    columns: {id: {type: string, unfit: 'null'}}", "either"),
        ("customers.csv", "customers.csv, columns: {a: decimal(12,2)}", "in quotes"),
        ("pipeline: p", "pipeline: ${UNSET}", "UNSET is not set"),
    ] {
        let report = report(&SPEC.replace(from, to));
        assert!(report.contains(expected) && report.matches("error").count() == 1, "{to}: {report}");
    }
}

#[test]
fn a_bad_sink_hides_no_problem_between_the_tables() {
    let tables = "tables: [{source: \"-\", target: a}, {source: \"-\", target: b}]";
    let report = report(&format!("pipeline: p\nsource: {{kind: file}}\nsink: {{type: fiel}}\n{tables}"));
    assert!(report.contains("did you mean `file`?") && report.contains("only one table can read"), "{report}");
}

#[test]
fn a_table_may_not_feed_itself() {
    let kafka = "pipeline: p\nsource: {kind: kafka, uri: \"kafka://k\"}\nsink: {uri: \"kafka://k\"}\n";
    assert!(parse(&format!("{kafka}tables: [{{source: a, target: b}}, {{source: b, target: c}}]")).is_ok());
    for rest in ["tables: [{source: [a, b], target: b}]", "deadLetter: {topic: a}\ntables: [{source: a, target: b}]"] {
        assert!(report(&format!("{kafka}{rest}")).contains("feed itself"), "{rest}");
    }
}

#[test]
fn variables_are_text_and_expand_once() {
    let name = |value| parse(&SPEC.replace("pipeline: p", &format!("pipeline: {value}"))).unwrap().name;
    assert_eq!(name("${TRICKY}"), "a: [b, ${C}] # d");
    assert_eq!(name("x${UNSET:-y}$${Z}"), "xy${Z}");
}

#[test]
fn a_policy_that_can_lose_rows_is_warned_of() {
    let warnings = |keys| parse(&SPEC.replace("joinType: left", keys)).unwrap().warnings.len();
    assert_eq!(warnings("joinType: inner"), 0);
    assert_eq!(warnings("joinType: inner\n        bufferLimits: {maxWait: 0s, maxEvents: 9}"), 1);
    assert_eq!(warnings("joinType: left\n        onColdStart: drop"), 1);
}

#[test]
fn no_report_shows_a_secret() {
    for text in [
        SPEC.replace("uri: mysql", "url: mysql"),
        SPEC.replace("mysql://", "mysql:/"),
        SPEC.replace("hunter2@db/shop", "a/b#hunter2@db/shop?colour=red"),
        SPEC.replace("kind: mysql", "kind: mysql\n  password: hunter2"),
        SPEC.replace("db/shop", "db/shop?password=hunter2"),
        SPEC.replace("hunter2@db/shop", "${UNSET:-hunter2}@db/shop?colour=red"),
        SPEC.replace("customers.csv", "\"mysq:u:hunter2@db\""),
        format!("{SPEC}sink: {{uri: \"http://c\", bad: 1, clientSecret: hunter2}}"),
        format!("{SPEC}sink: {{uri: \"http://c\", clientSecret:hunter2}}"),
        format!("{SPEC}sink:\n  uri: http://c\n  clinetSecert: hunter2"),
        format!("{SPEC}sink:\n  uri: http://c\n  token:\n    [hunter2]"),
    ] {
        let report = report(&text);
        assert!(!report.contains("hunter2"), "{report}");
    }
}

#[test]
fn a_variable_in_place_of_a_secret_is_shown() {
    assert!(report(&SPEC.replace("hunter2", "${UNSET}")).contains(":${UNSET}@db"));
}

#[test]
fn a_bucket_as_the_sink_asks_for_a_catalog() {
    assert!(report(&format!("{SPEC}sink: {{uri: \"s3://lake/tables\"}}")).contains("need a REST catalog"));
}

#[test]
fn runaway_nesting_and_aliases_are_refused() {
    assert!(report(&format!("a: {}{}", "[".repeat(100), "]".repeat(100))).contains("nested more than"));
    let levels = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    assert!(report(&format!("a0: &a0 x\n{}", levels.collect::<String>())).contains("aliases"));
}

#[test]
fn no_cut_of_a_spec_panics_the_report() {
    let text = SPEC.replace("tier", "tïér");
    let cuts = text.char_indices().map(|(at, c)| format!("{}{}", &text[..at], &text[at + c.len_utf8()..]));
    let refused = cuts.filter(|cut| parse(cut).is_err()).filter(|cut| report(cut).starts_with("error")).count();
    assert!(refused > 100);
}

const FILES_SPEC: &str = r#"# Café orders
pipeline: ${NAME:-p}
source: {kind: file, uri: in, csv: {delimiter: ";", header: 2, decimal: ",", encoding: latin1, null: ""}}
sink: {uri: "http://c/api", clientId: a, clientSecret: "hunter2", commitInterval: 1h30m}
deadLetter: {uri: bad.jsonl}
tables:
  - &first
    source: "*.csv"
    target: shop.a
    primaryKey: [id]
    columns: {id: long, sum: "decimal(12,2)", on: {type: date, from: /a/b, format: "%d/%m/%Y"}}
    metadata: [{from: op, as: _op}]
  - <<: *first
    target: b
    enrich:
      - table: é
        source:
          uri: postgres://u:p%40@db:5432/d?sslmode=require
          query: |
            SELECT 1
        on: {a: b}
        select: ["*"]
        as: {é.x: y}
        joinType: inner
        maxRows: 5_000
        bufferLimits: {maxWait: 0s}
"#;

const KAFKA_SPEC: &str = r#"pipeline: p
source: {kind: kafka, uri: "kafka://a:1,b:2", startFrom: "2031-03-04T09:00:00Z", properties: {sasl.password: x}}
sink: {uri: "kafka://a:1,b:2"}
tables:
  - source: [a, b]
    target: c
    enrich:
      - {table: t, source: {uri: "kafka://a:1", topic: t}, joinType: left, merge: stream, within: 5m,
         onMiss: {notify: true, retry: resend, interval: 1s}}
"#;

#[test]
fn mutations_of_a_spec_are_read_or_reported() {
    let windows = SPEC.replace('\n', "\r\n");
    let utf16 = Vec::from_iter(format!("\u{feff}{SPEC}").encode_utf16().flat_map(u16::to_le_bytes));
    let samples = [SPEC.as_bytes(), FILES_SPEC.as_bytes(), KAFKA_SPEC.as_bytes(), windows.as_bytes(), &utf16];
    tenon_mutate::survives(&samples, |bytes| {
        let Ok(text) = tenon_spec::decode(bytes) else { return false };
        let file = SpecFile::new("pipeline.yaml", text);
        let parsed = tenon_plan::parse(&file, CONNECTORS, &environment);
        for problem in parsed.as_ref().map_or_else(|error| error.clone().into_list(), |spec| spec.warnings.clone()) {
            assert!(file.render(Severity::Error, &problem).starts_with("error"));
        }
        parsed.is_ok()
    });
}
