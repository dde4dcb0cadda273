//! What goes down the queues.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use tenon_core::{BadRecord, Error, Event, Message};
use tenon_ops::lookup::Stale;
use tenon_plan::Chain;

use crate::status::{Counts, Trouble};

/// Which target something is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub table: usize,
    /// One of that table's mirrors, or else its own target.
    pub mirror: Option<usize>,
}

pub enum Parcel {
    Delivery(Box<Delivery>),
    /// With its table's number.
    Note(usize, Note),
}

pub struct Delivery {
    pub route: Route,
    pub event: Event,
    pub counts: Counts,
    /// What goes into the sink's transaction beside the changes.
    pub messages: Vec<Message>,
    /// The rows that an operator has failed on.
    pub rejected: Vec<BadRecord>,
}

/// From a thread that joins to the deliverer, which joins a table's rows again.
pub enum Note {
    /// With the operator's number.
    Stale(usize, Stale),
    /// The keys of rows that were dropped.
    Dropped(RecordBatch),
    /// The operators after a change of columns.
    Reshaped(Box<Chain>),
    /// The source's columns after a change that a query's operators do not see.
    Columns(SchemaRef),
    /// The table cannot go on, and nothing more comes for it.
    Failed(Trouble, Error),
}

impl Route {
    /// A table's own target, and then its mirrors. The source numbers its tables in this order.
    pub fn all_of(table: usize, mirrors: usize) -> impl Iterator<Item = Self> {
        [None].into_iter().chain((0..mirrors).map(Some)).map(move |mirror| Self { table, mirror })
    }
}

impl Delivery {
    pub fn new(route: Route, event: Event) -> Self {
        Self { route, event, counts: Counts::default(), messages: Vec::new(), rejected: Vec::new() }
    }
}

impl From<Delivery> for Parcel {
    fn from(delivery: Delivery) -> Self {
        Self::Delivery(Box::new(delivery))
    }
}

impl Parcel {
    pub fn table(&self) -> usize {
        match self {
            Self::Delivery(delivery) => delivery.route.table,
            Self::Note(table, _) => *table,
        }
    }

    pub fn memory_size(&self) -> usize {
        let Self::Delivery(delivery) = self else { return 0 };
        let messages = delivery.messages.iter().map(|message| size_of::<Message>() + message.value.len());
        delivery.event.memory_size() + messages.sum::<usize>()
    }
}
