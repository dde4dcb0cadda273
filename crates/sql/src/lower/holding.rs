//! Decides what is held of each reference, and has expressions read that.
//!
//! Whatever depends on one followed table alone is evaluated as its rows come, so that its mirror never has the inputs. That
//! may fail on a row which no event needs, so the fault is held beside the value, and raised where the value is used.

use std::collections::BTreeSet;

use super::query::{Derivation, Derived};
use crate::bind::{Binder, Position, Reduction};
use crate::expr::{Expr, Node};
use crate::functions::{all_of, case, is_present};
use crate::search::{Aggregate, Search, SortKey};
use crate::types::Type;

#[derive(Default)]
pub struct Holding {
    /// The table's own columns that are read.
    pub read: BTreeSet<String>,
    /// Those that are held as they are.
    plain: Vec<Derived>,
    /// Each with the expression of the query that it is for.
    computed: Vec<(Expr, Derived)>,
    /// The held columns that a hit adds to the batch, and those that its search reads.
    pub selected: BTreeSet<String>,
    pub searched: BTreeSet<String>,
    /// Set if its join has one, with the aggregates and the columns that are used so far.
    pub search: Option<Search>,
    pub filters: Vec<Expr>,
    /// A held column that no hit has a null in.
    pub marker: Option<Expr>,
    /// The batch's column that says whether a hit met the further conditions of a left join.
    pub verdict: Option<Expr>,
}

impl Holding {
    pub fn filter(&mut self, condition: &Expr) {
        self.read.extend(condition.inputs());
        self.filters.push(with_a_row(condition));
    }

    pub fn hold_as_it_is(&mut self, column: &Expr) {
        for name in column.inputs() {
            if self.plain.iter().all(|own| own.name != name) {
                self.plain.push(Derived { name: name.clone(), value: column.clone(), is_fault: false });
            }
            self.read.insert(name);
        }
    }

    /// `essence` is what the structure of its expressions does not show.
    pub fn derivation(&self, mut essence: Vec<String>) -> Option<Derivation> {
        let columns =
            Vec::from_iter(self.plain.iter().chain(self.computed.iter().map(|(_, derived)| derived)).cloned());
        essence.extend(columns.iter().map(|column| format!("{} {}", column.name, column.value.structure())));
        essence.extend(self.filters.iter().map(Expr::structure));
        let filter = (!self.filters.is_empty()).then(|| all_of(self.filters.clone()));
        (filter.is_some() || !self.computed.is_empty()).then_some(Derivation { filter, columns, essence })
    }
}

pub struct Holdings<'a> {
    pub binder: &'a Binder<'a>,
    pub tables: Vec<Holding>,
    /// The table whose search an expression is being lowered for.
    pub searching: Option<usize>,
}

impl Holdings<'_> {
    /// Returns the name of the held column that has an expression of one table, or its faults.
    pub fn hold(&mut self, table: usize, expr: &Expr, is_fault: bool) -> String {
        let holding = &mut self.tables[table];
        if let Some(name) = expr.as_column() {
            holding.hold_as_it_is(expr);
            return name.to_owned();
        }
        if let Some((_, known)) =
            holding.computed.iter().find(|(own, known)| own.is_same(expr) && known.is_fault == is_fault)
        {
            return known.name.clone();
        }
        let mut name = format!("_{}", holding.computed.len() + 1);
        while self.binder.tables[table].relation.table.columns.iter().any(|column| *column.field.name() == name) {
            name.insert(0, '_');
        }
        holding.read.extend(expr.inputs());
        holding.computed.push((expr.clone(), Derived { name: name.clone(), value: with_a_row(expr), is_fault }));
        name
    }

    /// The batch's column that a hit fills from a held one.
    pub fn select(&mut self, table: usize, held: &str, ty: Type) -> Expr {
        let holding = &mut self.tables[table];
        if self.searching == Some(table) { &mut holding.searched } else { &mut holding.selected }
            .insert(held.to_owned());
        self.added(table, held, ty)
    }

    fn added(&self, table: usize, name: &str, ty: Type) -> Expr {
        Expr::column(table, &format!("{}.{name}", self.binder.tables[table].alias), ty)
    }

    /// A value that the table's search has given, which fails where that did.
    pub fn with_faults(&self, table: usize, value: Expr) -> Expr {
        let may_fail =
            self.searching != Some(table) && self.tables[table].search.as_ref().is_some_and(|own| own.may_fail);
        let fault = self.added(table, Search::FAULT, Type::Unknown);
        if may_fail { Expr::new(Node::Raise, value.ty.clone(), vec![value, fault]) } else { value }
    }

    /// Whether the join has found a row.
    pub fn hit(&mut self, table: usize) -> Expr {
        if self.binder.tables[table].reduction.as_ref().is_some_and(Reduction::always_has_a_row) {
            return Expr::flag(true);
        } else if self.tables[table].search.is_some() {
            return self.with_faults(table, is_present(self.added(table, Search::HIT, Type::Bool)));
        }
        let marker = self.tables[table].marker.clone().unwrap_or_else(|| Expr::null(Type::Bool));
        is_present(marker.as_column().map_or(marker.clone(), |held| self.select(table, held, marker.ty.clone())))
    }

    /// The same expression over an event and one of the table's rows.
    pub fn in_search(&mut self, expr: &Expr, table: usize) -> Expr {
        let outer = self.searching.replace(table);
        let lowered = self.in_batch(expr, Some(table));
        self.searching = outer;
        lowered
    }

    pub fn keys_in_search(&mut self, keys: &[SortKey], table: usize) -> Vec<SortKey> {
        keys.iter().map(|own| SortKey { key: self.in_search(&own.key, table), ..own.clone() }).collect()
    }

    /// An aggregate is worked out, and its inputs are held, only if something reads it.
    fn result(&mut self, table: usize, own: &Aggregate, joining: Option<usize>) -> Expr {
        let lowered = Aggregate {
            value: self.in_search(&own.value, table),
            filter: own.filter.as_ref().map(|filter| self.in_search(filter, table)),
            distinct: own.distinct.as_ref().map(|key| self.in_search(key, table)),
            order: self.keys_in_search(&own.order, table),
            ..own.clone()
        };
        if let Some(search) = &mut self.tables[table].search
            && search.aggregates.iter().all(|known| known.name != own.name)
        {
            search.aggregates.push(lowered);
        }
        let value = self.with_faults(table, self.added(table, &own.name, own.ty.clone()));
        match self.tables[table].verdict.clone().filter(|_| joining != Some(table)) {
            Some(verdict) => case([(verdict, value)], Expr::null(own.ty.clone())),
            None => value,
        }
    }

    /// The same expression over the batch's columns. Table `joining` has a row, whatever its further conditions say.
    pub fn in_batch(&mut self, expr: &Expr, joining: Option<usize>) -> Expr {
        let binder = self.binder;
        if let Node::Result { table, number } = expr.node
            && let Some(reduction) = &binder.tables[table].reduction
        {
            return self.result(table, &reduction.aggregates[number], joining).at(expr.span);
        }
        let table = expr.tables.trailing_zeros() as usize;
        let is_of_one_row = expr.tables.is_power_of_two() && table > 0 && !expr.reads_results;
        if is_of_one_row
            && (expr.args.is_empty() || (binder.tables[table].relation.is_in_catalog && !expr.is_implicit()))
        {
            return self.held(table, expr, joining);
        }
        self.tables[0].read.extend(expr.as_column().map(str::to_owned));
        match expr.tables == 0 || expr.args.is_empty() {
            true => expr.clone(),
            false => expr.with_args(expr.args.iter().map(|arg| self.in_batch(arg, joining)).collect()),
        }
    }

    fn held(&mut self, table: usize, expr: &Expr, joining: Option<usize>) -> Expr {
        let mut value = with_a_row(expr);
        let is_constant = value.tables == 0;
        if !is_constant {
            let name = self.hold(table, expr, false);
            value = self.select(table, &name, expr.ty.clone());
        }
        if !is_constant && expr.may_fail {
            let name = self.hold(table, expr, true);
            value = Expr::new(Node::Raise, expr.ty.clone(), vec![value, self.select(table, &name, Type::Unknown)]);
        }
        value = self.with_faults(table, value);
        let otherwise = replacing_leaves(expr, &|leaf| Expr::null(leaf.ty.clone()));
        let verdict = self.tables[table].verdict.clone();
        let is_sure = self.binder.tables[table].position == Position::Inner || joining == Some(table);
        if is_sure || (verdict.is_none() && otherwise.is_null() && !is_constant) {
            return value.at(expr.span);
        }
        case([(verdict.unwrap_or_else(|| self.hit(table)), value)], otherwise).at(expr.span)
    }
}

/// For where its one table has a row.
fn with_a_row(expr: &Expr) -> Expr {
    replacing_leaves(expr, &|leaf| {
        if matches!(leaf.node, Node::Found { .. }) { Expr::flag(true) } else { leaf.clone() }
    })
}

fn replacing_leaves(expr: &Expr, replace: &dyn Fn(&Expr) -> Expr) -> Expr {
    match expr.args.is_empty() {
        _ if expr.tables == 0 => expr.clone(),
        true => replace(expr),
        false => expr.with_args(expr.args.iter().map(|arg| replacing_leaves(arg, replace)).collect()),
    }
}
