use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray, RecordBatch};
use arrow_schema::{Field, Schema};
use proptest::prelude::*;
use tenon_core::settings::WriteMode;
use tenon_core::types::{self, TextKind};
use tenon_core::{Batch, ColumnBuilder, Data, Op, Result, Shape, Value, json, text};

use crate::lookup::{Against, Duplicates, Image, Join, JoinSettings, JoinType, KeyPair, Merge, OnChange, Select};

/// Columns as name, type and cells; `untyped` and `json` are types too.
fn table(columns: &[(&str, &str, Vec<Option<String>>)]) -> RecordBatch {
    let column = |(name, type_name, cells): &(&str, &str, Vec<Option<String>>)| -> (Field, ArrayRef) {
        let field = match *type_name {
            "untyped" => TextKind::Untyped.field(name),
            "json" => TextKind::Json.field(name),
            _ => Field::new(*name, types::parse(type_name).unwrap(), true),
        };
        let mut values = ColumnBuilder::new(field.data_type());
        let mut scratch = Vec::new();
        for cell in cells {
            let value =
                cell.as_ref().map(|cell| text::parse(cell.as_bytes(), field.data_type(), &mut scratch).unwrap());
            values.push(value.unwrap_or(Value::Null)).unwrap();
        }
        (field, values.finish().unwrap())
    };
    let (fields, arrays): (Vec<_>, Vec<_>) = columns.iter().map(column).unzip();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).unwrap()
}

fn cells(cells: &[&str]) -> Vec<Option<String>> {
    cells.iter().map(|cell| Some(cell.to_string())).collect()
}

pub fn settings(on: &[(&str, &str)], join_type: JoinType) -> JoinSettings {
    JoinSettings {
        table: "depot".into(),
        on: on.iter().map(|(event, reference)| KeyPair::new((*event).into(), (*reference).into())).collect(),
        select: Select::Columns(if join_type.projects() { vec!["zone".into()] } else { Vec::new() }),
        renames: Vec::new(),
        join_type,
        merge: Merge::Prefix,
        ignore_case: false,
        duplicates: Duplicates::Fail,
        within: None,
        search: None,
        rekey: false,
        on_change: OnChange::Ignore,
        traced: Vec::new(),
    }
}

fn left() -> JoinSettings {
    settings(&[("depot_id", "id")], JoinType::Left)
}

fn run(settings: JoinSettings, events: Batch, reference: &RecordBatch, mode: WriteMode) -> Result<Batch> {
    let shape = match &events.data {
        Data::Rows(rows) => Shape::Rows(rows.schema()),
        Data::Documents(_) => Shape::Documents,
    };
    let join = Join::new(settings, &shape, reference.schema_ref())?;
    let matches = join.probe(&events, Against::Image(&Image::build(&join, reference)?, None))?;
    let (joined, outcome) = join.merge(events, matches, None)?;
    outcome.drop_rows(joined, mode)
}

fn column(batch: &Batch, name: &str) -> Vec<String> {
    let Data::Rows(rows) = &batch.data else { panic!("documents") };
    (0..batch.len())
        .map(|row| rows.column_by_name(name).map_or("null".into(), |column| text::cell(column, row)))
        .collect()
}

fn zones(settings: JoinSettings, events: (&str, &[&str]), ids: (&str, &[&str])) -> Result<Vec<String>> {
    let reference = table(&[("id", ids.0, cells(ids.1)), ("zone", "string", cells(&["a", "b"][..ids.1.len()]))]);
    let events = Batch::inserts(table(&[("depot_id", events.0, cells(events.1))]));
    Ok(column(&run(settings, events, &reference, WriteMode::Append)?, "depot.zone"))
}

fn outlined(mut events: Batch) -> Batch {
    let (Data::Documents(documents), mut outliner) = (&events.data, tenon_core::json::Outliner::default()) else {
        panic!("rows")
    };
    documents.iter().flatten().for_each(|document| outliner.push(document).unwrap());
    outliner.finish(&mut events.details).unwrap();
    events
}

fn documents(settings: JoinSettings, events: &[&str], reference: &RecordBatch) -> Vec<String> {
    let events = Batch::new(Data::Documents(BinaryArray::from_iter_values(events)), vec![Op::Insert; events.len()]);
    let [scanned, outlined] = [events.clone(), outlined(events)]
        .map(|events| run(settings.clone(), events, reference, WriteMode::Append).unwrap().data);
    assert_eq!(scanned, outlined);
    let Data::Documents(output) = scanned else { panic!("rows") };
    output.iter().map(|document| String::from_utf8(document.unwrap().to_vec()).unwrap()).collect()
}

#[test]
fn integers_of_any_width_match() {
    let huge = "18446744073709551615";
    assert_eq!(zones(left(), ("int", &["7", "-1"]), ("decimal(20,0)", &["7", huge])).unwrap(), ["a", "null"]);
    assert_eq!(zones(left(), ("decimal(20,0)", &[huge, "7"]), ("long", &["7", "-1"])).unwrap(), ["null", "a"]);
    assert_eq!(zones(left(), ("decimal(20,0)", &[huge]), ("decimal(20,0)", &["7", huge])).unwrap(), ["b"]);
}

#[test]
fn decimals_of_any_scale_match_by_value() {
    assert_eq!(
        zones(left(), ("decimal(5,1)", &["1.5", "1.6"]), ("decimal(9,3)", &["1.500", "1.601"])).unwrap(),
        ["a", "null"]
    );
    assert_eq!(zones(left(), ("long", &["2", "1"]), ("decimal(5,2)", &["1.50", "2.00"])).unwrap(), ["b", "null"]);
    let huge = "9".repeat(38);
    assert_eq!(zones(left(), ("decimal(38,0)", &[&huge, "1"]), ("decimal(38,9)", &["1"])).unwrap(), ["null", "a"]);
}

#[test]
fn other_typed_mismatches_name_both_types_and_the_cast() {
    let error = zones(left(), ("string", &["7"]), ("long", &["7"])).unwrap_err().to_string();
    assert!(["a string", "a long", "CAST(id AS TEXT), or AS CHAR"].iter().all(|part| error.contains(part)), "{error}");
    assert!(zones(left(), ("double", &["7"]), ("double", &["7"])).unwrap_err().message().contains("cannot be a key"));
}

#[test]
fn untyped_keys_take_the_other_type_or_stay_text() {
    assert_eq!(zones(left(), ("untyped", &["7", "007"]), ("untyped", &["007", "7"])).unwrap(), ["b", "a"]);
    assert_eq!(zones(left(), ("untyped", &["007", "7x"]), ("long", &["7"])).unwrap(), ["a", "null"]);
    assert!(zones(left(), ("long", &["7"]), ("untyped", &["007", "7"])).unwrap_err().message().contains("duplicate"));
    assert!(
        zones(left(), ("long", &["7"]), ("untyped", &["7x"])).unwrap_err().message().contains("`7x` is not a long")
    );
}

#[test]
fn case_is_folded_only_on_request() {
    let events = ("string", &["CAFÉ", "STRASSE"][..]);
    let ids = ("string", &["café", "straße"][..]);
    assert_eq!(zones(left(), events, ids).unwrap(), ["null", "null"]);
    assert_eq!(zones(JoinSettings { ignore_case: true, ..left() }, events, ids).unwrap(), ["a", "b"]);
}

#[test]
fn document_keys_match_as_numbers_or_strings_and_keep_every_digit() {
    let ids = cells(&["9007199254740992", "9007199254740993"]);
    let reference = table(&[("id", "long", ids), ("zone", "string", cells(&["a", "b"]))]);
    let events = [
        r#"{"depot_id":9007199254740993,"tag":555000000000000000000001}"#,
        r#"{"depot_id":"9007199254740992"}"#,
        r#"{"depot_id":"9007199254740992x"}"#,
        r#"{"depot_id":null,"depot.zone":1}"#,
        "{ }",
    ];
    let expected = [
        r#"{"depot_id":9007199254740993,"tag":555000000000000000000001,"depot.zone":"b"}"#,
        r#"{"depot_id":"9007199254740992","depot.zone":"a"}"#,
        r#"{"depot_id":"9007199254740992x","depot.zone":null}"#,
        r#"{"depot_id":null,"depot.zone":null}"#,
        r#"{ "depot.zone":null}"#,
    ];
    assert_eq!(documents(left(), &events, &reference), expected);
}

#[test]
fn the_named_side_wins_an_unprefixed_merge() {
    let reference = table(&[("id", "json", cells(&["7"])), ("x", "json", cells(&["[1]"])), ("y", "json", vec![None])]);
    let merged = |merge| {
        let settings = JoinSettings { merge, select: Select::All, ..settings(&[("/d/id", "id")], JoinType::Left) };
        documents(settings, &[r#"{"\u0078":9,"y":2,"d":{"id":7}}"#, r#"{"x": 9}"#], &reference)
    };
    assert_eq!(merged(Merge::Stream), [r#"{"\u0078":9,"y":2,"d":{"id":7},"id":7}"#, r#"{"x": 9}"#]);
    assert_eq!(merged(Merge::Table), [r#"{"\u0078":[1],"y":2,"d":{"id":7},"id":7}"#, r#"{"x": 9}"#]);
}

#[test]
fn mutations_of_a_document_merge_into_valid_json() {
    let reference = table(&[("id", "json", cells(&["7"])), ("x", "json", cells(&["[1]"])), ("y", "json", vec![None])]);
    let wide = format!(r#"{{{}"d":{{"id":"7"}}}}"#, String::from_iter((0..40).map(|n| format!(r#""x{n}":{n},"#))));
    let samples =
        [r#"{"\u0078":9,"y":2,"d":{"id":7}}"#, r#"{ "d" : {"id": 7.0}, "depot.x": "é", "x": {} }"#, "{ }", &wide];
    tenon_mutate::survives(&samples.map(str::as_bytes), |document| {
        // Readers let nothing else through.
        let is_object = |text: &str| json::members(text.as_bytes()).finish().is_ok();
        let Some(document) = std::str::from_utf8(document.trim_ascii()).ok().filter(|text| is_object(text)) else {
            return false;
        };
        for merge in [Merge::Prefix, Merge::Stream, Merge::Table] {
            let settings = JoinSettings { merge, select: Select::All, ..settings(&[("/d/id", "id")], JoinType::Left) };
            assert!(is_object(&documents(settings, &[document], &reference)[0]));
        }
        true
    });
}

#[test]
fn a_cold_drop_lets_only_deletes_through() {
    let rows = table(&[("depot_id", "long", cells(&["7", "8"]))]);
    let reference = table(&[("id", "long", Vec::new()), ("zone", "string", Vec::new())]);
    let join = Join::new(left(), &Shape::Rows(rows.schema()), reference.schema_ref()).unwrap();
    let batch = Batch::new(Data::Rows(rows), vec![Op::Insert, Op::Delete]);
    let matches = join.probe(&batch, Against::AllDropped).unwrap();
    let (joined, outcome) = join.merge(batch, matches, None).unwrap();
    let output = outcome.drop_rows(joined, WriteMode::Append).unwrap();
    let tally = outcome.tally;
    assert_eq!((column(&output, "depot_id"), tally.dropped_cold), (vec!["8".to_owned()], 1));
    let Data::Rows(rows) = output.data else { panic!("documents") };
    assert_eq!(rows.column(1).as_string::<i32>().iter().collect::<Vec<_>>(), [None]);
}

type Key = (Option<i64>, i64);

fn any_op() -> impl Strategy<Value = Op> {
    prop::sample::select(vec![Op::Insert, Op::Update, Op::Delete])
}

fn any_key() -> impl Strategy<Value = Key> {
    (prop::option::weighted(0.9, -8..8i64), 0..2i64)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 600, ..Default::default()
    })]

    #[test]
    fn every_join_equals_a_naive_one(
        reference in prop::collection::btree_set(any_key(), 0..20),
        events in prop::collection::vec((any_key(), any_op()), 0..30),
        // Dense, hashed, text, parsed and wide keys.
        (event_type, reference_type, spread) in prop::sample::select(vec![
            ("int", "long", 1), ("long", "long", 1i128 << 40), ("string", "string", 1), ("untyped", "int", 1),
            ("decimal(30,0)", "decimal(38,0)", 1 << 70), ("decimal(20,0)", "untyped", 3),
        ]),
        two_columns: bool,
        join_type in prop::sample::select(vec![JoinType::Left, JoinType::Inner, JoinType::Semi, JoinType::Anti]),
        mode in prop::sample::select(vec![WriteMode::Append, WriteMode::Upsert]),
    ) {
        let reference: Vec<Key> = reference.into_iter().filter(|key| two_columns || key.1 == 0).collect();
        let spread_out = |key: i64| (i128::from(key) * spread).to_string();
        let first = |keys: &[Key]| keys.iter().map(|key| key.0.map(spread_out)).collect();
        let second = |keys: &[Key]| keys.iter().map(|key| Some(key.1.to_string())).collect();
        let numbers = |count: usize| (0..count).map(|row| Some(row.to_string())).collect();
        let (keys, ops): (Vec<Key>, Vec<Op>) = events.iter().copied().unzip();
        let rows = table(&[
            ("a", event_type, first(&keys)),
            ("b", "int", second(&keys)),
            ("n", "int", numbers(keys.len())),
        ]);
        let depots = table(&[
            ("a", reference_type, first(&reference)),
            ("b", "long", second(&reference)),
            ("zone", "string", numbers(reference.len())),
        ]);
        let on = &[("a", "a"), ("b", "b")][..1 + usize::from(two_columns)];
        let output = run(settings(on, join_type), Batch::new(Data::Rows(rows), ops), &depots, mode).unwrap();

        let expected = events.iter().enumerate().filter_map(|(number, &(key, op))| {
            let same = |other: &Key| key.0.is_some() && key.0 == other.0 && (!two_columns || key.1 == other.1);
            let hit = reference.iter().position(same).filter(|_| op != Op::Delete);
            let zone = hit.filter(|_| join_type.projects()).map_or("null".to_owned(), |row| row.to_string());
            let is_kept = join_type == JoinType::Left || hit.is_some() != (join_type == JoinType::Anti);
            match op == Op::Delete || is_kept {
                true => Some(((number.to_string(), zone), op)),
                false => (mode == WriteMode::Upsert).then(|| ((number.to_string(), zone), Op::Delete)),
            }
        });
        let found = column(&output, "n").into_iter().zip(column(&output, "depot.zone")).zip(output.ops.iter().copied());
        prop_assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    }
}
