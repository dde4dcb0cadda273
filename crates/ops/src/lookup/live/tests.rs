use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{BinaryArray, Int64Array};
use proptest::prelude::*;
use serde_json::{Map, Value, json};
use tenon_core::settings::WriteMode;
use tenon_core::{Batch, Data, Detail, Op, Shape};

use crate::lookup::changing::Changing;
use crate::lookup::tests::settings;
use crate::lookup::{Against, Duplicates, Join, JoinSettings, JoinType, LiveImage, Merge, Select};

/// Each with its key, and `None` for a tombstone.
fn messages(messages: &[(String, Option<String>)]) -> Batch {
    let values = BinaryArray::from_iter_values(messages.iter().map(|(_, value)| value.as_deref().unwrap_or("{}")));
    let ops = messages.iter().map(|(_, value)| if value.is_some() { Op::Insert } else { Op::Delete }).collect();
    let mut batch = Batch::new(Data::Documents(values), ops);
    batch.details.set(Detail::Key, Arc::new(BinaryArray::from_iter_values(messages.iter().map(|(key, _)| key))));
    batch
}

fn message(key: &str, value: &str) -> (String, Option<String>) {
    (key.to_owned(), Some(value.to_owned()))
}

fn join(on: (&str, &str), change: impl FnOnce(JoinSettings) -> JoinSettings) -> Join {
    let whole = JoinSettings { select: Select::All, merge: Merge::Stream, ..settings(&[on], JoinType::Left) };
    Join::live(change(whole), &Shape::Documents, &Shape::Documents).unwrap()
}

fn joined(join: &Join, image: &LiveImage, events: Batch) -> (Vec<String>, Batch) {
    let matches = join.probe(&events, Against::Live(image)).unwrap();
    let (merged, outcome) = join.merge(events, matches, None).unwrap();
    let output = outcome.drop_rows(merged, WriteMode::Append).unwrap();
    let Data::Documents(documents) = &output.data else { panic!("rows") };
    (documents.iter().map(|document| String::from_utf8(document.unwrap().to_vec()).unwrap()).collect(), output)
}

#[test]
fn a_record_that_is_joined_by_a_field_is_still_replaced_by_its_message_key() {
    let join = join(("code", "code"), |join| JoinSettings { merge: Merge::Prefix, rekey: true, ..join });
    let mut image = LiveImage::default();
    let records = [
        message("1", r#"{"code":"a"}"#),
        message("2", r#"{"code":"b"}"#),
        message("1", r#"{"code":"c"}"#),
        ("2".into(), None),
    ];
    image.apply(&join, &messages(&records)).unwrap();
    let events =
        messages(&[r#"{"code":"a"}"#, r#"{"code":"b"}"#, r#"{"code":"c"}"#, "{}"].map(|value| message("old", value)));
    let (documents, output) = joined(&join, &image, events);
    assert_eq!(documents, [r#"{"code":"a"}"#, r#"{"code":"b"}"#, r#"{"code":"c","depot.code":"c"}"#, "{}"]);
    assert_eq!(
        Vec::from_iter((0..4).filter_map(output.details.bytes(Detail::Key))),
        ["a", "b", "c", "old"].map(str::as_bytes)
    );
}

fn any_change() -> impl Strategy<Value = (String, Option<String>)> {
    let value = prop::option::weighted(0.8, any::<u8>().prop_map(|value| json!({ "v": value }).to_string()));
    ((0..120u32).prop_map(|key| key.to_string()), value)
}

fn any_object() -> impl Strategy<Value = Map<String, Value>> {
    let value = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        "[{},\"\\\\é]{0,3}".prop_map(|text| json!({ "o": [text] }))
    ];
    let names = prop_oneof![4 => 0..6usize, 1 => 30..50usize];
    names
        .prop_flat_map(move |most| prop::collection::btree_map("[a-dx\"\n]{0,3}", value.clone(), 0..=most))
        .prop_map(Map::from_iter)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_splice_equals_parsing_and_merging(event in any_object(), record in any_object(), odd: [bool; 2]) {
        let event_text = json!(event).to_string().replace('x', if odd[0] { "\\u0078" } else { "x" });
        let spaced = format!("{:#}", json!(record)).replace('\n', " ").replace("{}", "{ }");
        let record_text = if odd[1] { spaced } else { json!(record).to_string() };
        let record: Map<String, Value> = serde_json::from_str(&record_text).unwrap();
        for merge in [Merge::Stream, Merge::Table, Merge::Prefix] {
            let join = join(("$key", "$key"), |join| JoinSettings { merge, ..join });
            let mut image = LiveImage::default();
            image.apply(&join, &messages(&[message("k", &record_text)])).unwrap();
            let output = joined(&join, &image, messages(&[message("k", &event_text)])).0.remove(0);

            let added = record.iter().map(|(name, value)| (join.settings().output_name(name), value.clone()));
            let expected: Map<String, Value> = match merge {
                Merge::Stream => added.chain(event.clone()).collect(),
                _ => event.clone().into_iter().chain(added).collect(),
            };
            prop_assert_eq!(tenon_core::json::members(output.as_bytes()).count(), expected.len());
            prop_assert_eq!(serde_json::from_str::<Map<String, Value>>(&output).unwrap(), expected);
        }
    }

    #[test]
    fn of_the_records_that_share_a_field_the_chosen_one_is_among_those_that_are_left(
        changes in prop::collection::vec((prop::option::weighted(0.8, 0..6u8), prop::option::weighted(0.7, 0..3u8)), 1..90),
        duplicates in prop::sample::select(vec![Duplicates::First, Duplicates::Last]),
    ) {
        let join = join(("code", "code"), |join| JoinSettings { duplicates, ..join });
        let mut image = LiveImage::default();
        // Each record's key, code and number, in order.
        let mut records: Vec<(Option<u8>, u8, usize)> = Vec::new();
        for (number, (key, code)) in changes.into_iter().enumerate() {
            let mut change = messages(&[(String::new(), code.map(|code| json!({ "code": code, "n": number }).to_string()))]);
            change.details.set(Detail::Key, Arc::new(BinaryArray::from_iter([key.map(|key| [key])])));
            change.details.set(Detail::Time, Arc::new(Int64Array::from(vec![0])));
            image.apply(&join, &change).unwrap();
            records.retain(|record| key.is_none() || record.0 != key);
            records.extend(code.map(|code| (key, code, number)));

            for code in 0..3 {
                let mut numbers = records.iter().filter(|record| record.1 == code).map(|record| record.2);
                let chosen = if duplicates == Duplicates::First { numbers.next() } else { numbers.next_back() };
                let output = joined(&join, &image, messages(&[message("", &json!({ "code": code }).to_string())])).0;
                prop_assert_eq!(serde_json::from_str::<Value>(&output[0]).unwrap()["n"].clone(), json!(chosen));
            }
        }
    }

    #[test]
    fn a_live_image_equals_a_map_and_reclaims_what_is_replaced(
        batches in prop::collection::vec(prop::collection::vec(any_change(), 1..5), 1..90),
    ) {
        let join = join(("$key", "$key"), |join| join);
        let mut image = LiveImage::default();
        let mut model = HashMap::new();
        for batch in batches {
            image.apply(&join, &messages(&batch)).unwrap();
            model.extend(batch);
            prop_assert_eq!(image.rows(), model.values().flatten().count());
            prop_assert!(image.stored_rows() <= 2 * image.rows());
        }
        let events = Vec::from_iter((0..120).map(|key| message(&key.to_string(), "{}")));
        let expected = events.iter().map(|(key, _)| model.get(key).cloned().flatten().unwrap_or("{}".into()));
        prop_assert_eq!(joined(&join, &image, messages(&events)).0, Vec::from_iter(expected));
    }
}
