//! Random histories of writes, faults, maintenance and another engine's work, against a map.

use std::collections::{BTreeMap, HashSet};

use proptest::prelude::*;

use super::*;
use crate::contents::Contents;
use crate::maintenance::compaction;
use crate::open::Open;
use crate::remote::Remote;
use tenon_core::Effort;

#[derive(Clone, Debug)]
enum Step {
    Write(Vec<(Op, i64, i64)>),
    Truncate,
    Commit,
    /// A brief effort lets the work run beside later steps.
    Maintain(Effort),
    /// A passing fault, after which the same run opens the target again.
    Fault,
    Crash,
    OtherCompacts,
    /// To the commit before the last.
    OtherRollsBack,
}

fn any_step() -> impl Strategy<Value = Step> {
    let change = (prop::sample::select(vec![Op::Insert, Op::Update, Op::Update, Op::Delete]), 0..24i64, 0..1000i64);
    prop_oneof![
        16 => prop::collection::vec(change, 1..16).prop_map(Step::Write),
        1 => Just(Step::Truncate),
        12 => Just(Step::Commit),
        6 => any::<bool>().prop_map(|waits| Step::Maintain(if waits { Effort::AllThatIsDue } else { Effort::Brief })),
        2 => Just(Step::Fault),
        1 => Just(Step::Crash),
        5 => Just(Step::OtherCompacts),
        1 => Just(Step::OtherRollsBack),
    ]
}

/// Behind the sink's back.
fn compact(catalog: &Arc<dyn Catalog>) {
    let remote = Remote::new(catalog.clone(), target());
    let table = remote.load().unwrap().unwrap();
    let mut open = Open::new(table.clone(), remote.position(&table).unwrap(), true, None).unwrap();
    open.catch_up().unwrap();
    let rewrites =
        compaction::rewrite(&table, compaction::plan(&open.ledger, 1 << 20, &HashSet::new()), &Stop::default())
            .unwrap();
    compaction::commit(&remote, &mut open, rewrites).unwrap();
}

fn roll_back(catalog: &Arc<dyn Catalog>) {
    let table = metadata(catalog);
    if let Some(parent) = crate::catalog::ancestors_of(&table, table.current_snapshot_id()).nth(1) {
        let reference = SnapshotReference::new(parent.snapshot_id(), SnapshotRetention::branch(None, None, None));
        catalog.commit(NAME, &[], &[TableUpdate::SetSnapshotRef { ref_name: MAIN_BRANCH.into(), reference }]).unwrap();
    }
}

/// Those that a snapshot names, and those that are there.
fn data_files(catalog: &Arc<dyn Catalog>) -> [HashSet<String>; 2] {
    let table = catalog.load(NAME).unwrap().unwrap();
    let contents = table
        .metadata
        .snapshots()
        .map(|snapshot| Contents::default().moved_to(&table.storage, Some(snapshot.manifest_list())).unwrap());
    let named =
        contents.flat_map(|contents| Vec::from_iter(contents.entries().map(|entry| entry.file.path().to_owned())));
    let there = table.storage.list(&table.own_folder("data")).unwrap();
    [named.collect(), there.into_iter().map(|(location, _)| location).collect()]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 10, max_shrink_iters: 200, ..Default::default()
    })]

    #[test]
    fn the_table_equals_a_map_of_the_committed_changes(
        steps in prop::collection::vec(any_step(), 30..50),
        format_version in 2..=3u8,
        is_partitioned: bool,
    ) {
        let settings = settings(format_version, Some(3), Duration::ZERO);
        let partition_by = is_partitioned.then(|| vec![PartitionField { column: "depot.zone".into(), transform: "bucket[2]".into() }]);
        let (_folder, catalog) = warehouse();
        let new_run = || IcebergTarget::new(catalog.clone(), target(), settings, partition_by.clone(), &Stop::default()).unwrap();
        let mut run = new_run();
        let (mut writer, start) = open(&mut run).unwrap();
        let mut history = vec![(start, BTreeMap::new())];
        let mut pending = BTreeMap::new();
        for (number, step) in steps.iter().enumerate() {
            let mut recovered = None;
            match step {
                Step::Write(changes) => {
                    writer.write(Change::Rows(&batch(changes))).unwrap();
                    for &(op, id, value) in changes {
                        if op == Op::Delete { pending.remove(&id) } else { pending.insert(id, value) };
                    }
                }
                Step::Truncate => {
                    writer.write(Change::Truncate).unwrap();
                    pending.clear();
                }
                Step::Commit => {
                    writer.commit(Boundary::Checkpoint(&at(number))).unwrap();
                    history.push((at(number), pending.clone()));
                }
                Step::Maintain(effort) => writer.as_maintain().unwrap().maintain(*effort).unwrap(),
                Step::OtherCompacts => compact(&catalog),
                Step::Fault | Step::Crash | Step::OtherRollsBack => {
                    drop(writer);
                    match step {
                        Step::Crash => run = new_run(),
                        Step::OtherRollsBack => roll_back(&catalog),
                        _ => {}
                    }
                    let held;
                    (writer, held) = open(&mut run).unwrap();
                    if matches!(step, Step::OtherRollsBack) {
                        history.truncate(1 + history.iter().position(|(progress, _)| *progress == held).unwrap());
                    }
                    recovered = Some(held);
                }
            }
            let (progress, committed) = history.last().unwrap();
            if let Some(recovered) = recovered {
                prop_assert_eq!(&recovered, progress);
                pending = committed.clone();
            }
            if !matches!(step, Step::Write(_) | Step::Truncate) {
                prop_assert_eq!(rows(&catalog), Vec::from_iter(committed.clone()), "after step {}", number);
            }
        }
        writer.commit(Boundary::Checkpoint(&at(steps.len()))).unwrap();
        writer.as_maintain().unwrap().maintain(Effort::AllThatIsDue).unwrap();
        let [named, there] = data_files(&catalog);
        prop_assert_eq!(named, there);
    }
}
