//! An operator, and the one loop that applies them.

use std::fmt::Display;
use std::sync::Arc;

use tenon_core::settings::WriteMode;
use tenon_core::{Batch, Context, Error, ErrorKind, JoinedStep, JoinedTable, Reshape, Result, Shape, Stop};

use crate::lookup::Slot;
use crate::{Lineage, Outcome};

/// Which state of the references a batch is joined to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// That of each event's own time. A miss may be waited for, reported or sent round again.
    AsOfEvent,
    /// The latest in which no transaction is open. Nothing waits, and nothing is sent.
    Settled,
}

#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub view: View,
    /// Under upsert a dropped row becomes a delete, so each row keeps its place in the batch.
    pub mode: WriteMode,
    /// It reads every key of a reference, so it is for a sample and not for a stream.
    pub explains_misses: bool,
    pub stop: &'a Stop,
}

impl<'a> Pass<'a> {
    pub fn new(view: View, mode: WriteMode, stop: &'a Stop) -> Self {
        Self { view, mode, explains_misses: false, stop }
    }
}

/// A step that is bound to its input. Several threads may apply it at once. It displays as errors name it.
pub trait Operator: Display + Send + Sync {
    fn output(&self) -> Shape;

    fn lineage(&self) -> Lineage;

    /// Keeps the order of the rows. It leaves in those that it drops, and names them in the outcome.
    fn apply(&self, batch: Batch, pass: Pass<'_>) -> Result<(Batch, Outcome)>;

    /// The same operator for an input that has changed to `change.schema`. Those of a query are bound anew instead.
    fn reshape(&self, _change: &Reshape) -> Result<Arc<dyn Operator>> {
        Err(Error::new(ErrorKind::Replan, "its columns have changed"))
    }

    /// Returns once it can take the stream's first batch.
    fn prepare(&self, _stop: &Stop) -> Result<()> {
        Ok(())
    }

    /// Where it finds its reference, which the engine keeps filled.
    fn slot(&self) -> Option<&Arc<Slot>> {
        None
    }

    /// The same step for a database that has its reference as this table, unless SQL would give another answer.
    fn as_sql(&self, _table: JoinedTable) -> Option<JoinedStep> {
        None
    }

    /// Set if `apply` may wait for long.
    fn as_look_ahead(&self) -> Option<&dyn LookAhead> {
        None
    }
}

pub trait LookAhead {
    /// Sees each batch on another thread before `apply` does, so that the waits of many batches overlap.
    fn look_ahead(&self, batch: &mut Batch, stop: &Stop) -> Result<()>;
}

/// Returns one outcome for each operator.
pub fn run<'a>(
    operators: impl IntoIterator<Item = &'a (impl Operator + ?Sized + 'a)>,
    mut batch: Batch,
    pass: Pass<'_>,
) -> Result<(Batch, Vec<Outcome>)> {
    let mut outcomes = Vec::new();
    for operator in operators {
        let (applied, mut outcome) = operator.apply(batch, pass).within(operator)?;
        let dropped = outcome.dropped.as_ref().map_or(0, |dropped| dropped.count_set_bits() as u64);
        outcome.tally.dropped = dropped.saturating_sub(outcome.tally.dropped_cold);
        batch = outcome.drop_rows(applied, pass.mode)?;
        outcomes.push(outcome);
    }
    Ok((batch, outcomes))
}
