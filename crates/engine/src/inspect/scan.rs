//! Reads a table of the source as it is now.

use tenon_core::{Event, Feed, Progress, Result};
use tenon_plan::{Chain, Plan};

use crate::assemble::{Purpose, assemble};
use crate::lane::split;
use crate::table::{Mirror, Table};
use crate::{Monitor, Pipeline};

/// Calls `work` with the number of each table, or of those that write `target`, while the references are loaded.
pub fn inspect<T>(
    plan: &Plan,
    target: Option<&str>,
    mut work: impl FnMut(&mut Pipeline, usize) -> Result<T>,
) -> Result<Vec<T>> {
    let mut results = Vec::new();
    assemble(plan, Purpose::Inspect(target), &Monitor::default())?.with_references(|pipeline| {
        (0..pipeline.tables.len()).try_for_each(|table| work(pipeline, table).map(|result| results.push(result)))
    })?;
    Ok(results)
}

impl Pipeline {
    /// Sends the table's events, once its references are as they are now.
    pub(super) fn scan(
        &mut self,
        table: usize,
        mut on_event: impl FnMut(&Chain, Event) -> Result<()> + Send,
    ) -> Result<()> {
        let Self { tables, source, halt, .. } = self;
        let Table { output, chain, mirrors, .. } = &mut tables[table];
        for Mirror { output, feeder } in mirrors {
            feeder.take(&Event::Replace)?;
            source.scan(output.number, output.mode(), &mut Tap(|event| feeder.take(&event)), halt)?;
            feeder.take(&Event::Checkpoint(Progress::default()))?;
        }
        chain.prepare(halt)?;
        let in_pieces = |event| split(chain, event)?.into_iter().try_for_each(|piece| on_event(chain, piece));
        source.scan(output.number, output.mode(), &mut Tap(in_pieces), halt)
    }
}

struct Tap<F>(F);

impl<F: FnMut(Event) -> Result<()> + Send> Feed for Tap<F> {
    fn send(&mut self, _: usize, event: Event) -> Result<()> {
        self.0(event)
    }
}
