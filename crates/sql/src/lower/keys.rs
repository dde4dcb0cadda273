//! Finds a join's key among its conditions.

use arrow_array::cast::AsArray;
use std::mem::discriminant;
use std::sync::Arc;

use tenon_core::collation::Collation;
use tenon_core::{Error, Result};

use crate::bind::Binder;
use crate::expr::{Expr, Node, Role};
use crate::types::Type;

/// One equality of a key.
pub struct Part {
    /// Of the earlier tables.
    pub event: Expr,
    pub reference: Expr,
    /// The same in the form in which it is compared.
    pub compared: Expr,
    pub collation: Option<Arc<Collation>>,
    /// Whether a search of the event's column for the reference's value finds all the rows that match it.
    pub is_searchable: bool,
}

/// Without the conversions that a lookup makes by itself.
fn bare(mut side: &Expr) -> &Expr {
    while match side.role() {
        Some(Role::CollationKey | Role::Rescale) => true,
        Some(Role::Retype) => discriminant(&side.ty) == discriminant(&side.args[0].ty),
        _ => false,
    } {
        side = &side.args[0];
    }
    side
}

/// The operands of `AND`, at any depth, but for those that always hold, as in `ON true`.
pub fn conjuncts(conditions: &[Expr]) -> Vec<Expr> {
    let split = |condition: &Expr| match &condition.node {
        Node::And => conjuncts(&condition.args),
        Node::Constant(value) if value.as_boolean_opt().is_some_and(|flag| flag.true_count() == 1) => Vec::new(),
        _ => vec![condition.clone()],
    };
    conditions.iter().flat_map(split).collect()
}

impl Binder<'_> {
    /// Set if the condition equates something of this table with something of the earlier ones.
    pub fn key_part(&self, table: usize, condition: &Expr) -> Result<Option<Part>> {
        let untyped =
            self.untyped_equalities.iter().find(|(own, _)| own.is_same(condition)).map(|(_, sides)| &sides[..]);
        let Some([first, second]) =
            untyped.or((condition.role() == Some(Role::Equality)).then_some(&condition.args[..]))
        else {
            return Ok(None);
        };
        let (event, reference) = if second.tables == 1 << table { (first, second) } else { (second, first) };
        let is_float = [event, reference].iter().any(|side| matches!(side.ty, Type::Float { .. }));
        if reference.tables != 1 << table || event.tables == 0 || event.tables >> table & 1 == 1 || is_float {
            return Ok(None);
        }
        let compared = (event.role() == Some(Role::CollationKey)).then(|| &event.args[0]);
        let collation = compared.map(|text| self.library.equality(text)).transpose()?.flatten();
        let own = bare(event).ty.text();
        let is_compared_alike =
            compared.is_none_or(|text| text.ty.text().map(|text| &text.collation) == own.map(|own| &own.collation));
        let is_foreign = own.is_some() && self.tables[table].relation.compares_keys_itself;
        // A database refuses to search for a text that is none of its labels.
        let is_label = untyped.is_some() && matches!(event.ty, Type::Labels { .. });
        let is_searchable = is_compared_alike && !is_foreign && !self.is_untyped(bare(event)) && !is_label;
        Ok(Some(Part {
            event: bare(event).clone(),
            reference: bare(reference).clone(),
            compared: reference.clone(),
            collation,
            is_searchable,
        }))
    }

    /// Whether no two rows of the table meet the conditions with one key, and agree in the `others` too.
    pub fn is_unique(&self, table: usize, parts: &[Part], filters: &[Expr], others: &[&Expr]) -> bool {
        let equalities = filters.iter().filter(|filter| filter.role() == Some(Role::Equality));
        let fixed =
            equalities.filter(|filter| filter.args.iter().any(|side| side.tables == 0)).flat_map(|filter| &filter.args);
        let known = Vec::from_iter(
            parts
                .iter()
                .map(|part| &part.reference)
                .chain(fixed)
                .chain(others.iter().copied())
                .filter_map(|side| bare(side).as_column()),
        );
        self.tables[table]
            .relation
            .table
            .unique_keys
            .iter()
            .any(|key| key.iter().all(|column| known.contains(&column.as_str())))
    }

    /// A join from the stream's own key to something that is not unique is one of a parent to its children.
    pub fn check_is_to_one(&self, table: usize, parts: &[Part]) -> Result<()> {
        let [stream, joined] = [0, table].map(|at| &self.tables[at]);
        let key = &stream.relation.table.primary_key;
        let is_on =
            |name: &String| parts.iter().any(|part| part.event.tables == 1 && part.event.as_column() == Some(name));
        if key.is_empty()
            || !key.iter().all(is_on)
            || !joined.relation.is_in_catalog
            || joined.relation.picks_duplicates
        {
            return Ok(());
        }
        let alias = &joined.alias;
        Err(Error::spec(alias.span, format!("`{alias}` can have many rows for one of `{}`, and the join would multiply those", stream.alias))
            .with_help("put it first in FROM, test it with EXISTS, give it a unique index, or set `duplicates` for it in `references`"))
    }
}
