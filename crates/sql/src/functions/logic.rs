//! Three-valued logic, and the expressions that choose among values.

use std::sync::Arc;

use arrow_arith::boolean::{is_not_null, not};
use arrow_array::cast::AsArray;
use tenon_core::Result;

use super::library::{Library, wrong_type};
use crate::expr::{Comparison, Expr, Node};
use crate::kernel::{columns, flags, unchanged};
use crate::types::Type;

pub fn all_of(conditions: Vec<Expr>) -> Expr {
    connected(Node::And, conditions, true)
}

pub fn any_of(conditions: Vec<Expr>) -> Expr {
    connected(Node::Or, conditions, false)
}

fn connected(node: Node, conditions: Vec<Expr>, if_none: bool) -> Expr {
    match &conditions[..] {
        [] => Expr::flag(if_none),
        [one] => one.clone(),
        _ => Expr::new(node, Type::Bool, conditions),
    }
}

pub fn negated(condition: Expr) -> Expr {
    Expr::function("not", Type::Bool, [condition], columns(|args| Ok(Arc::new(not(args[0].array.as_boolean())?))))
}

pub fn is_present(value: Expr) -> Expr {
    Expr::function("is_not_null", Type::Bool, [value], columns(|args| Ok(Arc::new(is_not_null(&args[0].array)?))))
}

pub fn is_true(condition: Expr) -> Expr {
    Expr::function("is_true", Type::Bool, [condition], flags(|row| Some(row.flag(0) == Some(true))))
}

/// The values have one type already.
pub fn case(branches: impl IntoIterator<Item = (Expr, Expr)>, otherwise: Expr) -> Expr {
    let mut args = Vec::from_iter(branches.into_iter().flat_map(<[Expr; 2]>::from));
    let is_loose = args.iter().any(|arg| arg.ty.is_loose());
    let ty = otherwise.ty.clone().loosened(is_loose);
    args.push(otherwise);
    Expr::new(Node::Case, ty, args)
}

impl Library<'_> {
    pub fn condition(&self, expr: Expr) -> Result<Expr> {
        match expr.ty {
            Type::Bool | Type::Null | Type::Unknown => self.convert(expr, &Type::Bool),
            Type::Numeric { .. } if self.is_mysql() => {
                let is_nonzero = flags(|row| Some(row.text(0)?.contains(|digit| ('1'..='9').contains(&digit))));
                Ok(expr.implicit(Type::Bool, is_nonzero))
            }
            _ if self.is_mysql() && expr.ty.is_number() => self.compare(Comparison::Unequal, expr, self.integer(0)),
            _ => Err(wrong_type(&expr, "a condition")),
        }
    }

    /// The last of the values is for all else.
    pub fn case(&self, conditions: Vec<Expr>, mut values: Vec<Expr>) -> Result<Expr> {
        let conditions =
            conditions.into_iter().map(|condition| self.condition(condition)).collect::<Result<Vec<_>>>()?;
        // That one has the first say in the type.
        values.rotate_right(1);
        let mut values = self.unify(values)?;
        let otherwise = values.remove(0);
        Ok(case(conditions.into_iter().zip(values), otherwise))
    }

    pub fn coalesce(&self, values: Vec<Expr>) -> Result<Expr> {
        let values = self.unify(values)?;
        let ty = values[0].ty.clone().loosened(values.iter().any(|value| value.ty.is_loose()));
        Ok(Expr::new(Node::Coalesce, ty, values))
    }

    pub fn null_if(&self, value: Expr, other: Expr) -> Result<Expr> {
        let is_equal = self.compare(Comparison::Equal, value.clone(), other.clone())?;
        // Postgres gives the value as its `=` took it.
        let value = match (&value.ty, &other.ty) {
            _ if self.is_mysql() => value,
            (Type::Int(own), Type::Decimal { .. } | Type::Numeric { .. }) => {
                value.clone().retyped(Type::exact(own.digits, 0))
            }
            (own, Type::Float { .. }) if own.is_exact() => self.convert(value, &Type::DOUBLE)?,
            (own, _) if own.is_open() => self.unify(vec![value, other])?.remove(0),
            _ => value,
        };
        Ok(case([(is_equal, Expr::null(value.ty.clone()))], value))
    }

    /// `GREATEST` is the first that is at least all others. Postgres passes over nulls, and MySQL gives null.
    pub fn extreme(&self, beats: Comparison, values: Vec<Expr>) -> Result<Expr> {
        if let Some(null) = values.iter().find(|value| self.is_mysql() && value.ty == Type::Null) {
            return Err(null.refusal("with this, the result is always null", "remove it"));
        }
        let mut values = if self.is_mysql() { self.comparable(values)? } else { self.unify(values)? };
        // Of texts that differ only in their padding, MySQL takes the last.
        if beats == Comparison::AtLeast && self.is_mysql() && !self.is_mariadb() && values[0].ty.text().is_some() {
            values.reverse();
        }
        let mut branches = Vec::new();
        for (at, value) in values.iter().enumerate() {
            let mut wins = vec![is_present(value.clone())];
            for other in values[..at].iter().chain(&values[at + 1..]) {
                let is_better = self.compare_exactly(beats, value.clone(), other.clone())?;
                wins.push(if self.is_mysql() { is_better } else { negated(is_true(negated(is_better))) });
            }
            branches.push((all_of(wins), value.clone()));
        }
        let chosen = case(branches, Expr::null(values[0].ty.clone()));
        // MySQL shows it with the digits of its type, whichever value it is.
        let is_marked = self.is_mysql() && !self.is_mariadb() && chosen.ty.is_exact();
        Ok(if is_marked { Expr::function("extreme", chosen.ty.clone(), [chosen], unchanged()) } else { chosen })
    }

    /// Equality under which two nulls are equal.
    pub fn is_same(&self, left: Expr, right: Expr) -> Result<Expr> {
        let are_null = negated(any_of(vec![is_present(left.clone()), is_present(right.clone())]));
        Ok(any_of(vec![is_true(self.compare(Comparison::Equal, left, right)?), are_null]))
    }
}
