//! Workers that claim partitions as they please, with no group to keep them apart, against a replay of the topic.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use proptest::prelude::*;
use tenon_core::{Count, Counter, Effort, ErrorKind, Maintain, Partitions, Share, TopicProgress};

use super::*;

const PARTITIONS: usize = 3;
const TOPIC: &str = "orders";

/// Each partition has keys of its own, and every fourth message deletes one.
fn message(partition: usize, offset: i64) -> (Op, i64, i64) {
    let op = if offset % 4 == 3 { Op::Delete } else { Op::Update };
    (op, (offset * offset + offset / 3) % 7 * PARTITIONS as i64 + partition as i64, offset)
}

fn replay(progress: &Progress) -> Vec<(i64, i64)> {
    let mut rows = BTreeMap::new();
    for (partition, &end) in progress.topics.values().flat_map(|topic| topic.offsets.iter().enumerate()) {
        for (op, id, value) in (0..end).map(|offset| message(partition, offset)) {
            if op == Op::Delete {
                rows.remove(&id)
            } else {
                rows.insert(id, value)
            };
        }
    }
    rows.into_iter().collect()
}

struct Worker {
    run: IcebergTarget,
    stray_keys: Arc<AtomicU64>,
    /// `None` from a fault until it takes up partitions again.
    next: Option<Vec<i64>>,
}

impl Worker {
    fn new(catalog: &Arc<dyn Catalog>, format_version: u8) -> Self {
        let stray_keys = Arc::new(AtomicU64::new(0));
        let counted = stray_keys.clone();
        let counter = Counter::new(move |what, count| {
            counted.fetch_add(if what == Count::StrayKeys { count } else { 0 }, Ordering::Relaxed);
        });
        let settings = settings(format_version, Some(5), Duration::from_secs(60));
        let plan = TargetPlan { counter, ..target() };
        Self {
            run: IcebergTarget::new(catalog.clone(), plan, settings, None, &Stop::default()).unwrap(),
            stray_keys,
            next: None,
        }
    }

    fn take(&mut self, partitions: &[usize]) {
        let leased: Partitions = partitions.iter().map(|&partition| (TOPIC, partition)).collect();
        let fenced = self.run.fence(Some(&Share::new("g", &leased, &[TOPIC.into()]))).unwrap();
        let held = fenced.open().unwrap().progress.unwrap();
        let next = |at: usize| held.topics.get(TOPIC).map_or(0, |topic| topic.offsets[at].max(0));
        self.next = Some(
            (0..PARTITIONS).map(|at| if partitions.contains(&at) { next(at) } else { TopicProgress::UNREAD }).collect(),
        );
    }

    fn read(&mut self, count: i64) {
        let ours = self.next.iter_mut().flatten().enumerate().filter(|(_, next)| **next != TopicProgress::UNREAD);
        for (partition, next) in ours {
            let changes = Vec::from_iter((*next..*next + count).map(|at| message(partition, at)));
            self.run.session().write(Change::Rows(&batch(&changes))).unwrap();
            *next += count;
        }
    }

    fn commit(&mut self) -> Result<()> {
        let Some(offsets) = self.next.take() else { return Ok(()) };
        let topics =
            [(TOPIC.into(), TopicProgress { id: "7f".into(), offsets: offsets.clone(), ..Default::default() })].into();
        self.run.session().commit(Boundary::Checkpoint(&Progress { topics, ..Default::default() }))?;
        self.run.session().maintain(Effort::AllThatIsDue).map(|()| self.next = Some(offsets))
    }
}

fn stored(catalog: &Arc<dyn Catalog>) -> Progress {
    crate::position::read(&metadata(catalog)).unwrap().unwrap().progress
}

#[test]
fn a_worker_that_lost_a_partition_cannot_commit_and_its_successor_replaces_its_rows() {
    let (_folder, catalog) = warehouse();
    let [mut old, mut new] = [2, 2].map(|format| Worker::new(&catalog, format));
    old.take(&[0, 1]);
    old.read(3);
    old.commit().unwrap();
    old.read(5);
    new.take(&[1]);
    assert!(old.commit().unwrap_err().message().contains("taken over"));
    new.read(20);
    new.commit().unwrap();
    assert_eq!(stored(&catalog).topics[TOPIC].offsets, [3, 23, TopicProgress::UNREAD]);
    assert_eq!(rows(&catalog), replay(&stored(&catalog)));
}

#[test]
fn a_worker_that_has_no_rows_still_moves_main_so_that_no_claim_can_undo_its_offsets() {
    let (_folder, catalog) = warehouse();
    let mut worker = Worker::new(&catalog, 2);
    worker.take(&[0]);
    let before = metadata(&catalog).current_snapshot_id();
    worker.commit().unwrap();
    assert_ne!(metadata(&catalog).current_snapshot_id(), before);
}

#[test]
fn only_the_worker_with_the_first_partition_compacts() {
    let (_folder, catalog) = warehouse();
    let compactions =
        || metadata(&catalog).snapshots().filter(|one| one.summary().operation.as_str() == "replace").count();
    let [mut leader, mut other] = [2, 2].map(|format| Worker::new(&catalog, format));
    leader.take(&[0]);
    other.take(&[1]);
    for id in 0..8 {
        other.run.session().write(Change::Rows(&batch(&[(Op::Insert, id, 0)]))).unwrap();
        other.commit().unwrap();
    }
    assert_eq!(compactions(), 0);
    leader.commit().unwrap();
    assert_eq!((compactions(), rows(&catalog).len()), (1, 8));
}

#[test]
fn a_key_that_two_workers_write_at_once_is_counted_and_has_one_row() {
    let (_folder, catalog) = warehouse();
    let mut workers = [2, 2].map(|format| Worker::new(&catalog, format));
    for (at, worker) in workers.iter_mut().enumerate() {
        worker.take(&[at]);
        worker.run.session().write(Change::Rows(&batch(&[(Op::Insert, 7, at as i64)]))).unwrap();
    }
    workers.iter_mut().for_each(|worker| worker.commit().unwrap());
    assert_eq!(rows(&catalog), [(7, 1)]);
    assert_eq!(workers[1].stray_keys.load(Ordering::Relaxed), 1);
}

#[derive(Clone, Debug)]
enum Step {
    Take(Vec<usize>),
    Read(i64),
    Commit,
    Crash,
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 8, max_shrink_iters: 200, ..Default::default()
    })]

    #[test]
    fn the_table_holds_just_what_its_offsets_say_whoever_claims_what(
        steps in prop::collection::vec((0..PARTITIONS, prop_oneof![
            3 => prop::sample::subsequence(Vec::from_iter(0..PARTITIONS), 1..=2).prop_map(Step::Take),
            12 => (1..6i64).prop_map(Step::Read),
            10 => Just(Step::Commit),
            1 => Just(Step::Crash),
        ]), 50..70),
        format_version in 2..=3u8,
    ) {
        let (_folder, catalog) = warehouse();
        let mut workers = [(); PARTITIONS].map(|()| Worker::new(&catalog, format_version));
        for (at, step) in steps {
            let worker = &mut workers[at];
            if worker.next.is_none() {
                worker.take(&[at]);
            }
            match step {
                Step::Take(partitions) => worker.take(&partitions),
                Step::Read(count) => worker.read(count),
                Step::Crash => *worker = Worker::new(&catalog, format_version),
                Step::Commit => {
                    prop_assert!(worker.commit().err().is_none_or(|error| error.kind() == ErrorKind::Transient));
                    prop_assert_eq!(rows(&catalog), replay(&stored(&catalog)));
                    prop_assert_eq!(worker.stray_keys.load(Ordering::Relaxed), 0);
                }
            }
        }
        prop_assert!(!stored(&catalog).topics.is_empty());
    }
}
