//! How a subquery makes one row of many.

use crate::expr::{Expr, Node};
use crate::search::{Aggregate, SortKey};

#[derive(Default)]
pub struct Reduction {
    /// What a row has to meet to take part.
    pub conditions: Vec<Expr>,
    /// It gives one row for each of these, or else one in all.
    pub groups: Vec<Expr>,
    /// Set if that row is the first in this order. Otherwise it is made by the aggregates.
    pub order: Option<Vec<SortKey>>,
    pub aggregates: Vec<Aggregate>,
}

impl Reduction {
    /// Aggregates give a row even of none.
    pub fn always_has_a_row(&self) -> bool {
        self.groups.is_empty() && self.order.is_none()
    }

    /// The first column of this table that it reads outside of the groups' expressions.
    pub fn ungrouped<'e>(&self, table: usize, value: &'e Expr) -> Option<&'e Expr> {
        match value.node {
            _ if value.tables >> table & 1 == 0 || self.groups.iter().any(|group| group.is_alike(value)) => None,
            Node::Column { .. } => Some(value),
            _ => value.args.iter().find_map(|arg| self.ungrouped(table, arg)),
        }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let keys = self.order.iter().flatten().map(|key| &key.key);
        self.conditions.iter().chain(keys).chain(self.aggregates.iter().flat_map(Aggregate::parts))
    }
}

/// The aggregates that one subquery has called so far.
pub struct Calls {
    pub table: usize,
    pub aggregates: Vec<Aggregate>,
}
