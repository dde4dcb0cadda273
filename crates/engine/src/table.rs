//! A table of a pipeline, with all that it writes.

use tenon_core::settings::WriteMode;
use tenon_core::{JoinedStep, Target, TargetPlan};
use tenon_plan::Chain;

use crate::edit::Editor;
use crate::reference::Feeder;
use crate::repair::Repairer;
use crate::status::{Meter, TargetStatus};

pub struct Table {
    pub output: Output,
    /// For the columns that the source had at the start.
    pub chain: Chain,
    /// For a query, from and to: the columns that the log still has under an earlier name.
    pub renames_to_come: Vec<(String, String)>,
    /// Whether a pattern has taken it.
    pub is_matched: bool,
    pub repairer: Option<Repairer>,
    pub mirrors: Vec<Mirror>,
    /// Its joins, if the source's own server could run them all.
    pub as_sql: Option<Vec<JoinedStep>>,
}

/// The copy of a table that one of the operators follows.
pub struct Mirror {
    pub output: Output,
    pub feeder: Feeder,
}

/// One table of the source, and the target that it goes to.
pub struct Output {
    pub id: String,
    /// The source's number for it.
    pub number: usize,
    /// Its names there. Only a union of topics has several.
    pub sources: Vec<String>,
    pub plan: TargetPlan,
    pub target: Box<dyn Target>,
    pub meter: Meter<TargetStatus>,
    pub editor: Editor,
}

impl Table {
    pub fn outputs(&self) -> impl Iterator<Item = &Output> {
        [&self.output].into_iter().chain(self.mirrors.iter().map(|mirror| &mirror.output))
    }

    pub fn outputs_mut(&mut self) -> impl Iterator<Item = &mut Output> {
        [&mut self.output].into_iter().chain(self.mirrors.iter_mut().map(|mirror| &mut mirror.output))
    }
}

impl Output {
    /// Whether its target had a position when it was checked.
    pub fn is_held(&self) -> bool {
        self.editor.holding.as_ref().is_some_and(|holding| !holding.progress.is_nothing() && !holding.progress.resync)
    }

    pub fn is_of_former_query(&self) -> bool {
        self.editor.holding.as_ref().is_some_and(|holding| holding.progress.of_former_query.is_some())
    }

    pub fn mode(&self) -> WriteMode {
        self.plan.contract.write_mode
    }
}
