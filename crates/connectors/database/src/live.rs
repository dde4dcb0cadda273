//! Reads the present from a server.

use std::cell::RefCell;
use std::sync::Arc;

use tenon_core::collation::Collation;
use tenon_core::{OnBatch, Result, Stop};

use crate::cascade::Graph;
use crate::present::{Present, Wanted};
use crate::range::changed;
use crate::reread::read_among;
use crate::{Definition, RangeReader, Server, Table, Tracked, joined};

pub(crate) struct Live<'a, S: Server> {
    server: &'a S,
    stop: &'a Stop,
    /// Kept between questions.
    reader: RefCell<Option<S::Reader>>,
}

impl<'a, S: Server> Live<'a, S> {
    pub fn new(server: &'a S, stop: &'a Stop) -> Self {
        Self { server, stop, reader: RefCell::new(None) }
    }
}

impl<S: Server> Present<S::Point> for Live<'_, S> {
    fn now(&self) -> Result<S::Point> {
        self.server.now(self.stop)
    }

    fn definition(&self, table: &Table) -> Result<Definition> {
        self.server.definition(table, self.stop)
    }

    fn graph(&self, table: &Table) -> Result<Graph> {
        Graph::of(table, |name| self.server.foreign_keys(name, self.stop), |relative| self.definition(relative))
    }

    fn collation(&self, table: &Table, column: &str) -> Result<Option<Arc<Collation>>> {
        self.server.query(&joined::select_all(self.server, table, self.stop)?, self.stop).collation(column)
    }

    fn read(&self, wanted: &Wanted<'_, S::Point>, on_batch: OnBatch<'_>) -> Result<bool> {
        let Wanted { tracked: Tracked { table, definition, .. }, schema, among, after } = *wanted;
        let kept = self.reader.take().and_then(|mut reader| Some((reader.definition(table).ok()?, reader)));
        let (now, mut reader) = kept.map_or_else(|| self.server.reader(table, self.stop), Ok)?;
        let is_alike = S::reads_alike(definition, &now, schema);
        if is_alike {
            self.server.await_commits(&mut reader, after, self.stop)?;
            read_among::<S>(&mut reader, (table, &now), schema, (among, None), on_batch, self.stop)?;
            if !S::reads_alike(definition, &reader.definition(table)?, schema) {
                return Err(changed());
            }
        }
        self.reader.replace(Some(reader));
        Ok(is_alike)
    }
}
