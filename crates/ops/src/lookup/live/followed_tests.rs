use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use proptest::prelude::*;
use tenon_core::{Batch, Data, Detail, Op, Shape};

use crate::lookup::changing::Changing;
use crate::lookup::tests::settings;
use crate::lookup::{Against, Duplicates, Join, JoinSettings, JoinType, LiveImage, OnChange};

const CODES: i64 = 6;

/// By `id`, a row's `code`, which others may share, and its `zone`.
type Table = BTreeMap<i64, (i64, i64)>;

fn rows<const N: usize>(columns: [(&str, Vec<Option<i64>>); N]) -> RecordBatch {
    let columns = columns.map(|(name, values)| (name, Arc::new(Int64Array::from(values)) as ArrayRef, true));
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

/// A delete has only the primary key.
fn depot(id: i64, row: Option<(i64, i64)>) -> RecordBatch {
    rows([("id", vec![Some(id)]), ("code", vec![row.map(|row| row.0)]), ("zone", vec![row.map(|row| row.1)])])
}

fn every_code() -> RecordBatch {
    rows([("code", (0..CODES).map(Some).collect())])
}

fn in_transaction(mut batch: Batch, number: usize) -> Batch {
    batch.details.set(Detail::Transaction, Arc::new(Int64Array::from(vec![number as i64; batch.len()])));
    batch
}

/// What a code is joined to. The error is for rows that disagree.
fn zone(table: &Table, code: i64, duplicates: Duplicates) -> Result<Option<i64>, ()> {
    let zones = Vec::from_iter(table.values().filter(|row| row.0 == code).map(|row| row.1));
    match duplicates {
        Duplicates::Fail if zones.iter().any(|zone| *zone != zones[0]) => Err(()),
        Duplicates::Last => Ok(zones.last().copied()),
        _ => Ok(zones.first().copied()),
    }
}

fn assert_sees(join: &Join, lookup: Against<'_>, transaction: usize, table: &Table) {
    for code in 0..CODES {
        let events = in_transaction(Batch::inserts(every_code().slice(code as usize, 1)), transaction);
        let found = join.probe(&events, lookup).map(|matches| {
            let (joined, _) = join.merge(events, matches, None).unwrap();
            joined.rows().unwrap().column(1).as_primitive::<Int64Type>().iter().next().flatten()
        });
        let found = found.map_err(|error| assert!(error.message().contains(&format!("has code = {code},")), "{error}"));
        assert_eq!(found, zone(table, code, join.settings().duplicates), "code {code} in {table:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn each_event_sees_the_table_as_of_its_transaction_and_every_changed_key_is_marked(
        stretches in prop::collection::vec(
            prop::collection::vec(prop::collection::vec((-3..6i64, prop::option::of((0..CODES, 0..3i64))), 0..4), 0..5),
            1..8,
        ),
        duplicates in prop::sample::select(vec![Duplicates::Fail, Duplicates::First, Duplicates::Last]),
    ) {
        let settings = settings(&[("code", "code")], JoinType::Left);
        let settings = JoinSettings { on_change: OnChange::Repair, duplicates, ..settings };
        let events = Shape::Rows(every_code().schema());
        let reference = depot(0, None).schema();
        let join = Join::followed(settings, &events, &reference, &["id".to_owned()]).unwrap();
        let mut image = LiveImage::default();
        let mut table = Table::new();
        for transactions in stretches {
            let settled = table.clone();
            let mut states = Vec::new();
            for (number, changes) in transactions.into_iter().enumerate() {
                for (id, row) in changes {
                    let op = if row.is_some() { Op::Update } else { Op::Delete };
                    let change = Batch::new(Data::Rows(depot(id, row)), vec![op]);
                    image.apply(&join, &in_transaction(change, number)).unwrap();
                    table.remove(&id);
                    table.extend(row.map(|row| (id, row)));
                }
                states.push(table.clone());
            }
            for (number, state) in states.iter().enumerate() {
                assert_sees(&join, Against::Live(&image), number, state);
            }
            assert_sees(&join, Against::Settled(&image), usize::MAX / 2, &settled);

            image.settle().unwrap();
            let marked = std::mem::take(&mut image.changed).digests;
            let digests = join.digests(&every_code()).unwrap();
            for code in (0..CODES).filter(|&code| zone(&settled, code, duplicates) != zone(&table, code, duplicates)) {
                prop_assert!(marked.contains(&digests.value(code as usize)));
            }
            let has_duplicates = (0..CODES).any(|code| zone(&table, code, duplicates).is_err());
            prop_assert_eq!(image.check_duplicates(&join).is_err(), has_duplicates);
            prop_assert_eq!(image.rows(), table.len());
            prop_assert!(image.stored_rows() <= 2 * table.len());
        }
    }
}
