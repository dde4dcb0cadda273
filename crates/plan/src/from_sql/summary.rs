//! A query's plan in a few lines.

use std::collections::BTreeSet;

use tenon_ops::Origin;
use tenon_sql::{Derived, Expr, Join, JoinKind, Stage, Take};

use super::steps::Resolved;
use crate::selection::Selection;

fn listed<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(names.into_iter().map(|name| name.as_ref().to_owned())).join(", ")
}

impl Resolved<'_> {
    pub fn summary(&self, selection: &Selection) -> Vec<String> {
        let stream = &self.stream.name;
        let mut lines = vec![format!("reads {stream}: {}", listed(&self.stream.columns))];
        for (_, stage) in self.stages() {
            match stage {
                Stage::Filter { condition, raises: false } => {
                    lines.push(format!("filters by {}", listed(condition.inputs())))
                }
                Stage::Join(join) => lines.extend(self.describe(join)),
                _ => {}
            }
        }
        let repaired = Vec::from_iter(self.joins().filter(|(_, join)| self.is_repaired(join)));
        let Some(traces) = &selection.traces else {
            lines.extend((!repaired.is_empty()).then(|| "repairs read the target".to_owned()));
            return lines;
        };
        let key = &self.stream.key;
        let searched = traces
            .values()
            .filter(|trace| trace.through.is_none())
            .map(|trace| Vec::from_iter(trace.columns.iter().chain(&trace.ranged).cloned()));
        let indexes = BTreeSet::from_iter(
            searched.filter(|columns| !key.starts_with(columns)).map(|columns| format!("({})", listed(columns))),
        );
        lines.push(match indexes.len() {
            0 => format!("repairs read {stream} again"),
            1 => format!("repairs read {stream} again, which should have an index on {}", listed(indexes)),
            _ => format!("repairs read {stream} again, which should have indexes on {}", listed(indexes)),
        });
        let scanning = repaired
            .iter()
            .filter(|(at, _)| !traces.contains_key(at))
            .map(|(_, join)| &self.query.tables[join.table].alias);
        lines.extend(scanning.map(|alias| {
            format!("a change of {alias} costs a scan of {stream}, since no plain column leads to its key")
        }));
        lines
    }

    fn describe(&self, join: &Join) -> Vec<String> {
        let used = &self.query.tables[join.table];
        let Some(reference) = &self.tables[join.table].reference else { return Vec::new() };
        let derived =
            || join.derivation.iter().flat_map(|derivation| &derivation.columns).filter(|column| !column.is_fault);
        let outline = |name: &String| {
            derived().find(|column| column.name == *name).map_or(name.clone(), |own| own.value.outline())
        };
        let kind = match join.kind {
            JoinKind::Inner => "join",
            JoinKind::Left => "left join",
            JoinKind::Any => "exists",
        };
        let (what, holder) = match &*reference.origin {
            Origin::Followed(name, _) => (format!("follows {name}"), "its mirror holds"),
            Origin::External(_) => (format!("loads {}", reference.name), "it holds"),
        };
        let ends = join.search.iter().flat_map(|search| search.start.iter().chain(&search.end)).flat_map(Expr::inputs);
        let ends = BTreeSet::from_iter(ends.map(|name| outline(&name[used.alias.len() + 1..].to_owned())));
        let key = [
            (!join.keys.is_empty())
                .then(|| format!(" by {}", listed(join.keys.iter().map(|key| outline(&key.reference))))),
            (!ends.is_empty()).then(|| format!(" in the order of {}", listed(ends))),
            join.search.as_ref().filter(|search| search.take == Take::All).map(|_| " in groups".to_owned()),
            reference.history.as_ref().map(|_| " within a window".to_owned()),
        ];
        let key = Vec::from_iter(key.into_iter().flatten()).join(",");
        let repairs = if self.is_repaired(join) { ", and repairs" } else { "" };
        let held = match &join.derivation {
            Some(_) => listed(derived().map(|Derived { value, .. }| value.outline())),
            None => listed(&used.columns),
        };
        let filter = join.derivation.iter().flat_map(|derivation| &derivation.filter);
        let filter = String::from_iter(
            filter.map(|filter| format!(", of the rows that pass a filter by {}", listed(filter.inputs()))),
        );
        vec![format!("{kind} {}: {what}{key}{repairs}", used.alias), format!("  {holder} {held}{filter}")]
    }
}
