//! Orders and their customers, every state that they have had, and the events that a source would send of them.

use std::sync::Arc;

use arrow_array::Int64Array;
use arrow_schema::SchemaRef;
use fastrand::Rng;
use tenon_core::{Batch, Data, Detail, Event, Op, Progress, Reshape, Start};

use super::rows::{Row, Rows, key, schema, to_batch};

/// The source's numbers for them.
pub const ORDERS: usize = 0;
pub const CUSTOMERS: usize = 1;
pub const REGIONS: i64 = 3;

const KEYS: [i64; 2] = [12, 5];

pub fn columns(table: usize) -> SchemaRef {
    schema(if table == ORDERS { &["id", "customer", "amount"] } else { &["id", "region"] })
}

/// The number of the last transaction that a target holds.
pub fn position(progress: &Progress) -> Option<usize> {
    progress.bookmark.read::<serde_json::Value>().unwrap()["log"].as_u64().map(|number| number as usize)
}

#[derive(Clone, Default)]
pub struct Transaction {
    empties_customers: bool,
    changes: [Vec<(Op, Row)>; 2],
    /// The tables once it has committed.
    pub after: [Rows; 2],
}

pub struct Database(pub Vec<Transaction>);

impl Database {
    pub fn new() -> Self {
        Self(vec![Transaction::default()])
    }

    pub fn end(&self) -> usize {
        self.0.len() - 1
    }

    pub fn write(&mut self, random: &mut Rng) {
        let mut next = Transaction { after: self.0[self.end()].after.clone(), ..Default::default() };
        if random.u8(..25) == 0 {
            next.empties_customers = true;
            next.after[CUSTOMERS].clear();
        }
        for _ in 0..random.u8(1..5) {
            let table = random.usize(..2);
            let id = random.i64(..).rem_euclid(KEYS[table]);
            let mut sometimes_null = |values: i64| Some(random.i64(0..=values)).filter(|value| *value < values);
            let row = match table {
                ORDERS => vec![Some(id), sometimes_null(KEYS[CUSTOMERS]), Some(self.0.len() as i64)],
                _ => vec![Some(id), sometimes_null(REGIONS)],
            };
            let change = match random.u8(..4) {
                0 => next.after[table].remove(&id).map(|old| (Op::Delete, old)),
                _ => Some((next.after[table].insert(id, row.clone()).map_or(Op::Insert, |_| Op::Update), row)),
            };
            next.changes[table].extend(change);
        }
        self.0.push(next);
    }

    /// The last transaction up to `until` that wrote the order, or else the one at which it was copied.
    pub fn time_of(&self, order: i64, copied_at: usize, until: usize) -> usize {
        let wrote = |number: &usize| self.0[*number].changes[ORDERS].iter().any(|(_, row)| key(row) == order);
        (copied_at..=until).rev().find(wrote).unwrap_or(copied_at)
    }
}

pub type Events = Vec<(usize, Event)>;

/// Keeps to the order in which the database sources send a table and one that it follows.
pub struct LogReader {
    held: [usize; 2],
}

impl LogReader {
    /// With the events that begin an attempt. If the orders' target holds nothing, those are a copy of both tables.
    pub fn open(database: &Database, starts: &[Start]) -> (Self, Events) {
        let mut events = Vec::from_iter([CUSTOMERS, ORDERS].map(|at| (at, Event::Reshape(Reshape::to(columns(at))))));
        let stored = [ORDERS, CUSTOMERS].map(|table| starts[table].held().and_then(position));
        if let Some(orders) = stored[ORDERS] {
            return (
                Self { held: [orders, stored[CUSTOMERS].expect("the orders were committed before their mirror")] },
                events,
            );
        }
        let reader = Self { held: [database.end(); 2] };
        events.push((CUSTOMERS, Event::Replace));
        for table in [CUSTOMERS, ORDERS] {
            let rows = to_batch(&columns(table), database.0[database.end()].after[table].values());
            events.extend([(table, Event::Changes(Batch::inserts(rows))), reader.checkpoint(table)]);
        }
        (reader, events)
    }

    /// Up to `most` transactions. A truncation begins a stretch of its own.
    pub fn read(&mut self, database: &Database, most: usize) -> Events {
        let from = self.held[ORDERS].min(self.held[CUSTOMERS]) + 1;
        let numbers = (from..=database.end()).take(most);
        let numbers = Vec::from_iter(numbers.take_while(|&at| at == from || !database.0[at].empties_customers));
        let mut events = Vec::new();
        for table in [CUSTOMERS, ORDERS] {
            let news = Vec::from_iter(numbers.iter().copied().filter(|&number| number > self.held[table]));
            if table == CUSTOMERS && news.iter().any(|&number| database.0[number].empties_customers) {
                events.push((table, Event::Truncate));
            }
            let changes = news.iter().flat_map(|&at| database.0[at].changes[table].iter().map(move |one| (at, one)));
            let rows = to_batch(&columns(table), changes.clone().map(|(_, (_, row))| row));
            let mut batch = Batch::new(Data::Rows(rows), changes.clone().map(|(_, (op, _))| *op).collect());
            let transactions = Int64Array::from_iter_values(changes.map(|(number, _)| number as i64));
            batch.details.set(Detail::Transaction, Arc::new(transactions));
            events.push((table, Event::Changes(batch)));
            self.held[table] = news.last().copied().unwrap_or(self.held[table]);
        }
        events.push(self.checkpoint(CUSTOMERS));
        // While a mirror catches up, its target has nothing to commit.
        events.extend((self.held[CUSTOMERS] >= self.held[ORDERS]).then(|| self.checkpoint(ORDERS)));
        events
    }

    pub fn is_caught_up(&self, database: &Database) -> bool {
        self.held == [database.end(); 2]
    }

    fn checkpoint(&self, table: usize) -> (usize, Event) {
        (table, Event::Checkpoint(Progress::at(&serde_json::json!({"log": self.held[table]})).unwrap()))
    }
}
