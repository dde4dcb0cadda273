use std::sync::{Arc, OnceLock};

use tenon_core::{Edits, Error, Result, Source, Stop, TargetPlan};
use tenon_plan::Plan;

use crate::message::Route;
use crate::reference::Loaders;
use crate::rejects::Rejects;
use crate::status::Monitor;
use crate::table::Table;

/// A plan that is bound to its source, references and targets.
pub struct Pipeline {
    pub warnings: Vec<Error>,
    /// What only `tenon check` says, since no run needs it.
    pub advice: Vec<Error>,
    /// With the tables that its patterns took when they were last listed.
    pub(crate) plan: Plan,
    pub(crate) source: Box<dyn Source>,
    /// How many tables the source has.
    pub(crate) described: usize,
    pub(crate) tables: Vec<Table>,
    pub(crate) loaders: Loaders,
    pub(crate) reference_failure: Arc<OnceLock<Error>>,
    pub(crate) monitor: Monitor,
    pub(crate) rejects: Rejects,
    /// Whether an endless source will end by itself.
    pub(crate) once: bool,
    pub(crate) replayable: bool,
    /// Raised by the caller's stop, by a failure, and at the end.
    pub(crate) halt: Stop,
}

impl Pipeline {
    /// Each table's, and then those of its mirrors.
    pub fn targets(&self) -> impl Iterator<Item = &TargetPlan> {
        self.tables.iter().flat_map(Table::outputs).map(|output| &output.plan)
    }

    /// For each of `targets`, what a run would do to the rows that it holds.
    pub fn edits(&self) -> Result<Vec<Edits>> {
        let outputs = self.tables.iter().flat_map(Table::outputs);
        outputs.map(|output| output.editor.foreseen(self.source.as_ref(), output.number)).collect()
    }

    /// For each of `targets`, the plan of its query and what a run would do about that.
    pub fn query_plans(&self) -> Vec<Vec<String>> {
        let of_table = |table: &Table| {
            let mut lines =
                table.chain.selection.as_ref().map(|selection| selection.summary.clone()).unwrap_or_default();
            let is_keyless = table.is_matched && table.output.plan.key.is_empty();
            lines.extend(is_keyless.then(|| "its table has no primary key, so each change is appended".to_owned()));
            lines.extend(
                table
                    .output
                    .is_of_former_query()
                    .then(|| "the next run replaces its rows, since the query has changed".to_owned()),
            );
            [lines].into_iter().chain(vec![Vec::new(); table.mirrors.len()])
        };
        self.tables.iter().flat_map(of_table).collect()
    }

    /// By the source's numbers for its tables.
    pub(crate) fn routes(&self) -> Vec<Route> {
        self.tables.iter().enumerate().flat_map(|(at, table)| Route::all_of(at, table.mirrors.len())).collect()
    }
}
