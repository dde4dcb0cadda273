//! One step for each stage of a query.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::Schema;
use tenon_core::{Name, Result, declared};
use tenon_ops::lookup::{
    ColdStart, Duplicates, Enrich, History, JoinSettings, JoinType, KeyPair, MESSAGE_KEY, MESSAGE_TIME, Merge,
    OnChange, Select,
};
use tenon_ops::query::{Compute, Filter, Gaps, Project, QueriedStream};
use tenon_ops::{Deriver, ReferenceUse, Step, WindowUse};
use tenon_sql::{Expr, Join, JoinKind, Query, Stage};

use super::tables::Opened;
use crate::lineage::TableLineage;

/// A bound query, with what the spec says of its tables.
pub struct Resolved<'a> {
    pub query: &'a Query,
    pub tables: &'a [Opened],
    pub stream: Arc<QueriedStream>,
    pub is_upsert: bool,
    pub can_reread: bool,
}

impl Resolved<'_> {
    /// Each with the number of its step. The first step is no stage.
    pub fn stages(&self) -> impl Iterator<Item = (usize, &Stage)> {
        (1..).zip(&self.query.stages)
    }

    pub fn joins(&self) -> impl Iterator<Item = (usize, &Join)> {
        self.stages().filter_map(|(at, stage)| if let Stage::Join(join) = stage { Some((at, &**join)) } else { None })
    }

    pub fn outputs(&self) -> Vec<(String, String)> {
        self.query.outputs.iter().map(|(name, inner)| (name.value.clone(), inner.clone())).collect()
    }

    pub fn is_repaired(&self, join: &Join) -> bool {
        self.is_upsert
            && self.tables[join.table].reference.as_ref().is_some_and(|own| own.on_change == OnChange::Repair)
    }

    /// `traced` has parts of the keys of some joins, by their steps.
    pub fn steps(&self, traced: &BTreeMap<usize, Vec<usize>>) -> Result<Vec<Arc<dyn Step>>> {
        let stream = || self.stream.clone();
        let mut steps = Vec::<Arc<dyn Step>>::new();
        for (at, stage) in self.stages() {
            steps.push(match stage {
                Stage::Filter { condition, raises } => {
                    Arc::new(Filter { condition: condition.clone(), raises: *raises, stream: stream() })
                }
                Stage::Compute { name, value, purpose } => Arc::new(Compute {
                    name: name.clone(),
                    value: value.clone(),
                    purpose: purpose.clone(),
                    keeps_failed: value.may_fail && !self.can_reread && is_repaired(value, &steps),
                    stream: stream(),
                }),
                Stage::Join(join) => Arc::new(self.lookup(join, traced.get(&at).cloned().unwrap_or_default())?),
            });
        }
        let lineage = TableLineage::of_steps(&steps);
        let joining = lineage.downstream(self.joins().map(|(at, _)| at - 1).collect());
        let is_joined = self.query.outputs.iter().map(|(_, inner)| lineage.is_written_by(&joining, inner)).collect();
        steps.insert(
            0,
            Arc::new(Gaps {
                needed: lineage.source_columns().cloned().collect(),
                outputs: self.outputs(),
                stream: stream(),
            }),
        );
        steps.push(Arc::new(Project { outputs: self.outputs(), is_joined, stream: stream() }));
        Ok(steps)
    }

    fn lookup(&self, join: &Join, traced: Vec<usize>) -> Result<Enrich> {
        let Opened { table, reference, compares_keys_itself } = &self.tables[join.table];
        let named = declared(reference.as_ref())?;
        let used = &self.query.tables[join.table];
        let name = |value: &String| Name { value: value.clone(), span: used.alias.span };
        let is_own = |column: &String| used.columns.contains(column);
        let is_collated =
            *compares_keys_itself && named.is_collated && join.keys.iter().all(|key| is_own(&key.reference));
        let mut selected = join.selected.clone();
        selected.extend(traced.iter().map(|&part| join.keys[part].reference.clone()));
        let pair = |key: &tenon_sql::JoinKey| KeyPair {
            event: name(&key.event),
            reference: name(&key.reference),
            collation: key.collation.clone(),
        };
        let settings = JoinSettings {
            table: used.alias.clone(),
            on: join.keys.iter().map(pair).collect(),
            select: Select::Columns(selected.iter().map(name).collect()),
            renames: Vec::new(),
            join_type: if join.kind == JoinKind::Inner { JoinType::Inner } else { JoinType::Left },
            merge: Merge::Prefix,
            ignore_case: false,
            duplicates: if join.kind == JoinKind::Any { Duplicates::First } else { named.duplicates },
            within: None,
            search: join.search.clone(),
            rekey: false,
            on_change: if self.is_repaired(join) { OnChange::Repair } else { OnChange::Ignore },
            traced,
        };
        // The columns that decide under which key a row is held, and whether at all.
        let ends = join.search.iter().flat_map(|search| search.start.iter().chain(&search.end)).flat_map(Expr::inputs);
        let ends = ends.map(|name| name[used.alias.len() + 1..].to_owned());
        let deciding = Vec::from_iter(join.keys.iter().map(|key| key.reference.clone()).chain(ends));
        let mut key = Vec::from_iter(deciding.iter().filter(|name| is_own(name)).cloned());
        if let Some(derivation) = &join.derivation {
            let computed = derivation.columns.iter().filter(|column| deciding.contains(&column.name));
            key.extend(computed.map(|column| &column.value).chain(&derivation.filter).flat_map(|value| value.inputs()));
        }
        key.extend(used.columns.get(MESSAGE_KEY).cloned());
        let schema = Schema::new(Vec::from_iter(table.columns.iter().map(|column| column.field.clone())));
        let takes_all = used.takes_all
            && named.origin.external().is_none()
            && table.columns.iter().all(|column| is_own(column.field.name()));
        let reference = ReferenceUse {
            name: used.alias.clone(),
            origin: named.origin.clone(),
            columns: (!takes_all).then(|| used.columns.iter().map(name).collect()),
            key: key.iter().map(name).collect(),
            is_collated,
            window: named.history.as_ref().map(|History { time, lateness }| {
                WindowUse { lateness: *lateness, is_history: true, is_by_message_time: time.value == MESSAGE_TIME }
                    .into()
            }),
            loading: named.loading,
            deriver: join.derivation.clone().map(|derivation| Deriver::new(derivation, &schema).into()),
        };
        Ok(Enrich { join: settings, reference, cold_start: ColdStart::Wait, on_miss: named.on_miss.clone() })
    }
}

/// Whether a repair of these earlier steps can change it.
fn is_repaired(value: &Expr, steps: &[Arc<dyn Step>]) -> bool {
    let lineage = TableLineage::of_steps(steps);
    let reached = lineage.reached_by_repair();
    value.inputs().iter().any(|name| lineage.is_written_by(&reached, name))
}
