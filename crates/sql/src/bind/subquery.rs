//! Subqueries in expressions. Each is a left join, and `EXISTS` and `IN` use only its hit or its miss.

use sqlparser::ast::{self, BinaryOperator, Spanned};
use tenon_core::Result;

use super::binder::{Binder, Position};
use super::scope::Scope;
use super::scope::Use;
use super::select::found;
use crate::expr::{Expr, Node};
use crate::functions::{all_of, any_of};

impl<'a> Binder<'a> {
    /// A condition of which it matters only whether it is true, so that a null may stand for false.
    pub(super) fn truth(&mut self, condition: &'a ast::Expr, scope: &Scope<'_>) -> Result<Expr> {
        match condition {
            ast::Expr::Nested(inner) => self.truth(inner, scope),
            ast::Expr::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. } => {
                self.connected(condition, scope, Self::truth)
            }
            ast::Expr::In { expr, target: ast::InTarget::Subquery(query), negated: false, .. } => {
                self.check_precedence(condition)?;
                self.is_in(expr, query, scope, false)
            }
            _ => self.condition(condition, scope),
        }
    }

    pub(super) fn condition(&mut self, condition: &'a ast::Expr, scope: &Scope<'_>) -> Result<Expr> {
        let bound = self.expression(condition, scope)?;
        self.library.condition(bound).and_then(Self::checked)
    }

    /// A run of `AND` or of `OR`, which may be long and counts as one level.
    pub(super) fn connected(
        &mut self,
        mut run: &'a ast::Expr,
        scope: &Scope<'_>,
        bind: fn(&mut Self, &'a ast::Expr, &Scope<'_>) -> Result<Expr>,
    ) -> Result<Expr> {
        let is_and = matches!(run, ast::Expr::BinaryOp { op: BinaryOperator::And, .. });
        let mut operands = Vec::new();
        while let ast::Expr::BinaryOp { left, op, right } = run
            && *op == if is_and { BinaryOperator::And } else { BinaryOperator::Or }
        {
            self.check_precedence(run)?;
            operands.push(&**right);
            run = left;
        }
        operands.push(run);
        let operands = operands.into_iter().rev().map(|operand| bind(self, operand, scope)).collect::<Result<_>>()?;
        Ok(if is_and { all_of(operands) } else { any_of(operands) })
    }

    pub(super) fn exists(&mut self, query: &'a ast::Query, scope: &Scope<'_>) -> Result<Expr> {
        let number = self.tables.len();
        let mut conditions = Vec::new();
        self.query(query, Some(scope), Position::Exists, Use::Nothing, &mut conditions)?;
        Ok(self.joined(number, conditions, found(number), query))
    }

    pub(super) fn scalar(&mut self, query: &'a ast::Query, scope: &Scope<'_>) -> Result<Expr> {
        let number = self.tables.len();
        let mut conditions = Vec::new();
        let items = self.query(query, Some(scope), Position::Left, Use::Values, &mut conditions)?;
        let [item] = &items[..] else {
            return Err(self.statement.script.refusal(
                query,
                "this subquery has several columns",
                "select one, or write a LEFT JOIN",
            ));
        };
        let value = self.if_found(number, item.value.clone())?;
        Ok(self.joined(number, conditions, value, query))
    }

    fn joined(&mut self, table: usize, conditions: Vec<Expr>, value: Expr, query: &ast::Query) -> Expr {
        self.tables[table].conditions = conditions;
        self.tables[table].is_subquery = true;
        value.at(self.statement.script.place(query.span()))
    }

    /// Whether a miss is false or null depends on all of the subquery's rows, unless neither side can be null.
    pub(super) fn is_in(
        &mut self,
        value: &'a ast::Expr,
        query: &'a ast::Query,
        scope: &Scope<'_>,
        tells_null: bool,
    ) -> Result<Expr> {
        let values = match value {
            ast::Expr::Tuple(parts) => &parts[..],
            one => std::slice::from_ref(one),
        };
        let values = values.iter().map(|value| self.expression(value, scope)).collect::<Result<Vec<_>>>()?;
        let number = self.tables.len();
        let mut conditions = Vec::new();
        let items = self.query(query, Some(scope), Position::Exists, Use::Values, &mut conditions)?;
        if items.len() != values.len() {
            return Err(self.statement.script.refusal(
                query,
                "this subquery has another number of columns",
                "select one for each value",
            ));
        }
        for (value, item) in values.into_iter().zip(items) {
            if let Some(side) = [&value, &item.value].into_iter().find(|side| tells_null && self.may_be_null(side)) {
                return Err(side.refusal(
                    "this can be null, and one null would change the answer for every row",
                    "write EXISTS or NOT EXISTS",
                ));
            }
            conditions.push(self.equality(value, item.value)?);
        }
        Ok(self.joined(number, conditions, found(number), query))
    }

    fn may_be_null(&self, expr: &Expr) -> bool {
        matches!(expr.node, Node::Column { table, .. } if self.tables[table].position == Position::Left)
            || self.column_of(expr).is_none_or(|(_, column)| column.is_nullable)
    }
}
