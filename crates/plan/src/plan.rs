use std::time::Duration;

use tenon_core::Error;
use tenon_ops::lookup::MESSAGE_KEY;
use tenon_spec::{Connectors, Ends, Overview, SinkEnd, SourceEnd, TableOverview};

use crate::ir::{DeadLetterPlan, TablePlan, Transfer};
use crate::pattern::Pattern;

/// A pipeline that passed every check that needs no server. Its paths no longer depend on the spec's folder.
#[derive(Clone)]
pub struct Plan {
    pub name: String,
    pub connectors: Connectors,
    pub source: SourceEnd,
    pub sink: SinkEnd,
    pub commit_interval: Duration,
    pub dead_letter: Option<DeadLetterPlan>,
    /// Those that the spec names, and then those that its patterns have taken, once the plan is expanded.
    pub tables: Vec<TablePlan>,
    pub patterns: Vec<Pattern>,
    /// As the first entry of `tables` has it. It stays while tables come and go.
    pub first_target: String,
    /// Those of `references`.
    pub reference_names: Vec<String>,
    pub warnings: Vec<Error>,
    /// How long a server that is down at the start is waited for, if the command line says.
    pub wait: Option<Duration>,
}

impl Plan {
    pub fn ends(&self) -> Ends<'_> {
        Ends { connectors: self.connectors, source: Some(&self.source), sink: Some(&self.sink) }
    }

    pub fn target_names(&self) -> impl Iterator<Item = &str> {
        self.tables.iter().map(|table| table.main.target.as_str())
    }

    pub(crate) fn named(&self) -> impl Iterator<Item = &TablePlan> {
        self.tables.iter().filter(|table| !table.main.source.is_matched)
    }

    /// Those of the spec's `tables`, with each pattern as one.
    pub fn entries(&self) -> impl Iterator<Item = &TablePlan> {
        self.named().chain(self.patterns.iter().map(|pattern| &pattern.template))
    }

    /// Whether a table that cannot go on is paused, and does not end the run.
    pub fn pauses_tables(&self) -> bool {
        self.source.kind.can.describe_tables && (self.tables.len() > 1 || !self.patterns.is_empty())
    }

    /// Whether several workers can divide the source. A repair rewrites the rows of any key, so it rules that out.
    fn can_be_shared(&self) -> bool {
        self.source.kind.can.be_divided
            && self.sink.kind.can.take_workers
            && !self.tables.iter().any(TablePlan::may_be_repaired)
    }

    pub fn overview(&self, once: bool) -> Overview {
        let mut written_files = Vec::new();
        if let Some(DeadLetterPlan::File(path)) = &self.dead_letter {
            written_files.push(path.clone());
        }
        for TablePlan { main, .. } in &self.tables {
            // Of two matched tables that come to one name, the second is paused.
            let file = main.target_spec.file(&main.target);
            written_files.extend(file.filter(|file| !main.source.is_matched || !written_files.contains(file)));
        }
        let sink_broker = self.sink.spec.broker().map(|broker| broker.address().to_owned());
        let mut created_topics = Vec::new();
        for table in self.tables.iter().filter(|table| table.main.create && sink_broker.is_some()) {
            created_topics.push(table.main.target.value.clone());
            created_topics.extend(table.side_topics(self.dead_letter.as_ref()));
        }
        let home = format!("{} {} ", self.name, self.sink.spec.address());
        Overview {
            pipeline: self.name.clone(),
            once,
            commit_interval: self.commit_interval,
            can_be_shared: self.can_be_shared(),
            group: self.source.spec.group().unwrap_or(&self.name).to_owned(),
            destination: format!("{home}{}", self.first_target),
            home,
            source_broker: self.source.spec.broker().map(|broker| broker.address().to_owned()),
            sink_broker,
            sink_has_registry: self.sink.spec.has_registry(),
            needs_columns: self.entries().any(|table| table.main.source.needs_columns),
            dead_letter_topic: self.dead_letter.as_ref().and_then(DeadLetterPlan::topic).cloned(),
            table_ids: self.tables.iter().map(|table| table.main.source.id.clone()).collect(),
            written_files,
            created_topics,
        }
    }

    /// `transfer` is the table's own, or that of one of its mirrors.
    pub fn table_overview<'a>(&self, table: &TablePlan, transfer: &'a Transfer) -> TableOverview<'a> {
        TableOverview {
            source: &transfer.source,
            format: self.source.spec.format_of(&transfer.source),
            side_topics: table.side_topics(self.dead_letter.as_ref()),
            is_rekeyed: table.lineage().writers(MESSAGE_KEY).next().is_some(),
            shares_target: self.named().filter(|other| other.main.target == transfer.target).count() > 1,
        }
    }
}
