//! Follows what foreign keys do to an upserted table's rows, where the log has only the parent's change.
//!
//! The parents' rows in the log say which keys have gone or changed. An index says which of the target's rows may have
//! had them, and those are read again. So the index only has to err on the side of too many.
//!
//! There is no index until a parent first loses a key, so a schema in which none does pays nothing. It is then read
//! from the target. What the target cannot say, such as the rows of a table in between, comes from a **survey** of the
//! database's key columns. That no longer shows the rows which earlier cascades took, so those are found by a **sweep**,
//! which compares all the target's keys with the table's.

mod family;
mod graph;
mod index;
mod links;
mod roster;

use std::collections::{HashMap, HashSet};

use tenon_core::settings::WriteMode;
use tenon_core::{Error, Recall, Result};

pub use self::family::Watched;
pub(crate) use self::family::{Family, Found, Outcome};
pub(crate) use self::graph::Graph;
pub use self::graph::{Action, ForeignKey};
use crate::present::Present;
use crate::{Blame, Point, Tracked};

/// Each restart reads the wanted targets again. After this many, the other tables are taken to need theirs too.
const SEPARATE_RESTARTS: usize = 2;

/// All by the table's number.
pub(crate) struct Cascades<P: Point> {
    /// Of the tables that a cascade can reach.
    pub families: HashMap<usize, Family<P>>,
    /// The log's end just after a table's foreign keys were read.
    pub read_by: HashMap<usize, P>,
    /// The tables whose targets are to be read when they are next opened.
    wanted: HashSet<usize>,
}

impl<P: Point> Default for Cascades<P> {
    fn default() -> Self {
        Self { families: HashMap::new(), read_by: HashMap::new(), wanted: HashSet::new() }
    }
}

impl<P: Point> Cascades<P> {
    pub fn read_graph(&mut self, tracked: &mut Tracked<P>, present: &dyn Present<P>) -> Result<()> {
        let graph = present.graph(&tracked.table)?;
        self.read_by.insert(tracked.number, present.now()?);
        self.families.remove(&tracked.number);
        if graph.names.len() > 1 || !graph.edges.is_empty() {
            tracked.has_cascades = true;
            self.families.insert(tracked.number, Family::new(graph, tracked)?);
        }
        Ok(())
    }

    /// Of the tables whose foreign keys are not known yet.
    pub fn read_graphs(&mut self, tables: &mut [Tracked<P>], present: &dyn Present<P>) -> Result<()> {
        for tracked in tables.iter_mut().filter(|tracked| tracked.table.mode == WriteMode::Upsert) {
            if !self.read_by.contains_key(&tracked.number) {
                self.read_graph(tracked, present).blame(&tracked.table)?;
            }
            tracked.has_cascades |= self.families.contains_key(&tracked.number);
        }
        Ok(())
    }

    /// For a table whose target gets rows that its index does not see.
    pub fn forget(&mut self, number: usize) {
        self.families.remove(&number);
        self.read_by.remove(&number);
    }

    /// Ends the attempt, since only what a target has committed can be read.
    pub fn ask_for_rows(&mut self, tracked: &Tracked<P>) -> Error {
        self.wanted.insert(tracked.number);
        if self.wanted.len() > SEPARATE_RESTARTS {
            self.wanted.extend(self.families.keys());
        }
        Error::restart("reading its target's keys, to follow a cascade")
    }

    pub fn start_over(&mut self, tracked: &Tracked<P>) -> Error {
        self.wanted.remove(&tracked.number);
        Error::restart(format!("{}: letting go of the keys that its cascades no longer need", tracked.table))
    }

    pub fn recall(&mut self, mut tracked: Tracked<P>, recall: Recall<'_>, present: &dyn Present<P>) -> Result<()> {
        // A server that is behind has other keys. The run finds one that is not, or fails.
        if !present.now()?.covers(&tracked.held) {
            return Ok(());
        }
        self.read_graph(&mut tracked, present)?;
        let Some(family) = self.families.get_mut(&tracked.number).filter(|family| family.can_be_indexed()) else {
            return Ok(());
        };
        // Rows that a target no longer shows can be learned of only while the database still has them.
        let has_forgotten = recall.rows.has_forgotten()?;
        if has_forgotten || tracked.owes_sweep || self.wanted.contains(&tracked.number) {
            family.recall(&tracked, recall, has_forgotten, present)?;
        }
        Ok(())
    }
}
