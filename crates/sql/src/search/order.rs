//! The order of an event's pairs.

use std::cmp::Ordering;

use arrow_array::RecordBatch;
use arrow_ord::ord::make_comparator;
use arrow_schema::SortOptions;
use tenon_core::Result;

use crate::expr::Expr;

#[derive(Clone)]
pub struct SortKey {
    /// As the query has it.
    pub(crate) value: Expr,
    /// In a form that Arrow orders alike.
    pub(crate) key: Expr,
    pub(crate) options: SortOptions,
}

/// Compares two pairs. One on which a key fails comes first, so that the fault is not passed over.
pub(crate) fn comparator(keys: &[SortKey], pairs: &RecordBatch) -> Result<impl Fn(usize, usize) -> Ordering + use<>> {
    let mut all = Vec::new();
    for SortKey { key, options, .. } in keys {
        let evaluated = key.evaluate(pairs)?;
        all.push((evaluated.is_faulty(), make_comparator(&evaluated.values, &evaluated.values, *options)?));
    }
    Ok(move |a: usize, b: usize| {
        let mut orders = all.iter().map(|(faulty, by)| faulty.value(b).cmp(&faulty.value(a)).then_with(|| by(a, b)));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    })
}
