use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{RecordBatch, StringArray};
use proptest::prelude::*;
use tenon_codec::{CsvOptions, FileOptions, HeaderLine, Quoting, RecordEncoder};
use tenon_core::settings::{Column, Format, SourceTable, WriteMode};
use tenon_core::{
    Batch, Boundary, Change, Contract, Data, Event, Feed, Opened, Progress, Result, Shape, Source, Start, Stop, Target,
    TargetPlan, text, types,
};

use crate::sink::file_target;
use crate::source::FileSource;

/// Each event as a line of text.
#[derive(Default)]
struct Transcript {
    lines: Vec<String>,
    progress: Progress,
}

impl Feed for Transcript {
    fn send(&mut self, _: usize, event: Event) -> Result<()> {
        match event {
            Event::Changes(batch) => self.lines.extend((0..batch.len()).map(|row| {
                let values = match &batch.data {
                    Data::Rows(rows) => {
                        rows.columns().iter().map(|column| text::cell(column, row)).collect::<Vec<_>>().join("|")
                    }
                    Data::Documents(_) => {
                        let mut line = Vec::new();
                        RecordEncoder::new(&batch.slice(row, 1).unwrap(), None).unwrap().write_lines(
                            0,
                            usize::MAX,
                            &mut line,
                        );
                        String::from_utf8(line).unwrap().trim_end().to_owned()
                    }
                };
                format!("{} {values}", batch.ops[row].name())
            })),
            Event::Rejected(record) => self.lines.push(format!("rejected {}", record.position)),
            Event::Reshape(_) | Event::Replace => panic!("a file has one shape"),
            Event::Truncate => self.lines.push("truncate".to_owned()),
            Event::Checkpoint(progress) => self.progress = progress,
            Event::Counted { .. } | Event::Complete => {}
        }
        Ok(())
    }
}

fn table(name: &str, columns: &[(&str, &str)]) -> SourceTable {
    let column = |(name, type_name): &(&str, &str)| Column {
        name: (*name).into(),
        data_type: types::parse(type_name).unwrap(),
        from: None,
        format: None,
    };
    let columns = (!columns.is_empty()).then(|| columns.iter().map(column).collect());
    SourceTable { name: name.into(), columns, ..Default::default() }
}

fn run(folder: &Path, table: &SourceTable, options: FileOptions, start: Start) -> Result<Transcript> {
    let stop = Stop::default();
    let mut transcript = Transcript::default();
    let mut source = FileSource::new(folder.to_owned(), options, &[], &stop);
    source.add_table(table)?;
    source.run(&[start], &mut transcript, &stop).map(|()| transcript)
}

fn read(table: &SourceTable, options: FileOptions, contents: &[u8]) -> Result<Vec<String>> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(&*table.name), contents).unwrap();
    Ok(run(folder.path(), table, options, Start::alone(None, WriteMode::Append))?.lines)
}

#[test]
fn csv_as_people_save_it_reads_alike() {
    let clean = "id,zone\n7,\"nörth, \"\"far\"\"\"\n8,\n9,\"\"\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(clean.as_bytes()).unwrap();
    for contents in [
        clean.into(),
        clean.trim_end().into(),
        format!("\u{feff}{clean}").into(),
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        clean.replace('\n', "\n\n,\n").into(),
        clean.replace("id,zone", " ID , Zone").into(),
        clean.replace(',', ";").replace("; ", ", ").into(),
        clean.replace(",\"", ", \"").replace("id,", "id, ").replace(",  ", ", ").into(),
        utf16,
        gzip.finish().unwrap(),
    ] {
        let lines = read(&table("a.csv", &[("id", "long"), ("zone", "string")]), FileOptions::default(), &contents);
        assert_eq!(lines.unwrap(), ["insert 7|nörth, \"far\"", "insert 8|null", "insert 9|"]);
    }
}

#[test]
fn a_bad_record_is_rejected_alone_with_its_line() {
    let columns = [("id", "long"), ("zone", "string")];
    let csv =
        read(&table("a.csv", &columns), FileOptions::default(), b"id,zone\n1,\"\xc3\xa4\nb\"\n1.9,b\n3\n4,\xe9\n5,e")
            .unwrap();
    assert_eq!(csv[1..], ["rejected a.csv, line 4", "rejected a.csv, line 5", "rejected a.csv, line 6", "insert 5|e"]);
    let json =
        read(&table("a.jsonl", &columns), FileOptions::default(), b"{\"id\":1,\n\n[1]\n{\"id\":2} x\n{\"id\":\"3\"}")
            .unwrap();
    assert_eq!(
        json,
        ["rejected a.jsonl, line 1", "rejected a.jsonl, line 3", "rejected a.jsonl, line 4", "insert 3|null"]
    );
}

#[test]
fn a_title_is_not_taken_for_the_header() {
    for contents in ["Report;2031\nid;zone\n7;north\n", "Report, March\nid,zone\n7,north\n"] {
        let error = read(&table("a.csv", &[]), FileOptions::default(), contents.as_bytes()).unwrap_err();
        assert!(error.to_string().contains("csv.header"), "{error}");
        let options =
            FileOptions { csv: CsvOptions { header: HeaderLine::At(2), ..Default::default() }, ..Default::default() };
        assert_eq!(read(&table("a.csv", &[("id", "int")]), options, contents.as_bytes()).unwrap(), ["insert 7|north"]);
    }
}

#[test]
fn changes_of_a_second_table_in_one_file_are_bad_records() {
    let change = |table| format!(r#"{{"op":"d","before":{{"id":1}},"source":{{"table":"{table}"}}}}"#);
    let options = FileOptions { format: Some(Format::Debezium), ..Default::default() };
    let lines = read(&table("a.jsonl", &[("id", "int")]), options, ["a", "b", "a"].map(change).join("\n").as_bytes());
    assert_eq!(lines.unwrap(), ["delete 1", "rejected a.jsonl, line 2", "delete 1"]);
}

#[test]
fn a_file_that_is_cut_short_fails() {
    for (name, contents) in
        [("a.csv", "id,zone\n7,\"nor"), ("a.json", "[{\"id\":1},"), ("a.json", "{\n\"id\":"), ("a.parquet", "PAR1")]
    {
        assert!(read(&table(name, &[]), FileOptions::default(), contents.as_bytes()).is_err(), "{contents}");
    }
}

#[test]
fn arrays_and_printed_objects_become_one_line_each() {
    for contents in ["[{\"a\": 1.10},\n {\n  \"a\": \" \"\n }\n]\n", "{\n \"a\": 1.10\n}\n{\"a\": \" \"}"] {
        let lines = read(&table("a.json", &[]), FileOptions::default(), contents.as_bytes()).unwrap();
        assert_eq!(lines, ["insert {\"a\": 1.10}", "insert {\"a\": \" \"}"]);
    }
}

#[test]
fn records_may_straddle_any_read() {
    let items: Vec<String> = (0..9000)
        .map(|n| format!("{{\"a\":true,\"b\":\"\\u00e9{}\"}}", "x".repeat(n % 97 + n / 8999 * 600_000)))
        .collect();
    let expected: Vec<String> = items.iter().map(|item| format!("insert {item}")).collect();
    for contents in [items.join("\n"), format!("[{}]", items.join(","))] {
        assert!(read(&table("a.json", &[]), FileOptions::default(), contents.as_bytes()).unwrap() == expected);
    }
}

#[test]
fn envelopes_become_changes() {
    let contents = r#"{"schema":{},"payload":{"op":"r","after":{"id":1}}}
        {"op":"u","before":{"id":1},"after":{"id":2}}
        {"op":"u","before":{"id":2},"after":{"id":"x"}}
        {"op":"u","before":null,"after":{"id":2}}
        {"op":"d","before":{"id":2},"after":null}
        null
        {"op":"t"}"#;
    let table = SourceTable { primary_key: Some(vec!["id".into()]), ..table("a.jsonl", &[("id", "int")]) };
    let lines = read(&table, FileOptions { format: Some(Format::Debezium), ..Default::default() }, contents.as_bytes());
    assert_eq!(
        lines.unwrap(),
        ["insert 1", "delete 1", "insert 2", "rejected a.jsonl, line 3", "update 2", "delete 2", "truncate"]
    );
}

#[test]
fn a_changed_file_is_read_again_with_its_followers_or_refused() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, value: &str| fs::write(folder.path().join(name), format!("v\n{value}\n")).unwrap();
    let rerun = |progress: &Progress, mode| {
        run(folder.path(), &table("*.csv", &[]), FileOptions::default(), Start::alone(Some(progress.clone()), mode))
    };
    ["a", "b", "c"].iter().for_each(|name| write(&format!("{name}.csv"), name));
    let held = rerun(&Progress::default(), WriteMode::Upsert).unwrap().progress;
    assert!(rerun(&held, WriteMode::Append).unwrap().lines.is_empty());
    write("b.csv", "B");
    assert_eq!(rerun(&held, WriteMode::Upsert).unwrap().lines, ["insert B", "insert c"]);
    assert!(rerun(&held, WriteMode::Append).err().unwrap().message().contains("b.csv has changed"));
}

fn target(name: &str, rows: &RecordBatch, endless: bool) -> TargetPlan {
    let contract = Contract {
        follows_key: false,
        pipeline: "p".into(),
        table: None,
        write_mode: WriteMode::Append,
        primary_key: Vec::new(),
        joins: Vec::new(),
    };
    TargetPlan {
        source: "orders".into(),
        gains_columns: false,
        retention: None,
        followed_columns: Vec::new(),
        name: name.to_owned(),
        shape: Shape::Rows(rows.schema()),
        contract,
        key: Vec::new(),
        changing_columns: 0,
        marks_ops: false,
        endless,
        create: true,
        counter: Default::default(),
    }
}

fn opened(target: &mut dyn Target) -> Result<Opened<'_>> {
    target.fence(None)?.open()
}

fn text_rows(values: &[Option<String>]) -> RecordBatch {
    let keys = StringArray::from_iter_values(values.iter().map(|_| "k"));
    let columns = [("k", Arc::new(keys) as _, true), ("v", Arc::new(StringArray::from(values.to_vec())) as _, true)];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

#[test]
fn a_part_counts_once_its_ledger_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let rows = text_rows(&[Some("=1+1".into()), Some("-5".into())]);
    let open =
        || file_target(folder.path(), Format::Csv, &CsvOptions::default(), target("o.csv", &rows, true)).unwrap();
    let progress = Progress::at(&serde_json::json!({"files": {"f": "0"}})).unwrap();
    let mut first = open();
    let mut writer = opened(first.as_mut()).unwrap().writer;
    writer.write(Change::Rows(&Batch::inserts(rows.clone()))).unwrap();
    writer.commit(Boundary::Checkpoint(&progress)).unwrap();
    writer.write(Change::Rows(&Batch::inserts(rows.clone()))).unwrap();
    assert!(opened(open().as_mut()).err().unwrap().message().contains("another run"));
    drop(writer);
    drop(first);

    // As if the crash came between the ledger and the rename.
    let part = folder.path().join("o-000001.csv");
    fs::rename(&part, folder.path().join(".o-000001.csv.tmp")).unwrap();
    assert_eq!(opened(open().as_mut()).unwrap().progress, Some(progress));
    assert_eq!(fs::read_to_string(part).unwrap(), "k,v\nk,\"'=1+1\"\nk,-5\n");
    assert!(!folder.path().join("o-000002.csv").exists());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 60, ..Default::default()
    })]

    #[test]
    fn text_comes_back_from_every_format(
        values in prop::collection::vec(prop::option::of("[a=,;\"\\\\\r\n\t é]{0,6}"), 0..8),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let rows = text_rows(&values);
        let line = |value: &Option<String>| format!("insert k|{}", value.as_deref().unwrap_or("null"));
        let expected: Vec<_> = values.iter().map(line).collect();
        let declared = [("k", "string"), ("v", "string")];
        for (name, format, columns) in [
            ("o.csv", Format::Csv, &[][..]),
            ("o.tsv.gz", Format::Tsv, &[]),
            ("o.jsonl.zst", Format::Json, &declared),
            ("o.parquet", Format::Parquet, &[]),
        ] {
            let csv = CsvOptions { escape_formulas: false, quote: Some(Quoting::With(b'"')), ..Default::default() };
            let mut file = file_target(folder.path(), format, &csv, target(name, &rows, false)).unwrap();
            let mut writer = opened(file.as_mut()).unwrap().writer;
            writer.write(Change::Rows(&Batch::inserts(rows.clone()))).unwrap();
            writer.commit(Boundary::End).unwrap();
            let start = Start::alone(None, WriteMode::Append);
            let read_back = run(folder.path(), &table(name, columns), FileOptions { csv, ..Default::default() }, start).unwrap();
            prop_assert_eq!(&read_back.lines, &expected);
        }
    }
}
