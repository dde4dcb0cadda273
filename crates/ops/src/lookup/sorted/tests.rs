use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use proptest::prelude::*;
use tenon_core::catalog::{Dialect, SqlTable};
use tenon_core::{Batch, Detail, Name, Op, Result, Shape};
use tenon_sql::{NoDatabase, Relation, Stage, Statement, Tables};

use super::{Run, SortedImage};
use crate::lookup::tests::settings;
use crate::lookup::{Against, Changing, Join, JoinSettings, JoinType, OnChange, Select, Stale};

const KEYS: i64 = 2;
const LINE: i64 = 24;

/// A key, two ends and a value.
type Member = [i64; 4];
type Table = BTreeMap<i64, Member>;
/// Takes the members in the order of their ids, and an event's key and place.
type Model = fn(&mut dyn DoubleEndedIterator<Item = Member>, i64, i64) -> Option<i64>;

fn count(members: impl Iterator) -> Option<i64> {
    Some(members.count() as i64).filter(|count| *count > 0)
}

const SEARCHES: [(&str, Model); 7] = [
    ("v FROM r WHERE r.k = e.k AND lo <= x ORDER BY lo DESC, id DESC LIMIT 1", |all, key, x| {
        all.filter(|[k, lo, ..]| *k == key && *lo <= x).max_by_key(|own| own[1]).map(|own| own[3])
    }),
    ("v FROM r WHERE lo > x ORDER BY lo, id LIMIT 1", |all, _, x| {
        all.filter(|own| own[1] > x).min_by_key(|own| own[1]).map(|own| own[3])
    }),
    ("v FROM r WHERE lo BETWEEN x - 9 AND x AND v > e.k + 5 ORDER BY lo DESC, id DESC LIMIT 1", |all, key, x| {
        all.filter(|own| (x - 9..=x).contains(&own[1]) && own[3] > key + 5).max_by_key(|own| own[1]).map(|own| own[3])
    }),
    ("v FROM r WHERE x >= lo AND x < hi ORDER BY hi, id LIMIT 1", |all, _, x| {
        all.filter(|own| (own[1]..own[2]).contains(&x)).min_by_key(|own| own[2]).map(|own| own[3])
    }),
    ("v FROM r WHERE r.k = e.k ORDER BY hi DESC, id DESC LIMIT 1", |all, key, _| {
        all.filter(|own| own[0] == key).max_by_key(|own| own[2]).map(|own| own[3])
    }),
    ("count(*) FROM r WHERE r.k = e.k AND x BETWEEN lo AND hi", |all, key, x| {
        count(all.filter(|own| own[0] == key && (own[1]..=own[2]).contains(&x)))
    }),
    ("count(*) FROM r WHERE r.k = e.k", |all, key, _| count(all.filter(|own| own[0] == key))),
];

fn rows<const N: usize>(names: [&str; N], rows: &[[Option<i64>; N]]) -> RecordBatch {
    let column = |at: usize| Arc::new(Int64Array::from_iter(rows.iter().map(|row| row[at]))) as ArrayRef;
    RecordBatch::try_from_iter_with_nullable((0..N).map(|at| (names[at], column(at), true))).unwrap()
}

/// A delete has only the primary key.
fn members(all: impl IntoIterator<Item = (i64, Option<Member>)>) -> RecordBatch {
    let row = |(id, own): (i64, Option<Member>)| {
        std::array::from_fn(|at| if at == 0 { Some(id) } else { Some(own?[at - 1]) })
    };
    rows(["id", "k", "lo", "hi", "v"], &Vec::from_iter(all.into_iter().map(row)))
}

fn places() -> impl Iterator<Item = [i64; 2]> {
    (0..KEYS).flat_map(|key| (-1..=LINE).map(move |x| [key, x]))
}

fn events() -> RecordBatch {
    rows(["k", "x"], &Vec::from_iter(places().map(|place| place.map(Some))))
}

struct Two;

impl Tables for Two {
    fn open(&mut self, name: &Name) -> Result<Relation> {
        let rows = if name.value == "e" { events() } else { members([]) };
        Ok(Relation { table: SqlTable::of(rows.schema_ref(), &[]), ..Default::default() })
    }
}

/// Arithmetic on a `long` may fail, and would have a stage of its own.
fn join(subquery: &str) -> Join {
    let sql =
        format!("SELECT (SELECT {}) AS answer FROM e", subquery.replace("x - 9", "x - 9.0").replace("+ 5", "+ 5.0"));
    let statement = Statement::parse(sql.clone(), (0..=sql.len()).collect(), Dialect::Postgres).unwrap();
    let Stage::Join(join) = statement.bind(&NoDatabase, &mut Two).unwrap().stages.remove(0) else { panic!("{sql}") };
    let on = Vec::from_iter(join.keys.iter().map(|key| (&*key.event, &*key.reference)));
    let settings = JoinSettings {
        table: "r".into(),
        select: Select::Columns(join.selected.iter().map(|name| name.as_str().into()).collect()),
        search: join.search.clone(),
        on_change: OnChange::Repair,
        ..settings(&on, JoinType::Left)
    };
    Join::followed(settings, &Shape::Rows(events().schema()), members([]).schema_ref(), &["id".into()]).unwrap()
}

fn answers(join: &Join, against: Against<'_>, transaction: Option<i64>) -> Vec<Option<i64>> {
    let mut batch = Batch::inserts(events());
    batch.details.set(Detail::Transaction, Arc::new(Int64Array::from(vec![transaction; batch.len()])));
    let matches = join.probe(&batch, against).unwrap();
    join.merge(batch, matches, None).unwrap().0.rows().unwrap().column(2).as_primitive::<Int64Type>().iter().collect()
}

fn expected(model: Model, table: &Table) -> Vec<Option<i64>> {
    places().map(|[key, x]| model(&mut table.values().copied(), key, x)).collect()
}

/// For each event, whether a repair would look at it.
fn marked(join: &Join, mut stale: Stale) -> Vec<bool> {
    stale.put_in_order();
    let digests = join.digests(&events()).unwrap();
    let positions = join.settings.search.as_ref().unwrap().anchor.as_ref().map(|own| own.positions(&events()).unwrap());
    let is_marked = |event: usize| match &positions {
        Some(positions) => stale.has_stretch_at(digests.value(event), positions.value(event)),
        None => stale.digests.contains(&digests.value(event)),
    };
    (0..digests.len()).map(is_marked).collect()
}

fn assert_marks_cover(marks: &[bool], model: Model, before: &Table, after: &Table) {
    let changes = expected(model, before).into_iter().zip(expected(model, after));
    assert!(changes.zip(marks).all(|((before, after), is_marked)| before == after || *is_marked));
}

fn change() -> impl Strategy<Value = (i64, Option<Member>)> {
    let member = (0..KEYS, 0..LINE, prop_oneof![0..3i64, 0..LINE], 0..9i64)
        .prop_map(|(k, lo, length, v)| [k, lo, lo + length, v]);
    (0..20i64, prop::option::weighted(0.75, member))
}

fn load(image: &mut SortedImage, join: &Join, table: &Table) -> Vec<bool> {
    let run = Run::of_load(join, &members(table.iter().map(|(id, own)| (*id, Some(*own))))).unwrap().0;
    image.replace(join, None, run, true).unwrap();
    marked(join, image.take_changed(join).unwrap())
}

fn make(table: &mut Table, (id, member): (i64, Option<Member>)) {
    table.remove(&id);
    table.extend(member.map(|member| (id, member)));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    /// Each stretch of the log has batches, and each change in those is a transaction.
    #[test]
    fn a_followed_table_answers_as_a_scan_would_and_marks_every_event_whose_answer_changes(
        (sql, model) in prop::sample::select(&SEARCHES[..]),
        stretches in prop::collection::vec(prop::collection::vec(prop::collection::vec(change(), 1..9), 1..3), 1..8),
    ) {
        let join = join(sql);
        let mut image = SortedImage::default();
        let mut states = vec![Table::new()];
        for batches in stretches {
            for changes in batches {
                let mut batch = Batch::inserts(members(changes.clone()));
                batch.ops = changes.iter().map(|(_, own)| if own.is_some() { Op::Update } else { Op::Delete }).collect();
                let transactions = (states.len() as i64..).take(changes.len());
                batch.details.set(Detail::Transaction, Arc::new(Int64Array::from_iter_values(transactions)));
                image.apply(&join, &batch).unwrap();
                for change in changes {
                    make(states.push_mut(states[states.len() - 1].clone()), change);
                }
            }
            let last = states[states.len() - 1].clone();
            prop_assert_eq!(answers(&join, Against::Sorted(&image, true), None), expected(model, &states[0]));
            let in_history = Join { settings: JoinSettings { on_change: OnChange::Ignore, ..join.settings.clone() }, ..join.with_input(&Shape::Rows(events().schema())).unwrap() };
            for (transaction, table) in (0..).zip(&states) {
                prop_assert_eq!(answers(&in_history, Against::Sorted(&image, false), Some(transaction)), expected(model, table));
            }
            image.settle().unwrap();
            let marks = marked(&join, image.take_changed(&join).unwrap());
            for table in std::mem::replace(&mut states, vec![last.clone()]) {
                assert_marks_cover(&marks, model, &table, &last);
            }
            prop_assert_eq!(image.rows(), last.len());
            prop_assert!(image.runs.len() <= 5 && image.runs.iter().map(Run::len).sum::<usize>() <= 2 * last.len());
        }
    }

    #[test]
    fn a_new_load_marks_every_event_whose_answer_changes_and_the_same_load_none(
        (sql, model) in prop::sample::select(&SEARCHES[..]),
        loads in prop::collection::vec(prop::collection::vec(change(), 0..12), 1..5),
    ) {
        let join = join(sql);
        let mut image = SortedImage::default();
        let mut table = Table::new();
        for changes in loads {
            let before = table.clone();
            changes.into_iter().for_each(|change| make(&mut table, change));
            assert_marks_cover(&load(&mut image, &join, &table), model, &before, &table);
            prop_assert_eq!(answers(&join, Against::Sorted(&image, false), None), expected(model, &table));
            prop_assert!(!load(&mut image, &join, &table).contains(&true));
        }
    }
}

#[test]
fn a_changed_rate_concerns_only_the_events_up_to_the_next() {
    let join = join(SEARCHES[0].0);
    let mut image = SortedImage::default();
    let mut table = Table::from_iter((0..4).map(|id| (id, [0, id * 5, 0, 1])));
    load(&mut image, &join, &table);
    table.insert(1, [0, 5, 0, 2]);
    let marked = places().zip(load(&mut image, &join, &table)).filter(|(_, is_marked)| *is_marked);
    assert_eq!(Vec::from_iter(marked.map(|(place, _)| place)), Vec::from_iter((5..=10).map(|x| [0, x])));
}
