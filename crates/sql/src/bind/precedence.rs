//! The parser ranks a few operators otherwise than the databases do. Where that shows in the tree, brackets are asked for.

use sqlparser::ast::{self, BinaryOperator, UnaryOperator};
use tenon_core::Result;

use super::binder::Binder;

const SUM: u8 = 9;

struct Operation<'a> {
    /// A higher one binds more tightly.
    rank: u8,
    /// The operands that stand open at its two ends.
    left: Option<&'a ast::Expr>,
    right: Option<&'a ast::Expr>,
}

fn operation(expr: &ast::Expr, is_mysql: bool) -> Option<Operation<'_>> {
    use ast::Expr as E;
    let is = if is_mysql { 6 } else { 5 };
    let (rank, left, right) = match expr {
        E::BinaryOp { left, op, right } => {
            let rank = match op {
                BinaryOperator::Or => 1,
                BinaryOperator::Xor => 2,
                BinaryOperator::And => 3,
                BinaryOperator::Eq | BinaryOperator::NotEq | BinaryOperator::Spaceship => 6,
                BinaryOperator::Lt | BinaryOperator::LtEq | BinaryOperator::Gt | BinaryOperator::GtEq => 6,
                BinaryOperator::Plus | BinaryOperator::Minus => SUM,
                BinaryOperator::Multiply
                | BinaryOperator::Divide
                | BinaryOperator::Modulo
                | BinaryOperator::MyIntegerDivide => 10,
                BinaryOperator::Arrow | BinaryOperator::LongArrow if is_mysql => 15,
                _ => 8,
            };
            (rank, Some(left), Some(right))
        }
        E::UnaryOp { op: UnaryOperator::Not, expr } => (4, None, Some(expr)),
        E::UnaryOp { expr, .. } => (13, None, Some(expr)),
        E::IsNull(expr)
        | E::IsNotNull(expr)
        | E::IsTrue(expr)
        | E::IsNotTrue(expr)
        | E::IsFalse(expr)
        | E::IsNotFalse(expr) => (is, Some(expr), None),
        E::IsDistinctFrom(left, right) | E::IsNotDistinctFrom(left, right) => (is, Some(left), Some(right)),
        E::In { expr, .. } => (7, Some(expr), None),
        E::Between { expr, high, .. } => (7, Some(expr), Some(high)),
        E::Like { expr, pattern, .. } | E::ILike { expr, pattern, .. } => (7, Some(expr), Some(pattern)),
        E::AtTimeZone { timestamp, time_zone } => (11, Some(timestamp), Some(time_zone)),
        _ => return None,
    };
    Some(Operation { rank, left: left.map(Box::as_ref), right: right.map(Box::as_ref) })
}

impl Binder<'_> {
    pub(super) fn check_precedence(&self, expr: &ast::Expr) -> Result<()> {
        let of = |expr| operation(expr, self.library.is_mysql());
        let Some(own) = of(expr) else { return Ok(()) };
        let least_on_the_right = own.rank + u8::from(own.left.is_some());
        let left = own.left.filter(|left| of(left).is_some_and(|left| left.right.is_some() && left.rank < own.rank));
        let right = own
            .right
            .filter(|right| of(right).is_some_and(|right| right.left.is_some() && right.rank < least_on_the_right));
        // MySQL adds a leading interval last, which matters at the end of a month.
        let first = own.left.and_then(of).and_then(|sum| sum.left);
        let is_added_last = self.library.is_mysql() && own.rank == SUM && matches!(first, Some(ast::Expr::Interval(_)));
        match left.or(right).or(own.left.filter(|_| is_added_last)) {
            Some(operand) => {
                Err(self.statement.script.refusal(operand, "the order of these operators is not clear", "add brackets"))
            }
            None => Ok(()),
        }
    }
}
