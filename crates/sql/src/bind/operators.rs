//! The operators that stand between two operands.

use sqlparser::ast::{self, BinaryOperator};
use tenon_core::Result;
use tenon_core::catalog::TextType;

use super::binder::Binder;
use super::scope::Scope;
use crate::expr::{Comparison, Expr, Operator};
use crate::functions::Path;
use crate::types::{Claim, Text, Type};

impl<'a> Binder<'a> {
    pub(super) fn binary(
        &mut self,
        left: &'a ast::Expr,
        op: &BinaryOperator,
        right: &'a ast::Expr,
        scope: &Scope<'_>,
    ) -> Result<Expr> {
        let left = self.expression(left, scope)?;
        let right = self.expression(right, scope)?;
        if *op == BinaryOperator::Eq {
            return self.equality(left, right);
        }
        let sql = &self.library;
        let arrow = if sql.is_mysql() { Path::Dollar } else { Path::Step };
        match op {
            BinaryOperator::NotEq => sql.compare(Comparison::Unequal, left, right),
            BinaryOperator::Lt => sql.compare(Comparison::Less, left, right),
            BinaryOperator::LtEq => sql.compare(Comparison::AtMost, left, right),
            BinaryOperator::Gt => sql.compare(Comparison::Greater, left, right),
            BinaryOperator::GtEq => sql.compare(Comparison::AtLeast, left, right),
            BinaryOperator::Spaceship if sql.is_mysql() => sql.is_same(left, right),
            BinaryOperator::Xor if sql.is_mysql() => {
                sql.compare(Comparison::Unequal, sql.condition(left)?, sql.condition(right)?)
            }
            BinaryOperator::Plus => sql.arithmetic(Operator::Add, left, right),
            BinaryOperator::Minus => sql.arithmetic(Operator::Subtract, left, right),
            BinaryOperator::Multiply => sql.arithmetic(Operator::Multiply, left, right),
            BinaryOperator::Divide => sql.arithmetic(Operator::Divide, left, right),
            BinaryOperator::Modulo => sql.arithmetic(Operator::Remainder, left, right),
            BinaryOperator::MyIntegerDivide => sql.arithmetic(Operator::Quotient, left, right),
            BinaryOperator::StringConcat if sql.is_mysql() => {
                Err(right.refusal("what `||` means depends on the server's `sql_mode`", "write CONCAT(...) or OR"))
            }
            BinaryOperator::StringConcat => sql.append(left, right),
            BinaryOperator::Arrow => sql.json_member(left, arrow, right),
            BinaryOperator::LongArrow => sql.json_unquote(sql.json_member(left, arrow, right)?),
            BinaryOperator::HashArrow => sql.json_member(left, Path::List, right),
            BinaryOperator::HashLongArrow => sql.json_unquote(sql.json_member(left, Path::List, right)?),
            BinaryOperator::Custom(own) if own == "<<=" => sql.is_within(left, right, false),
            BinaryOperator::Custom(own) if own == ">>=" => sql.is_within(right, left, false),
            BinaryOperator::PGBitwiseShiftLeft if !left.ty.is_number() => sql.is_within(left, right, true),
            BinaryOperator::PGBitwiseShiftRight if !left.ty.is_number() => sql.is_within(right, left, true),
            _ => {
                Err(left
                    .refusal(format!("Tenon does not have the operator {op}"), "docs/query.md lists those that it has"))
            }
        }
    }

    /// It may become a join's key, for which the spec and untyped files have rules of their own.
    pub(super) fn equality(&mut self, left: Expr, right: Expr) -> Result<Expr> {
        let sql = &self.library;
        let mut sides = [left, right];
        let may_be_key = sides.iter().all(|side| side.tables != 0) && sides[0].tables & sides[1].tables == 0;
        if let Some(at) =
            (0..2).find(|&at| may_be_key && self.is_untyped(&sides[at]) && sides[1 - at].ty.text().is_none())
        {
            let typed = sides[1 - at].clone();
            let ty = if typed.ty.is_exact() { Type::Numeric { whole: None, scale: None } } else { typed.ty.clone() };
            let equality = sql.compare(Comparison::Equal, sql.cast_to(sides[at].clone(), ty)?, typed)?;
            self.untyped_equalities.push((equality.clone(), sides));
            return Ok(equality);
        }
        let is_by_bytes = |side: &Expr| self.column_of(side).is_some_and(|(table, _)| table.compares_keys_by_bytes);
        if may_be_key && sides.iter().any(is_by_bytes) && sides.iter().all(|side| side.ty.text().is_some()) {
            let collation = if sql.is_mysql() { "binary" } else { "C" }.into();
            let bytes = Type::Text(Text { kind: TextType::Text, collation, claim: Claim::Explicit });
            sides = sides.map(|side| side.retyped(bytes.clone()));
        }
        let [left, right] = sides;
        sql.compare(Comparison::Equal, left, right)
    }
}
