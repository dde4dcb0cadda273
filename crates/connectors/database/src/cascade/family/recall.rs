//! Builds a family's index from its target.

use arrow_schema::{DataType, SchemaRef};
use tenon_core::{ErrorKind, Event, Op, Recall, Result};

use super::{Family, Known, SPARE_ENTRIES, unindexed};
use crate::cascade::graph::{Action, overlap};
use crate::cascade::index::Index;
use crate::cascade::links::Digester;
use crate::cascade::roster::Roster;
use crate::present::Present;
use crate::{Point, Tracked};

impl<P: Point> Family<P> {
    pub fn recall(
        &mut self,
        own: &Tracked<P>,
        recall: Recall<'_>,
        has_forgotten: bool,
        present: &dyn Present<P>,
    ) -> Result<()> {
        let graph = &self.graph;
        let narrow = self.watched[0].tracked.as_ref().ok_or_else(unindexed)?;
        // The rows that a repair brings are news to the index, as are those that the target no longer shows.
        let has_forgotten = has_forgotten || recall.regains_rows;
        let can_change = |name: &String| {
            let keys = graph.edges.iter().filter(|edge| edge.child == 0).map(|edge| &edge.key);
            keys.filter(|key| key.columns.contains(name))
                .any(|key| key.on_update != Action::None || key.on_delete == Action::SetNull)
        };
        let landed = narrow.schema.fields().iter().map(|field| field.name());
        let landed = landed
            .filter(|name| !recall.hidden.contains(name) || can_change(name))
            .filter_map(|name| own.schema.index_of(name).ok());
        let landed = SchemaRef::new(own.schema.project(&Vec::from_iter(landed))?);
        let roster = Roster::new(own.schema.project(&own.key_in_schema()?)?.into(), landed.clone())?;

        let mut is_blind = false;
        let mut digesters = Vec::new();
        for edge in &graph.edges {
            let digester = digesters.push_mut(Digester::default());
            let Some(child) = &self.watched[edge.child].tracked else { continue };
            for name in &edge.key.columns {
                let is_text = *child.schema.field_with_name(name)?.data_type() == DataType::Utf8;
                digester.collations.push(match is_text.then(|| present.collation(&child.table, name)) {
                    Some(Err(error)) if error.kind() == ErrorKind::Spec => {
                        is_blind = true;
                        None
                    }
                    collation => collation.transpose()?.flatten(),
                });
            }
        }
        let mut index = Index::new(graph, roster, digesters);
        recall.rows.replay(&landed, &mut |event| {
            let Event::Changes(batch) = event else { return Ok(()) };
            let is_there = |row: usize| batch.ops[row] != Op::Delete;
            let numbers = index.hold(batch.rows()?, |row| if is_there(row) { Op::Insert } else { Op::Delete })?;
            index.link(graph, 0, batch.rows()?, &numbers, is_there)
        })?;

        if landed.fields().iter().any(|field| recall.hidden.contains(field.name())) {
            index.roster.forget_imprints();
        }

        let decides = |columns: &[String]| recall.drops_rows && overlap(columns, &own.table.settings.lookup_columns);
        let has_landed = |name: &String| {
            landed.index_of(name).is_ok() && !recall.written.contains(name) && !recall.hidden.contains(name)
        };
        let is_recalled = graph.edges.iter().enumerate().map(|(at, edge)| {
            // A row that a step has kept out is found by its new key, and a null cannot be searched for.
            let admits_nulls =
                [edge.key.on_delete, edge.key.on_update].contains(&Action::SetNull) && decides(&edge.key.columns);
            edge.child == 0
                && edge.key.columns.iter().all(has_landed)
                && !(has_forgotten || admits_nulls || index.leads_on(at))
        });
        let brings_rows = graph
            .edges
            .iter()
            .map(|edge| edge.child == 0 && (overlap(&edge.key.columns, &own.table.key) || decides(&edge.key.columns)));
        self.known = Some(Known {
            is_recalled: is_recalled.collect(),
            brings_rows: brings_rows.collect(),
            has_forgotten,
            is_blind,
            surveyed_by: None,
            most_entries: index.size() * 3 + SPARE_ENTRIES,
            index,
        });
        if has_forgotten { self.survey(present).map(drop) } else { Ok(()) }
    }
}
