use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use proptest::prelude::*;
use tenon_core::settings::WriteMode;
use tenon_core::{Batch, Data, Detail, Op, Shape};

use crate::lookup::tests::settings;
use crate::lookup::{Against, Join, JoinSettings, JoinType, LiveImage, OnChange};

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

fn zones(table: &Table, code: i64) -> BTreeSet<i64> {
    table.values().filter(|row| row.0 == code).map(|row| row.1).collect()
}

fn assert_sees(join: &Join, lookup: Against<'_>, transaction: usize, table: &Table) {
    let events = in_transaction(Batch::inserts(every_code()), transaction);
    let matches = join.probe(&events, lookup).unwrap();
    let (merged, outcome) = join.merge(events, matches, None).unwrap();
    let joined = outcome.drop_rows(merged, WriteMode::Append).unwrap();
    let Data::Rows(joined) = joined.data else { panic!("documents") };
    for (code, found) in (0..).zip(joined.column(1).as_primitive::<Int64Type>()) {
        let zones = zones(table, code);
        assert!(
            found.map_or(zones.is_empty(), |zone| zones.contains(&zone)),
            "code {code} found {found:?} in {table:?}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn each_event_sees_the_table_as_of_its_transaction_and_every_changed_key_is_marked(
        stretches in prop::collection::vec(
            prop::collection::vec(prop::collection::vec((0..9i64, prop::option::of((0..CODES, 0..3i64))), 0..4), 0..5),
            1..8,
        ),
    ) {
        let settings = JoinSettings { on_change: OnChange::Repair, ..settings(&[("code", "code")], JoinType::Left) };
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
            let marked = std::mem::take(&mut image.changed);
            let digests = join.digests(&every_code()).unwrap();
            for code in (0..CODES).filter(|&code| zones(&settled, code) != zones(&table, code)) {
                prop_assert!(marked.contains(&digests.value(code as usize)));
            }
            prop_assert_eq!(image.rows(), table.len());
            prop_assert!(image.stored_rows() <= 2 * table.len());
        }
    }
}
