//! Subqueries that make one row of a table's many: by aggregates, by `ORDER BY ... LIMIT 1`, or by `DISTINCT ON`.

use arrow_schema::SortOptions;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, SelectItem, Spanned};
use tenon_core::{Error, Name, Result};

use super::binder::{Binder, Position};
use super::reduction::{Calls, Reduction};
use super::scope::{Item, Scope, Use, named};
use crate::expr::{Expr, Node};
use crate::search::{Aggregate, Fold, SortKey};

/// A subquery whose columns have been bound.
pub struct Subquery<'a, 's> {
    pub query: &'a ast::Query,
    pub select: &'a ast::Select,
    pub scope: &'s Scope<'s>,
    pub items: &'s mut Vec<Item>,
    /// The tables of its `FROM`.
    pub tables: std::ops::Range<usize>,
    pub purpose: Use,
}

impl Subquery<'_, '_> {
    /// The selected column that a clause means by its number, by its own words or, if it `takes_names`, by its name.
    fn selected(&self, syntax: &ast::Expr, name: Option<Name>) -> Option<&Expr> {
        let is_written_alike = |item: &SelectItem| matches!(item, SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } if expr == syntax);
        let at = match (syntax, name) {
            (ast::Expr::Value(value), _) => value.to_string().parse::<usize>().ok()?.checked_sub(1),
            (_, Some(name)) => named(self.items, &name).pop(),
            (ast::Expr::Identifier(_), None) => None,
            _ => self
                .select
                .projection
                .iter()
                .position(is_written_alike)
                .filter(|_| self.select.projection.len() == self.items.len()),
        };
        self.items.get(at?).map(|item| &item.value)
    }
}

impl<'a> Binder<'a> {
    /// Leaves in `conditions` those that its result has to meet. Those of a row are taken out, if it is reduced.
    pub(super) fn reduce(&mut self, subquery: Subquery<'a, '_>, conditions: &mut Vec<Expr>) -> Result<()> {
        let Subquery { query, select, scope, .. } = subquery;
        let table = subquery.tables.start;
        let refusal = |message: &str, help: &str| self.statement.script.refusal(&select.select_token.0, message, help);
        let is_limited = self.takes_one_row(query)?;
        let picks = (is_limited || is_distinct(select)) && subquery.purpose != Use::Nothing;
        let is_grouped = !group_by(select).is_empty() || select.having.is_some();
        let is_aggregated = is_grouped || self.calls.as_ref().is_some_and(|calls| !calls.aggregates.is_empty());
        if !is_aggregated
            && (!picks || (self.tables[table].position == Position::Exists && is_plainly_distinct(query, select)))
        {
            let sorted_at = query.order_by.as_ref().map(|order| self.statement.script.place(order.span()));
            self.tables[table].sorted_at = sorted_at.or(self.tables[table].sorted_at);
            return Ok(());
        } else if subquery.tables.len() > 1 {
            return Err(refusal(
                "a subquery that makes one row of many may read only one table",
                "join the others outside it",
            ));
        } else if self.tables[table].reduction.is_some() || picks && (is_grouped || (is_limited && is_distinct(select)))
        {
            return Err(refusal("this subquery reduces its rows twice", "keep one of GROUP BY, DISTINCT and LIMIT"));
        }

        let mut reduction = Reduction { conditions: std::mem::take(conditions), ..Default::default() };
        let aliases = Scope { columns: subquery.items.clone(), ..Default::default() };
        if let Some(having) = &select.having {
            let scope = Scope { outer: Some(&Scope { outer: scope.outer, ..aliases }), ..scope.clone() };
            conditions.push(self.condition(having, &scope)?);
        }
        reduction.aggregates = self.calls.take().map(|calls| calls.aggregates).unwrap_or_default();
        for syntax in group_by(select) {
            let is_own = |name: &Name| !named(&scope.columns, name).is_empty();
            let name = self.bare_name(syntax).filter(|name| !is_own(name));
            reduction.groups.push(self.of_clause(&subquery, syntax, name)?);
        }
        match &select.distinct {
            Some(ast::Distinct::On(all)) if !is_aggregated => {
                for syntax in all {
                    reduction.groups.push(self.of_clause(&subquery, syntax, self.bare_name(syntax))?);
                }
            }
            Some(ast::Distinct::Distinct) if !is_aggregated => {
                reduction.groups.extend(subquery.items.iter().map(|item| item.value.clone()))
            }
            _ => {}
        }
        if is_aggregated {
            let values = subquery.items.iter().map(|item| &item.value).chain(conditions.iter());
            if let Some(column) = values.filter_map(|value| reduction.ungrouped(table, value)).next() {
                return Err(column.refusal("this has many values in a group", "put it in GROUP BY, or in an aggregate"));
            }
        } else {
            reduction.order = Some(self.order_of(&subquery, &reduction.groups)?);
        }
        let is_in_any_order = reduction.order.as_ref().is_some_and(Vec::is_empty)
            || reduction.aggregates.iter().any(|own| own.is_ordered() && own.order.is_empty());
        if let Some(place) = self.tables[table].sorted_at.filter(|_| is_in_any_order) {
            return Err(Error::spec(
                place,
                "whether this order reaches the outer subquery depends on the database's plan",
            )
            .with_help(
                "move it into the aggregate, as in json_agg(l ORDER BY line), or beside the LIMIT or DISTINCT ON",
            ));
        }
        for item in subquery.items.iter_mut().filter(|_| subquery.purpose == Use::Columns) {
            item.value = self.library.materialised(item.value.clone());
        }
        self.tables[table].reduction = Some(reduction);
        Ok(())
    }

    fn bare_name(&self, syntax: &ast::Expr) -> Option<Name> {
        if let ast::Expr::Identifier(name) = syntax { Some(self.statement.name(name)) } else { None }
    }

    fn of_clause(&mut self, subquery: &Subquery<'a, '_>, syntax: &'a ast::Expr, name: Option<Name>) -> Result<Expr> {
        subquery.selected(syntax, name).cloned().map_or_else(|| self.expression(syntax, subquery.scope), Ok)
    }

    fn order_of(&mut self, subquery: &Subquery<'a, '_>, groups: &[Expr]) -> Result<Vec<SortKey>> {
        let keys = match subquery.query.order_by.as_ref().map(|order| &order.kind) {
            Some(ast::OrderByKind::Expressions(keys)) => &keys[..],
            _ => &[],
        };
        let mut order = Vec::new();
        for key in keys {
            let value = self.of_clause(subquery, &key.expr, self.bare_name(&key.expr))?;
            if value.tables != 0 && !groups.iter().any(|group| group.is_alike(&value)) {
                order.push(self.sort_key(value, key.options.clone())?);
            }
        }
        Ok(order)
    }

    fn sort_key(&self, value: Expr, ast::OrderByOptions { sort, nulls_first }: ast::OrderByOptions) -> Result<SortKey> {
        if self.is_untyped(&value) {
            let message = "this column has no type, and as text 10 would come before 9";
            return Err(value.refusal(message, "declare its type in `columns`, or cast it"));
        } else if matches!(sort, Some(ast::OrderBySort::Using(_))) {
            return Err(value.refusal("Tenon does not order with USING", "write ASC or DESC"));
        }
        let descending = sort == Some(ast::OrderBySort::Desc);
        let nulls_first = nulls_first.unwrap_or(descending != self.library.is_mysql());
        let key = self.library.sort_key(self.library.materialised(value.clone()))?;
        Ok(SortKey { key, value, options: SortOptions { descending, nulls_first } })
    }

    fn takes_one_row(&self, query: &ast::Query) -> Result<bool> {
        let count = match (&query.limit_clause, &query.fetch) {
            (None, None) => return Ok(false),
            (Some(ast::LimitClause::LimitOffset { limit, offset: None, .. }), None) => {
                limit.as_ref().map(ToString::to_string)
            }
            (None, Some(ast::Fetch { with_ties: false, percent: false, quantity })) => {
                Some(quantity.as_ref().map_or("1".to_owned(), ToString::to_string))
            }
            _ => None,
        };
        let help = "write LIMIT 1, or collect several rows with array_agg";
        let refusal = || self.statement.script.refusal(query, "a subquery can give only its first row", help);
        count.filter(|count| count == "1").map(|_| true).ok_or_else(refusal)
    }

    /// Returns its result for the subquery that is being bound.
    pub(super) fn aggregate(&mut self, name: &Name, function: &'a ast::Function, scope: &Scope<'_>) -> Result<Expr> {
        let mut calls = self.calls.take().ok_or_else(|| {
            Error::spec(
                name.span,
                format!("`{name}` makes one row of many, and each row of a target belongs to one of the stream"),
            )
            .with_help(
                "select it in a subquery of the table that has the many rows, or aggregate when you read the target",
            )
        })?;
        let result = self.call(name, function, scope, &mut calls);
        self.calls = Some(calls);
        result.map(|result| result.at(name.span))
    }

    fn call(&mut self, name: &Name, function: &'a ast::Function, scope: &Scope<'_>, calls: &mut Calls) -> Result<Expr> {
        let odd_form = || {
            Error::spec(name.span, format!("Tenon does not take this form of `{name}`"))
                .with_help("it takes DISTINCT, ORDER BY and FILTER (WHERE ...)")
        };
        let ast::FunctionArguments::List(list) = &function.args else { return Err(odd_form()) };
        let mut args = Vec::new();
        for arg in &list.args {
            args.push(match arg {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) => self.row_or_value(arg, scope)?,
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if name.value == "count" => Expr::flag(true),
                FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) => {
                    self.whole_row(&self.statement.table_name(table), scope)?
                }
                _ => return Err(odd_form()),
            });
        }
        if let Some(outer) = args.first().filter(|arg| arg.tables != 0 && arg.tables >> calls.table & 1 == 0) {
            return Err(outer.refusal("this aggregates the outer query", "aggregate a column of the subquery's table"));
        }
        let filter = function.filter.as_ref().map(|filter| self.condition(filter, scope)).transpose()?;
        let mut order = Vec::new();
        for clause in &list.clauses {
            let FunctionArgumentClause::OrderBy(keys) = clause else { return Err(odd_form()) };
            for key in keys {
                let value = self.expression(&key.expr, scope)?;
                order.push(self.sort_key(value, key.options.clone())?);
            }
        }
        let is_distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
        let by_value = |sort| self.sort_key(args[0].clone(), ast::OrderByOptions { sort, nulls_first: None });
        self.library.aggregate(name, &args, &mut |fold, value, ty| {
            let distinct = is_distinct.then(|| self.library.equality_key(args[0].clone())).transpose()?;
            let order = match fold {
                Fold::Extreme { is_greatest } => vec![by_value(is_greatest.then_some(ast::OrderBySort::Desc))?],
                Fold::List | Fold::Join(_) if is_distinct && order.is_empty() => vec![by_value(None)?],
                _ => order.clone(),
            };
            let number = calls.aggregates.len();
            let name = crate::search::Search::result_name(number);
            calls.aggregates.push(Aggregate {
                name,
                fold,
                value,
                filter: filter.clone(),
                order,
                distinct,
                ty: ty.clone(),
            });
            Ok(Expr::new(Node::Result { table: calls.table, number }, ty, Vec::new()))
        })
    }
}

fn group_by(select: &ast::Select) -> &[ast::Expr] {
    if let ast::GroupByExpr::Expressions(all, _) = &select.group_by { all } else { &[] }
}

fn is_distinct(select: &ast::Select) -> bool {
    matches!(select.distinct, Some(ast::Distinct::Distinct | ast::Distinct::On(_)))
}

/// That makes no difference to `IN`.
fn is_plainly_distinct(query: &ast::Query, select: &ast::Select) -> bool {
    select.distinct == Some(ast::Distinct::Distinct) && query.limit_clause.is_none() && query.fetch.is_none()
}
