//! The real threads, with a source that follows a script.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch};
use arrow_schema::SchemaRef;
use tenon_core::settings::{SourceTable, WriteMode};
use tenon_core::{
    Batch, Boundary, Change, Commit, Error, Event, Feed, Fenced, Holding, OnBatch, Opened, Progress, Reference, Result,
    Resync, Shape, Share, Source, Start, Stop, Stream, Target, TargetPlan, Wanted, Writer,
};

use super::fake::{self, Parts};
use crate::{Monitor, Pipeline, Status};

const SPEC: &str = r#"
pipeline: p
source: {kind: fake}
sink: {commitInterval: 100ms}
tables:
  - source: events
    target: joined
    enrich:
      - {table: r, source: {uri: r.csv}, on: {id: id}, select: [version], joinType: left, refresh: 1ms}
"#;

type Script = dyn Fn(&World, usize, &mut dyn Feed) -> Result<()> + Send + Sync;

/// The source, the reference and the sink in one.
#[derive(Clone)]
struct World(Arc<State>);

struct State {
    /// Gets the number of events that the sink holds.
    script: Box<Script>,
    ids: ArrayRef,
    loads: AtomicUsize,
    versions: Mutex<Vec<Weak<dyn Array>>>,
    failing_commits: AtomicUsize,
    /// The first id and the distinct versions of each batch.
    written: Mutex<Vec<(i64, Vec<i64>)>>,
    committed: Mutex<Vec<(i64, Vec<i64>)>>,
}

fn events(ids: impl IntoIterator<Item = i64>) -> RecordBatch {
    RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from_iter_values(ids)) as ArrayRef)]).unwrap()
}

fn transaction(feed: &mut dyn Feed, ids: impl IntoIterator<Item = i64>) -> Result<()> {
    feed.send(0, Event::Changes(Batch::inserts(events(ids))))?;
    feed.send(0, Event::Checkpoint(Progress::default()))
}

impl World {
    fn new(
        reference_rows: i64,
        script: impl Fn(&World, usize, &mut dyn Feed) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(State {
            script: Box::new(script),
            ids: events(0..reference_rows).column(0).clone(),
            loads: AtomicUsize::new(0),
            versions: Mutex::default(),
            failing_commits: AtomicUsize::new(0),
            written: Mutex::default(),
            committed: Mutex::default(),
        }))
    }

    fn run(&self, spec: &str) -> (Status, Result<()>) {
        let monitor = Monitor::default();
        let outcome = Pipeline::new(&fake::plan(spec, self.clone()), true, &monitor).unwrap().run();
        (monitor.status(), outcome)
    }

    fn image(&self, version: usize) -> RecordBatch {
        let versions: ArrayRef = Arc::new(Int64Array::from(vec![version as i64; self.0.ids.len()]));
        self.0.versions.lock().unwrap().push(Arc::downgrade(&versions));
        RecordBatch::try_from_iter([("id", self.0.ids.clone()), ("version", versions)]).unwrap()
    }

    fn committed_ids(&self) -> Vec<i64> {
        self.0.committed.lock().unwrap().iter().map(|(id, _)| *id).collect()
    }
}

impl Parts for World {
    fn source(&self) -> Box<dyn Source> {
        Box::new(self.clone())
    }

    fn reference(&self) -> Box<dyn Reference> {
        Box::new(self.clone())
    }

    fn target(&self, _: TargetPlan) -> Box<dyn Target> {
        Box::new(self.clone())
    }
}

impl Source for World {
    fn add_table(&mut self, _: &SourceTable) -> Result<Stream> {
        let shape = Shape::Rows(events([]).schema());
        Ok(Stream {
            gains_columns: false,
            retention: None,
            shape,
            primary_key: Vec::new(),
            has_changes: false,
            endless: true,
            replayable: true,
            warnings: Vec::new(),
        })
    }

    fn scan(&mut self, _: usize, _: WriteMode, feed: &mut dyn Feed, stop: &Stop) -> Result<()> {
        Source::run(self, &[], feed, stop)
    }

    fn run(&mut self, _: &[Start], feed: &mut dyn Feed, _: &Stop) -> Result<()> {
        (self.0.script)(self, self.committed_ids().len(), feed)
    }
}

impl Reference for World {
    fn describe(&mut self, _: &Wanted, _: usize) -> Result<SchemaRef> {
        Ok(self.image(0).schema())
    }

    fn load(&mut self, _: usize, on_batch: OnBatch<'_>) -> Result<()> {
        on_batch(self.image(self.0.loads.fetch_add(1, Ordering::Relaxed)))
    }
}

impl Target for World {
    fn check(&mut self) -> Result<Option<Holding>> {
        Ok(None)
    }

    fn fence(&mut self, _: Option<&Share>) -> Result<Fenced<'_>> {
        self.0.written.lock().unwrap().clear();
        Ok(Fenced::new(|| Ok(Opened { writer: Box::new(self.clone()), progress: Some(Progress::default()) })))
    }

    fn request_resync(&mut self) -> Result<Resync> {
        Ok(Resync::Needless)
    }
}

impl Writer for World {
    fn write(&mut self, change: Change<'_>) -> Result<()> {
        let Change::Rows(batch) = change else { panic!("a script sends only rows") };
        let rows = batch.rows()?;
        let column = |at: usize| rows.column(at).as_primitive::<Int64Type>();
        let mut versions: Vec<i64> = column(1).iter().map(Option::unwrap).collect();
        versions.dedup();
        self.0.written.lock().unwrap().push((column(0).value(0), versions));
        Ok(())
    }

    fn commit(&mut self, _: Boundary<'_>) -> Result<Commit> {
        if self.0.failing_commits.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok()
        {
            return Err(Error::transient("503"));
        }
        self.0.committed.lock().unwrap().append(&mut self.0.written.lock().unwrap());
        Ok(Commit::Stored)
    }
}

#[test]
fn under_constant_refreshes_a_batch_sees_one_image_and_old_images_are_freed() {
    let world = World::new(1_000_000, |world, _, feed| {
        while world.0.loads.load(Ordering::Relaxed) <= 200 {
            transaction(feed, (0..1_000_000).step_by(499))?;
            let versions = world.0.versions.lock().unwrap();
            // The one being built, the current one, and one that a batch may still hold.
            assert!(versions.iter().rev().filter(|version| version.strong_count() > 0).count() <= 3);
        }
        Ok(())
    });
    world.run(SPEC).1.unwrap();
    let batches = world.0.committed.lock().unwrap();
    assert!(batches.iter().all(|(_, versions)| versions.len() == 1));
    assert!(batches.chunk_by(|a, b| a.1 == b.1).count() > 50, "the stream did not overlap the refreshes");
}

#[test]
fn passing_faults_replay_from_what_the_sink_holds() {
    let world = World::new(10, |_, held, feed| {
        (held as i64..3).try_for_each(|id| transaction(feed, [id]))?;
        if held < 3 { Err(Error::transient("connection lost")) } else { transaction(feed, [3]) }
    });
    world.0.failing_commits.store(1, Ordering::Relaxed);
    let (summary, outcome) = world.run(SPEC);
    outcome.unwrap();
    assert_eq!(world.committed_ids(), [0, 1, 2, 3]);
    assert!(summary.to_string().starts_with("joined: 4 read, 4 written\n  r: 4 hits"));
}

#[test]
fn a_failure_commits_whole_transactions_and_never_half_of_one() {
    for (half, expected) in [(false, &[0][..]), (true, &[])] {
        let world = World::new(10, move |_, _, feed| {
            transaction(feed, [0])?;
            feed.send(0, Event::Changes(Batch::inserts(events(half.then_some(1)))))?;
            Err(Error::failed("unknown event"))
        });
        assert_eq!(world.run(&SPEC.replace("100ms", "1h")).1.unwrap_err().message(), "unknown event");
        assert_eq!(world.committed_ids(), expected);
    }
}

#[test]
fn a_failed_first_load_stops_the_run_with_nothing_committed() {
    for (limit, expected) in
        [("maxRows: 9", "reference r: it has more than 9 rows"), ("minRows: 11", "reference r: it has 10 rows")]
    {
        let world = World::new(10, |_, _, feed| transaction(feed, [0]));
        assert!(world.run(&SPEC.replace("refresh: 1ms", limit)).1.unwrap_err().message().starts_with(expected));
        assert!(world.committed_ids().is_empty());
    }
}
