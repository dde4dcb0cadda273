//! What a table's steps are as a whole, if a query has made them.
//!
//! The steps add columns to a batch under names of their own, and the last picks the target's. So a target shows only some
//! of the columns that its rows were made from: those are **visible**.

use std::collections::{BTreeMap, BTreeSet};

use crate::lineage::{Operators, TableLineage};

#[derive(Default)]
pub struct Selection {
    /// Each column of the target, with the batch's column that it is.
    pub outputs: Vec<(String, String)>,
    /// The number of the operator that picks those.
    pub projection: usize,
    /// The operators that only compute a column.
    pub computing: Operators,
    /// Those whose work on a row stands until the row itself changes, because of an `onChange: ignore`.
    pub historic: Operators,
    /// Set if a repair reads the stream's rows again. A join that has no trace costs a scan.
    pub traces: Option<BTreeMap<usize, Trace>>,
    /// Whether the log brings every change of the references that are repaired, so that none goes unseen between runs.
    pub sees_all_changes: bool,
    /// What a position remembers of the query.
    pub digest: u64,
    /// The same for the mirror of each join.
    pub mirror_digests: BTreeMap<usize, u64>,
    /// Set if the source's database can run it.
    pub for_database: Option<String>,
    /// The plan, for `tenon check`.
    pub summary: Vec<String>,
}

/// Where the values of a join's key come from.
pub struct Trace {
    /// An earlier join, or else the stream.
    pub through: Option<usize>,
    /// That one's, for each traced part of the key.
    pub columns: Vec<String>,
    /// The stream's column that says which of a key's rows a change concerns, under a time or a range.
    pub ranged: Option<String>,
}

/// What it takes to have some columns of the batch again, from a row of the target.
#[derive(Clone, Default)]
pub struct Needed {
    pub computing: Operators,
    /// By their names in the target.
    pub visible: BTreeSet<String>,
    pub missing: BTreeSet<String>,
}

impl Selection {
    /// The target's name for a column of the batch.
    pub fn visible_as(&self, inner: &str) -> Option<&String> {
        self.outputs.iter().find(|(_, own)| own == inner).map(|(name, _)| name)
    }

    /// For the inputs of some operators, but for what those write themselves.
    pub fn needed_by(&self, lineage: &TableLineage, operators: &Operators) -> Needed {
        let mut needed = Needed::default();
        let mut open = Vec::from_iter(operators.iter().flat_map(|&at| &lineage.of(at).reads));
        while let Some(column) = open.pop() {
            match (lineage.writers(column).find(|at| *at < self.projection), self.visible_as(column)) {
                (Some(writer), _) if operators.contains(&writer) || needed.computing.contains(&writer) => {}
                (_, Some(name)) => _ = needed.visible.insert(name.clone()),
                (Some(writer), None) if self.computing.contains(&writer) => {
                    needed.computing.insert(writer);
                    open.extend(&lineage.of(writer).reads);
                }
                _ => _ = needed.missing.insert(column.clone()),
            }
        }
        needed
    }
}
