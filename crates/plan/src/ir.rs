use std::path::PathBuf;
use std::sync::Arc;

use tenon_core::settings::{SourceTable, WriteMode};
use tenon_core::{Name, Span};
use tenon_ops::lookup::{NamedReference, OnChange};
use tenon_ops::{Needs, ReferenceUse, Step};
use tenon_spec::TargetSpec;
use tenon_sql::Statement;

use crate::TableLineage;
use crate::selection::Selection;

#[derive(Clone)]
pub enum DeadLetterPlan {
    File(PathBuf),
    Topic(String),
}

#[derive(Clone)]
pub struct TablePlan {
    pub main: Transfer,
    pub steps: Vec<Arc<dyn Step>>,
    /// For each step that follows a table, by the step's number: that table's copy in the sink, from which a later
    /// run takes it up.
    pub mirrors: Vec<(usize, Transfer)>,
    /// Until it is resolved into steps, which takes its tables' columns.
    pub query: Option<Arc<TableQuery>>,
    /// What those steps make.
    pub selection: Option<Arc<Selection>>,
}

pub struct TableQuery {
    pub statement: Statement,
    pub span: Span,
    /// Those of the spec's `references` that it may use.
    pub references: Vec<NamedReference>,
}

/// One table of the source, and the target that it goes to.
#[derive(Clone)]
pub struct Transfer {
    pub source: SourceTable,
    /// Its full name.
    pub target: Name,
    pub target_spec: Arc<dyn TargetSpec>,
    pub create: bool,
}

impl DeadLetterPlan {
    pub fn topic(&self) -> Option<&String> {
        if let Self::Topic(topic) = self { Some(topic) } else { None }
    }
}

impl TablePlan {
    pub fn lineage(&self) -> TableLineage {
        TableLineage::of_steps(&self.steps)
    }

    pub fn id(&self) -> &str {
        &self.main.source.id
    }

    pub fn references(&self) -> impl Iterator<Item = &ReferenceUse> {
        self.steps.iter().filter_map(|step| step.reference())
    }

    /// Those of its steps, and of the joins that its query will have.
    pub fn needs(&self) -> impl Iterator<Item = Needs> {
        let named = self.query.iter().flat_map(|query| &query.references).map(NamedReference::needs);
        self.steps.iter().map(|step| step.needs()).chain(named)
    }

    /// Errs toward yes for a query that is not resolved.
    pub(crate) fn may_be_repaired(&self) -> bool {
        let source = &self.main.source;
        let mut named = self.query.iter().flat_map(|query| &query.references);
        let is_upsert = source.write_mode(source.primary_key.is_some()) == WriteMode::Upsert;
        self.lineage().is_repaired() || (is_upsert && named.any(|reference| reference.on_change == OnChange::Repair))
    }

    /// Where its notifications and bad records go.
    pub fn side_topics(&self, dead_letter: Option<&DeadLetterPlan>) -> Vec<String> {
        let notified = self.needs().filter_map(|needs| needs.topic);
        notified.chain(dead_letter.and_then(DeadLetterPlan::topic).cloned()).collect()
    }
}
