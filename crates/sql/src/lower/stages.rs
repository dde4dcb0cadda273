use tenon_core::catalog::Catalog;
use tenon_core::{Error, Name, Result, types};

use super::holding::{Holding, Holdings};
use super::keys::{Part, conjuncts};
use super::query::{Join, JoinKey, JoinKind, Query, Stage, UsedTable};
use crate::bind::{Binder, BoundTable, Position, Tables};
use crate::expr::{Expr, Node};
use crate::functions::{Library, all_of};
use crate::statement::{Statement, with_deep_stack};
use crate::types::Type;

impl Statement {
    pub fn bind(&self, catalog: &dyn Catalog, tables: &mut dyn Tables) -> Result<Query> {
        let mut binder = Binder {
            statement: self,
            library: Library::new(catalog)?,
            catalog: tables,
            tables: Vec::new(),
            untyped_equalities: Vec::new(),
            spellings: Default::default(),
            written: Vec::new(),
            named: Vec::new(),
            depth: 0,
        };
        let (outputs, filters) = with_deep_stack(|| binder.whole())?;
        let holdings = Holdings { tables: binder.tables.iter().map(|_| Holding::default()).collect(), binder: &binder };
        Lowering { holdings, filters: conjuncts(&filters), stages: Vec::new(), computed: 0 }.lower(outputs)
    }
}

struct Lowering<'a> {
    holdings: Holdings<'a>,
    /// Those that have no stage yet.
    filters: Vec<Expr>,
    stages: Vec<Stage>,
    computed: usize,
}

impl Lowering<'_> {
    fn lower(mut self, outputs: Vec<(Name, Expr)>) -> Result<Query> {
        let binder = self.holdings.binder;
        // A fault counts only for a row that every join and every other condition has kept.
        let mut raising = Vec::new();
        for table in 0..binder.tables.len() {
            if table > 0 {
                self.join(table)?;
            }
            for condition in Vec::from_iter(self.filters.extract_if(.., |condition| condition.tables >> table <= 1)) {
                let condition = self.holdings.in_batch(&condition, None);
                raising
                    .extend(condition.may_fail.then(|| Stage::Filter { condition: condition.clone(), raises: true }));
                self.stages.push(Stage::Filter { condition, raises: false });
            }
        }
        self.stages.append(&mut raising);
        let outputs = Vec::from_iter(outputs.into_iter().map(|(name, value)| {
            let value = self.holdings.in_batch(&value, None);
            let column = self.column_for(value, format!("column `{name}`"));
            (name, column)
        }));
        Ok(self.finish(outputs))
    }

    /// Adds a stage, unless the batch has the value already.
    fn column_for(&mut self, value: Expr, purpose: String) -> String {
        if let Some(name) = value.as_column() {
            return name.to_owned();
        }
        self.computed += 1;
        let name = format!("#{}", self.computed);
        self.stages.push(Stage::Compute { name: name.clone(), value, purpose });
        name
    }

    fn join(&mut self, table: usize) -> Result<()> {
        let binder = self.holdings.binder;
        let BoundTable { alias, position, conditions, .. } = &binder.tables[table];
        let conditions = match position {
            Position::Inner => Vec::from_iter(self.filters.extract_if(.., |condition| condition.tables >> table == 1)),
            Position::Left | Position::Exists => conjuncts(conditions),
        };
        let mut parts = Vec::new();
        let mut further = Vec::new();
        for condition in conditions {
            let is_own = condition.tables == 1 << table && !self.reads_message_key(table, &condition);
            match binder.key_part(table, &condition)? {
                Some(part)
                    if part.reference.as_column().is_some() || !self.reads_message_key(table, &part.reference) =>
                {
                    parts.push(part)
                }
                _ if condition.tables >> table > 1 => {
                    return Err(condition.refusal(
                        "this subquery depends on the table that it decides on",
                        "move it to the outer WHERE",
                    ));
                }
                _ if is_own && (!condition.may_fail || *position == Position::Exists) => {
                    self.holdings.tables[table].filter(&condition)
                }
                // A row on which it fails is held, so that an event which needs it fails.
                _ if is_own => {
                    self.holdings.tables[table].filter(&Expr::new(Node::Lenient, Type::Bool, vec![condition.clone()]));
                    further.push(condition);
                }
                _ => further.push(condition),
            }
        }
        if parts.is_empty() {
            return Err(Error::spec(
                alias.span,
                format!("`{alias}` has no equality with an earlier table, so its rows cannot be looked up"),
            )
            .with_help("add one such as c.id = o.customer_id, of a type that is no float"));
        }
        let is_unique = binder.is_unique(table, &parts, &self.holdings.tables[table].filters);
        let kind = match (position, further.iter().find(|condition| condition.tables >> table == 1)) {
            (Position::Exists, None) => JoinKind::Any,
            (Position::Exists, Some(condition)) if !is_unique => {
                let help = "compare the two tables only by equality, or look the row up by a unique key";
                return Err(condition.refusal("Tenon cannot test this for each of a key's rows", help));
            }
            (Position::Inner, _) => JoinKind::Inner,
            _ => JoinKind::Left,
        };
        if kind != JoinKind::Any && !is_unique {
            binder.check_is_to_one(table, &parts)?;
        }
        let keys = parts.into_iter().map(|part| self.key(table, part)).collect();
        self.stages.push(Stage::Join(Join { table, kind, keys, selected: Default::default(), derivation: None }));
        if kind == JoinKind::Inner {
            self.filters.append(&mut further);
        } else if !further.is_empty() {
            let mut all = vec![self.holdings.hit(table)];
            all.extend(further.iter().map(|condition| self.holdings.in_batch(condition, Some(table))));
            let name = self.column_for(all_of(all), format!("the conditions of `{alias}`"));
            self.holdings.tables[table].verdict = Some(Expr::column(table, &name, Type::Bool));
        }
        Ok(())
    }

    /// It is not among the columns, so nothing can be derived from it.
    fn reads_message_key(&self, table: usize, expr: &Expr) -> bool {
        self.holdings.binder.tables[table].relation.message_key.is_some_and(|name| expr.inputs().contains(name))
    }

    fn key(&mut self, table: usize, Part { event, reference, collation, is_searchable }: Part) -> JoinKey {
        let binder = self.holdings.binder;
        let held = self.holdings.hold(table, &reference, false);
        self.holdings.tables[table].marker.get_or_insert_with(|| Expr::column(table, &held, reference.ty.clone()));
        let value = self.holdings.in_batch(&event, None);
        let found_in = held_column(&value).filter(|_| is_searchable).map(|(table, name)| {
            let prefix = if table == 0 { 0 } else { binder.tables[table].alias.len() + 1 };
            (table, name[prefix..].to_owned())
        });
        let event = self.column_for(value, format!("the key of `{}`", binder.tables[table].alias));
        JoinKey { event, reference: held, collation, found_in }
    }

    fn finish(mut self, outputs: Vec<(Name, String)>) -> Query {
        let Holdings { binder, tables: mut holdings } = self.holdings;
        let default = binder.library.default_text();
        let mut essence = binder.statement.words.clone();
        essence.extend(
            outputs.iter().filter(|_| binder.tables[0].relation.is_in_catalog).map(|(name, _)| name.value.clone()),
        );
        let zone = binder.library.uses_time_zone.get().then(|| binder.library.session.time_zone.clone());
        essence.extend(zone.clone());
        for (at, (BoundTable { relation, .. }, holding)) in binder.tables.iter().zip(&mut holdings).enumerate() {
            for column in relation.table.columns.iter().filter(|_| relation.is_in_catalog) {
                let name = column.field.name();
                let ty = Type::of(column, &default);
                if at > 0 && relation.table.primary_key.contains(name) {
                    holding.hold_as_it_is(&Expr::column(at, name, ty.clone()));
                }
                let collation = ty.text().map_or("", |text| &text.collation);
                essence.extend(
                    holding
                        .read
                        .contains(name)
                        .then(|| format!("{name} {} {collation}", types::name(column.field.data_type()))),
                );
            }
        }
        for stage in &mut self.stages {
            if let Stage::Join(join) = stage {
                join.selected = holdings[join.table].selected.clone();
                let written = binder.written.iter().filter(|(tables, _)| tables >> join.table & 1 == 1);
                let essence = written.map(|(_, text)| text.clone()).chain(zone.clone());
                join.derivation = holdings[join.table].derivation(essence.collect());
            }
        }
        let used = |(table, holding): (&BoundTable, Holding)| UsedTable {
            alias: table.alias.clone(),
            columns: holding.read,
            takes_all: table.takes_all,
        };
        let tables = binder.tables.iter().zip(holdings).map(used).collect();
        Query { tables, stages: self.stages, outputs, essence, for_database: binder.for_database() }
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
