//! Sorts one table's conditions into its key, its own filter, its search, and what is tested afterwards.

use tenon_core::{Error, Result};

use super::bounds::unconverted;
use super::keys::{Part, conjuncts};
use super::query::{Join, JoinKey, JoinKind, Stage};
use super::stages::Lowering;
use crate::bind::{BoundTable, Position, Reduction};
use crate::expr::{Expr, Node, Role};
use crate::functions::all_of;
use crate::search::{Search, SortKey, Take};
use crate::types::Type;

impl Lowering<'_> {
    /// The subqueries that a table's conditions compare it with, and that can be joined before it.
    pub(super) fn needed_before(&self, table: usize) -> Vec<usize> {
        let tables = &self.holdings.binder.tables;
        let is_comparison =
            |own: &&Expr| matches!(own.role(), Some(Role::Equality | Role::Order(_))) && own.tables >> table & 1 == 1;
        let wanted = self.filters.iter().filter(is_comparison).fold(tables[table].reads(), |all, own| all | own.tables);
        let is_ready =
            |later: &usize| tables[*later].is_subquery && tables[*later].reads() & !(self.joined | 1 << later) == 0;
        (table + 1..tables.len()).filter(|later| (wanted & !self.joined) >> later & 1 == 1).filter(is_ready).collect()
    }

    pub(super) fn join(&mut self, table: usize) -> Result<()> {
        let binder = self.holdings.binder;
        let BoundTable { alias, position, conditions, reduction, relation, .. } = &binder.tables[table];
        let known = self.joined | 1 << table;
        let mut conditions = match position {
            Position::Inner => Vec::from_iter(
                self.filters.extract_if(.., |own| own.tables >> table & 1 == 1 && own.tables & !known == 0),
            ),
            Position::Left | Position::Exists => conjuncts(conditions),
        };
        let all = Vec::from_iter(conditions.iter().chain(reduction.iter().flat_map(Reduction::expressions)));
        if let Some(early) = all.into_iter().find(|own| own.tables & !known != 0) {
            return Err(
                early.refusal("this subquery depends on the table that it decides on", "move it to the outer WHERE")
            );
        }
        let mut afterwards = Vec::new();
        if let Some(reduction) = reduction {
            // One that holds for all of a group or for none may as well be tested on its rows.
            let is_of_groups = |own: &Expr| {
                !reduction.groups.is_empty() && !own.reads_results && reduction.ungrouped(table, own).is_none()
            };
            afterwards.extend(conditions.extract_if(.., |own| !is_of_groups(own)));
            conditions.extend(conjuncts(&reduction.conditions));
        }
        let (parts, mut further) = self.sort_out(table, conditions)?;
        let is_unique = binder.is_unique(table, &parts, &self.holdings.tables[table].filters, &[]);
        let tests_each_row = further.iter().any(|own| own.tables >> table & 1 == 1 && own.tables != 1 << table);
        let mut search = None;
        if reduction.is_some() || relation.history.is_some() || parts.is_empty() || (tests_each_row && !is_unique) {
            let own = search.insert(self.search(table, std::mem::take(&mut further), !parts.is_empty())?);
            self.holdings.tables[table].search = Some(own.clone());
        }
        if let Some(reduction) = reduction {
            self.check_has_one_group(table, reduction, &parts)?;
        }
        let kind = match position {
            Position::Inner if !reduction.as_ref().is_some_and(Reduction::always_has_a_row) => JoinKind::Inner,
            Position::Exists if reduction.is_none() && further.iter().all(|own| own.tables >> table & 1 == 0) => {
                JoinKind::Any
            }
            _ => JoinKind::Left,
        };
        let is_by_key = search.as_ref().is_none_or(|own| own.take == Take::Only && own.start.is_none());
        if *position != Position::Exists && !is_unique && is_by_key {
            binder.check_is_to_one(table, &parts)?;
        }
        self.is_determined &= reduction.as_ref().is_none_or(|own| self.has_no_ties(table, own, &parts));
        let keys = parts.into_iter().map(|part| self.key(table, part)).collect();
        self.stages.push(Stage::Join(Box::new(Join {
            table,
            kind,
            keys,
            selected: Default::default(),
            derivation: None,
            search: None,
        })));
        self.joined = known;
        afterwards.append(&mut further);
        if *position == Position::Inner {
            let fault = self.holdings.with_faults(table, Expr::flag(true));
            self.raising.extend((kind == JoinKind::Inner && fault.may_fail).then_some(fault));
            self.filters.append(&mut afterwards);
        } else if !afterwards.is_empty() {
            let mut all = vec![self.holdings.hit(table)];
            all.extend(afterwards.iter().map(|condition| self.holdings.in_batch(condition, Some(table))));
            let name = self.column_for(all_of(all), format!("the conditions of `{alias}`"));
            self.holdings.tables[table].verdict = Some(Expr::column(table, &name, Type::Bool));
        }
        Ok(())
    }

    /// Returns the parts of the key, and the conditions that are left once the table has been given its own.
    fn sort_out(&mut self, table: usize, conditions: Vec<Expr>) -> Result<(Vec<Part>, Vec<Expr>)> {
        let binder = self.holdings.binder;
        let is_tested = binder.tables[table].position == Position::Exists;
        let mut parts = Vec::new();
        let mut further = Vec::new();
        for condition in conditions {
            let is_own = condition.tables == 1 << table && !self.reads_envelope(table, &condition);
            match binder.key_part(table, &condition)? {
                Some(part) if part.reference.as_column().is_some() || !self.reads_envelope(table, &part.reference) => {
                    parts.push(part)
                }
                _ if is_own && (!condition.may_fail || is_tested) => self.holdings.tables[table].filter(&condition),
                // A row on which it fails is held, so that an event which needs it fails.
                _ if is_own => {
                    self.holdings.tables[table].filter(&Expr::new(Node::Lenient, Type::Bool, vec![condition.clone()]));
                    further.push(condition);
                }
                _ => further.push(condition),
            }
        }
        Ok((parts, further))
    }

    /// A message's key and time are not among its columns, so nothing can be derived from them.
    fn reads_envelope(&self, table: usize, expr: &Expr) -> bool {
        let envelope = &self.holdings.binder.tables[table].relation.envelope;
        envelope.iter().any(|field| expr.inputs().contains(field.name()))
    }

    fn check_has_one_group(&self, table: usize, reduction: &Reduction, parts: &[Part]) -> Result<()> {
        let filters = self.holdings.tables[table].filters.iter().filter(|own| own.role() == Some(Role::Equality));
        let fixed = filters.filter(|own| own.args.iter().any(|side| side.tables == 0)).flat_map(|own| &own.args);
        let equated = Vec::from_iter(parts.iter().map(|part| &part.compared).chain(fixed));
        let is_equated = |group: &Expr| equated.iter().any(|side| is_value_of(side, group));
        match reduction.groups.iter().find(|group| group.tables >> table & 1 == 1 && !is_equated(group)) {
            None => Ok(()),
            Some(group) => {
                let alias = &self.holdings.binder.tables[table].alias;
                Err(Error::spec(
                    group.span,
                    format!("`{alias}` has a row for each value of this, and the join would multiply the stream's"),
                )
                .with_help("join on an equality with it, of the same type and collation, or do not group by it"))
            }
        }
    }

    /// Whether the database would give the same answer under any plan.
    fn has_no_ties(&self, table: usize, reduction: &Reduction, parts: &[Part]) -> bool {
        let is_total = |order: &[SortKey]| {
            let ordered = Vec::from_iter(order.iter().map(|key| &key.value));
            self.holdings.binder.is_unique(table, parts, &self.holdings.tables[table].filters, &ordered)
        };
        let mut ordered = reduction.aggregates.iter().filter(|own| own.is_ordered());
        reduction.order.as_deref().is_none_or(is_total) && ordered.all(|own| is_total(&own.order))
    }

    fn key(&mut self, table: usize, Part { event, reference, collation, is_searchable, .. }: Part) -> JoinKey {
        let binder = self.holdings.binder;
        let held = self.holdings.hold(table, &reference, false);
        self.holdings.tables[table].marker.get_or_insert_with(|| Expr::column(table, &held, reference.ty.clone()));
        let value = self.holdings.in_batch(&event, None);
        let found_in = held_column(&value).filter(|_| is_searchable).map(|(table, name)| {
            let prefix = if table == 0 { 0 } else { binder.tables[table].alias.len() + 1 };
            (table, name[prefix..].to_owned())
        });
        // What a search has worked out is in none of its rows.
        let found_in = found_in.filter(|(table, name)| *table == 0 || !name.starts_with(&Search::HIT[..1]));
        let event = self.column_for(value, format!("the key of `{}`", binder.tables[table].alias));
        JoinKey { event, reference: held, collation, found_in }
    }
}

/// Whether one side of an equality has a value of its own for each group.
fn is_value_of(side: &Expr, group: &Expr) -> bool {
    match (&side.node, &side.args[..]) {
        _ if side.is_alike(group) => true,
        (Node::Call(Role::CollationKey, _), [text]) => is_value_of(text, group),
        (Node::Case, [_, value, otherwise]) => otherwise.is_null() && is_value_of(value, group),
        _ => {
            let inner = unconverted(side, side.ty.has_date());
            !inner.is_same(side) && is_value_of(inner, group)
        }
    }
}

/// The table and the batch's name of the column whose value this has, wherever it is not null.
fn held_column(value: &Expr) -> Option<(usize, &str)> {
    match (&value.node, &value.args[..]) {
        (Node::Column { table, name }, _) if *table == 0 || !name.starts_with('#') => Some((*table, name)),
        (Node::Raise, [value, _]) => held_column(value),
        (Node::Case, [_, value, otherwise]) if otherwise.is_null() => held_column(value),
        _ => None,
    }
}
