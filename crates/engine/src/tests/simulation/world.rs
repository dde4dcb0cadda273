//! All that outlasts a crash, and the connectors through which the engine sees it.

use std::sync::{Arc, Mutex, MutexGuard};

use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::SchemaRef;
use fastrand::Rng;
use tenon_core::settings::{SourceTable, WriteMode};
use tenon_core::{
    Batch, Boundary, Change, Commit, Error, Event, Feed, Fenced, Holding, Mend, OnBatch, Op, Opened, Progress,
    Reference, Replay, Reread, Rereading, Result, Resync, Revisit, Search, Shape, Share, Source, Start, Stop, Stream,
    Target, TargetPlan, Wanted, Writer,
};

use super::database::{CUSTOMERS, Database, ORDERS, columns};
use super::rows::{Rows, from_batch, key, schema, to_batch};
use crate::tests::fake::Parts;

#[derive(Clone)]
pub struct World(Arc<Mutex<State>>);

pub struct State {
    pub random: Rng,
    /// While it is, nothing fails.
    pub is_calm: bool,
    pub database: Database,
    /// What a query gives: each region's tax.
    pub regions: Rows,
    /// By the source's numbers.
    pub targets: [Stored; 2],
    pub lost_answers: u32,
    pub rows_read_back: usize,
}

#[derive(Clone, Default)]
pub struct Stored {
    pub rows: Rows,
    pub progress: Progress,
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            random: Rng::with_seed(seed),
            is_calm: false,
            database: Database::new(),
            regions: [0, 1].map(|id| (id, vec![Some(id), Some(100 + id)])).into(),
            targets: Default::default(),
            lost_answers: 0,
            rows_read_back: 0,
        })))
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

impl State {
    pub fn regions(&self) -> RecordBatch {
        to_batch(&schema(&["id", "tax"]), self.regions.values())
    }

    fn fails(&mut self, one_in: u8) -> bool {
        !self.is_calm && self.random.u8(..one_in) == 0
    }
}

impl Parts for World {
    fn source(&self) -> Box<dyn Source> {
        Box::new(self.clone())
    }

    fn reference(&self) -> Box<dyn Reference> {
        Box::new(self.clone())
    }

    fn target(&self, plan: TargetPlan) -> Box<dyn Target> {
        let number = if plan.name == "orders" { ORDERS } else { CUSTOMERS };
        let schema = plan.shape.columns().unwrap().clone();
        Box::new(Table { world: self.clone(), number, schema, pending: Rows::new() })
    }
}

/// The scheduler sends its events, one stretch of the log at a time.
impl Source for World {
    fn add_table(&mut self, table: &SourceTable) -> Result<Stream> {
        Ok(Stream {
            gains_columns: false,
            retention: None,
            shape: Shape::Rows(columns(if table.is_followed() { CUSTOMERS } else { ORDERS })),
            primary_key: vec!["id".to_owned()],
            has_changes: true,
            endless: true,
            replayable: true,
            warnings: Vec::new(),
        })
    }

    fn run(&mut self, _: &[Start], _: &mut dyn Feed, _: &Stop) -> Result<()> {
        panic!("the simulation has no threads")
    }

    fn scan(&mut self, _: usize, _: WriteMode, _: &mut dyn Feed, _: &Stop) -> Result<()> {
        panic!("the simulation inspects nothing")
    }

    fn rereader(&self, _: usize) -> Option<Box<dyn Reread>> {
        Some(Box::new(self.clone()))
    }
}

impl Reread for World {
    /// Gives just the rows that are asked for, as they are at the end of the log.
    fn read(&self, wanted: &Rereading<'_>, on_batch: OnBatch<'_>, _: &Stop) -> Result<bool> {
        let mut state = self.lock();
        if state.fails(4) {
            return Ok(false);
        }
        let customers = wanted.among.map(|keys| Vec::from_iter(from_batch(keys).map(|key| key[0])));
        let orders = state.database.0[state.database.end()].after[ORDERS].values();
        let rows =
            to_batch(wanted.schema, orders.filter(|row| customers.as_ref().is_none_or(|all| all.contains(&row[1]))));
        state.rows_read_back += rows.num_rows();
        drop(state);
        on_batch(rows).map(|()| true)
    }
}

impl Reference for World {
    fn describe(&mut self, _: &Wanted, _: usize) -> Result<SchemaRef> {
        Ok(self.lock().regions().schema())
    }

    fn load(&mut self, _: usize, on_batch: OnBatch<'_>) -> Result<()> {
        let regions = self.lock().regions();
        on_batch(regions)
    }
}

#[derive(Clone)]
struct Table {
    world: World,
    number: usize,
    schema: SchemaRef,
    /// What it would hold after a commit.
    pending: Rows,
}

impl Target for Table {
    fn check(&mut self) -> Result<Option<Holding>> {
        Ok(None)
    }

    fn fence(&mut self, _: Option<&Share>) -> Result<Fenced<'_>> {
        let Stored { rows, progress } = self.world.lock().targets[self.number].clone();
        let writer = Box::new(Self { pending: rows, ..self.clone() });
        Ok(Fenced::new(|| Ok(Opened { writer, progress: Some(progress) })))
    }

    fn request_resync(&mut self) -> Result<Resync> {
        panic!("the simulation asks for none")
    }
}

impl Writer for Table {
    fn write(&mut self, change: Change<'_>) -> Result<()> {
        match change {
            Change::Rows(batch) => {
                for (row, op) in from_batch(batch.rows()?).zip(&batch.ops) {
                    if *op == Op::Delete {
                        self.pending.remove(&key(&row))
                    } else {
                        self.pending.insert(key(&row), row)
                    };
                }
            }
            Change::Truncate | Change::Replace => self.pending.clear(),
            Change::Reshape(change) => assert_eq!(change.schema, self.schema),
        }
        Ok(())
    }

    fn commit(&mut self, boundary: Boundary<'_>) -> Result<Commit> {
        let Boundary::Checkpoint(progress) = boundary else { panic!("a log has no end") };
        let mut state = self.world.lock();
        if state.fails(20) {
            return Err(Error::transient("refused"));
        }
        state.targets[self.number] = Stored { rows: self.pending.clone(), progress: progress.clone() };
        if state.fails(20) {
            state.lost_answers += 1;
            return Err(Error::transient("stored, but the answer was lost"));
        }
        Ok(Commit::Stored)
    }

    fn as_replay(&mut self) -> Option<&mut dyn Replay> {
        Some(self)
    }

    fn as_revisit(&mut self) -> Option<&mut dyn Revisit> {
        Some(self)
    }
}

impl Replay for Table {
    fn replay(&mut self, _: &SchemaRef, on_event: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
        on_event(Event::Changes(Batch::inserts(to_batch(&self.schema, self.pending.values()))))
    }
}

impl Revisit for Table {
    fn other_columns(&mut self, _: &SchemaRef) -> Result<Vec<arrow_schema::FieldRef>> {
        Ok(Vec::new())
    }

    fn revisit(&mut self, searches: Option<&[Search<'_>]>, mend: Mend<'_>) -> Result<()> {
        let all = to_batch(&self.schema, self.pending.values());
        let mut is_picked = vec![searches.is_none(); all.num_rows()];
        for search in searches.unwrap_or_default() {
            for (row, digest) in (search.digest)(&all.project(&search.columns)?)?.iter().enumerate() {
                is_picked[row] |= digest.is_some_and(|digest| search.digests.contains(&digest));
            }
        }
        let picked = arrow_select::filter::filter_record_batch(&all, &is_picked.into())?;
        if picked.num_rows() == 0 { Ok(()) } else { self.write(Change::Rows(&mend(picked)?)) }
    }

    fn lacks(&mut self, rows: &RecordBatch) -> Result<BooleanArray> {
        Ok(from_batch(rows).map(|row| Some(!self.pending.contains_key(&key(&row)))).collect())
    }
}
