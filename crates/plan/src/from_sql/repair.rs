//! Chooses how a query's target is kept up with its references, or says why it cannot be.

use std::collections::{BTreeMap, BTreeSet};

use tenon_core::{Error, Result};
use tenon_spec::Ends;

use super::steps::Resolved;
use crate::lineage::{Operators, TableLineage};
use crate::selection::{Selection, Trace};

const OR_IGNORE: &str = "or set `onChange: ignore` for it in `references`";

fn listed(columns: &BTreeSet<String>) -> String {
    Vec::from_iter(columns.iter().map(|name| format!("`{name}`"))).join(", ")
}

impl Resolved<'_> {
    /// The joins that are not repaired, and what depends on them and on none that is.
    pub fn historic(&self, lineage: &TableLineage) -> Operators {
        let ignoring = Operators::from_iter(
            self.joins().filter(|(_, join)| self.is_upsert && !self.is_repaired(join)).map(|(at, _)| at),
        );
        &(&lineage.downstream(ignoring.clone()) - &lineage.reached_by_repair()) | &ignoring
    }

    /// Returns whether a repair has to read the stream's rows again.
    pub fn check_repair(&self, selection: &Selection, lineage: &TableLineage, ends: Ends<'_>) -> Result<bool> {
        let Some((first, _)) = self.joins().find(|(_, join)| self.is_repaired(join)) else { return Ok(false) };
        let refusal = |at: usize, why: String, help: String| Err(Error::spec(lineage.of(at).span, why).with_help(help));
        let reached = lineage.reached_by_repair();
        let cannot_revisit = ends.sink_cannot(|can| can.revisit);
        if let Some((&at, sink)) = selection.historic.first().zip(cannot_revisit) {
            let why = format!("a repair would join this again, since {} cannot show it what a row had", sink.title);
            return refusal(at, why, "give all references the same `onChange`".to_owned());
        }
        // Where history and repairs meet, only the target can say what the one side had.
        for &at in &reached {
            let other = if selection.historic.contains(&at) { &reached } else { &selection.historic };
            let lost = lineage
                .of(at)
                .reads
                .iter()
                .filter(|name| lineage.is_written_by(other, name) && selection.visible_as(name).is_none());
            let lost = BTreeSet::from_iter(lost.map(|name| self.spelled(name)));
            if !lost.is_empty() {
                let why = "this depends both on a reference that is repaired and on one with `onChange: ignore`";
                return refusal(
                    at,
                    why.to_owned(),
                    format!("select {} too, so that the target keeps it", listed(&lost)),
                );
            }
        }
        let missing =
            BTreeSet::from_iter(selection.needed_by(lineage, &reached).missing.iter().map(|name| self.spelled(name)));
        let unlisted = reached
            .iter()
            .filter(|at| lineage.of(**at).is_repaired)
            .map(|at| selection.needed_by(lineage, &[*at].into()));
        let missing = &missing | &unlisted.flat_map(|needed| needed.missing).map(|name| self.spelled(&name)).collect();
        let dropping = reached.iter().find(|at| lineage.of(**at).drops_rows);
        match (ends.source_cannot(|can| can.reread), cannot_revisit, dropping) {
            (_, None, None) if missing.is_empty() => Ok(false),
            (None, ..) => Ok(true),
            (Some(_), Some(sink), _) => refusal(
                first,
                format!(
                    "rows in {} can follow a change of this reference only if they come from a database",
                    sink.title
                ),
                format!("use writeMode: append, {OR_IGNORE}"),
            ),
            (Some(_), _, Some(&at)) => refusal(
                at,
                "a row that this drops may qualify once the reference changes, and only a database can give it again"
                    .to_owned(),
                format!("use LEFT JOIN and filter when you read the target, {OR_IGNORE}"),
            ),
            // No expression of the query names these.
            (Some(source), ..) if missing.iter().any(|name| name.contains(".#")) => refusal(
                first,
                format!(
                    "a repair needs what one join found for a later one, and {} cannot give the row again",
                    source.called
                ),
                format!("write the two as one subquery, or let the later join use only selected columns, {OR_IGNORE}"),
            ),
            (Some(source), ..) => refusal(
                first,
                format!(
                    "a repair needs {}, which the target lacks and {} cannot give again",
                    listed(&missing),
                    source.called
                ),
                format!("select {} too, {OR_IGNORE}", listed(&missing)),
            ),
        }
    }

    /// A column of the batch as the query would have it.
    fn spelled(&self, inner: &str) -> String {
        let stream = self
            .stream
            .columns
            .iter()
            .any(|own| own == inner)
            .then(|| format!("{}.{inner}", self.query.tables[0].alias));
        let derived = self.joins().find_map(|(_, join)| {
            let alias = &self.query.tables[join.table].alias;
            let column =
                join.derivation.as_ref()?.columns.iter().find(|column| format!("{alias}.{}", column.name) == inner)?;
            column.value.as_column().is_none().then(|| format!("{} of {alias}", column.value.outline()))
        });
        let computed = self.stages().find_map(|(_, stage)| match stage {
            tenon_sql::Stage::Compute { name, value, .. } if name == inner => Some(value.outline()),
            _ => None,
        });
        stream.or(derived).or(computed).unwrap_or_else(|| inner.to_owned())
    }

    /// For each join that has one, its trace and the parts of its key that this is of.
    pub fn traces(&self) -> (BTreeMap<usize, Trace>, BTreeMap<usize, Vec<usize>>) {
        let mut traces = BTreeMap::new();
        let mut traced = BTreeMap::new();
        let mut step_of = BTreeMap::from([(0, None)]);
        for (at, join) in self.joins().filter(|(_, join)| self.is_repaired(join)) {
            let found = || join.keys.iter().enumerate().filter_map(|(part, key)| Some((part, key.found_in.as_ref()?)));
            // Of a key that spans tables, the part from the last says most.
            let last = found().map(|(_, (table, _))| *table).filter(|table| step_of.contains_key(table)).max();
            let ranged = join.search.as_ref().and_then(|search| search.anchor.as_ref()?.column());
            let Some(table) = ranged.map(|_| 0).or(last) else { continue };
            let (parts, columns) =
                found().filter(|(_, (own, _))| *own == table).map(|(part, (_, column))| (part, column.clone())).unzip();
            traces.insert(at, Trace { through: step_of[&table], columns, ranged: ranged.map(str::to_owned) });
            traced.insert(at, parts);
            step_of.insert(join.table, Some(at));
        }
        (traces, traced)
    }
}
