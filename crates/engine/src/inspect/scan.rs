//! Reads a table of the source as it is now.

use tenon_core::{Data, ErrorKind, Event, Feed, Progress, Result};
use tenon_plan::{Chain, Plan};

use crate::assemble::{Purpose, assemble};
use crate::convert::rows_as;
use crate::lane::split;
use crate::table::{Mirror, Table};
use crate::{Monitor, Pipeline};

pub struct Inspected<T> {
    pub results: Vec<T>,
    /// The problems of the tables that a run would pause at its start.
    pub left_out: Result<()>,
}

/// Calls `work` with the number of each table of the purpose, while the references are loaded.
pub fn inspect<T>(
    plan: &Plan,
    purpose: Purpose<'_>,
    mut work: impl FnMut(&mut Pipeline, usize) -> Result<T>,
) -> Result<Inspected<T>> {
    let mut results = Vec::new();
    let monitor = Monitor::default();
    loop {
        let outcome = assemble(plan, purpose, &monitor)?.with_references(|pipeline| {
            (results.len()..pipeline.tables.len())
                .try_for_each(|table| work(pipeline, table).map(|result| results.push(result)))
        });
        // A reference may turn out to have more columns than it first showed.
        if !outcome.as_ref().is_err_and(|reason| reason.kind() == ErrorKind::Replan) {
            return outcome.map(|()| Inspected { results, left_out: monitor.status().check_none_is_paused() });
        }
    }
}

impl Pipeline {
    /// Sends the table's events, once its references are as they are now.
    pub(super) fn scan(
        &mut self,
        table: usize,
        mut on_event: impl FnMut(&Chain, Event) -> Result<()> + Send,
    ) -> Result<()> {
        self.load_references(table)?;
        let Table { output, chain, .. } = &self.tables[table];
        let bound = chain.input.columns().filter(|_| output.plan.gains_columns);
        let in_pieces = |mut event| {
            // What the source gains on the way is left out.
            if let (Event::Changes(batch), Some(bound)) = (&mut event, bound) {
                batch.data = Data::Rows(rows_as(batch.rows()?, bound)?);
            }
            split(chain, event)?.into_iter().try_for_each(|piece| on_event(chain, piece))
        };
        self.source.scan(output.number, output.mode(), &mut Tap(in_pieces), &self.halt)
    }

    pub(super) fn load_references(&mut self, table: usize) -> Result<()> {
        let Self { tables, source, halt, .. } = self;
        let Table { chain, mirrors, .. } = &mut tables[table];
        for Mirror { output, feeder } in mirrors {
            feeder.take(Event::Replace)?;
            source.scan(output.number, output.mode(), &mut Tap(|event| feeder.take(event).map(drop)), halt)?;
            feeder.take(Event::Checkpoint(Progress::default()))?;
        }
        chain.prepare(halt)
    }
}

struct Tap<F>(F);

impl<F: FnMut(Event) -> Result<()> + Send> Feed for Tap<F> {
    fn send(&mut self, _: usize, event: Event) -> Result<()> {
        self.0(event)
    }
}
