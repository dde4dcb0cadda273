//! A join that is more than a lookup by key: as of a time, by a range or a network, or of a key's many rows.
//!
//! They are all one thing. Each row of the reference, a **member** of its key, covers a stretch of a line, and so does each
//! event. An index gives the members whose stretches meet the event's, and this module says what is made of those **pairs**.

mod anchor;
mod fold;
mod order;

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field};
use tenon_core::Result;

pub use self::anchor::{Anchor, Drift, Scale};
pub use self::fold::{Aggregate, Fold};
pub use self::order::SortKey;
use self::order::comparator;
use crate::expr::Expr;
use crate::kernel::Faults;

/// Its expressions read the batch's columns, and a member's under the names that a hit would give them.
#[derive(Clone, Default)]
pub struct Search {
    /// A member's ends, as ordinals. It has no `end` if it is a point, and neither if the line plays no part.
    pub start: Option<Expr>,
    pub end: Option<Expr>,
    /// An event's. It meets the members with `start <= to` and `end >= from`.
    pub from: Option<Expr>,
    pub to: Option<Expr>,
    /// What a pair has to meet besides.
    pub condition: Option<Expr>,
    pub take: Take,
    pub order: Vec<SortKey>,
    /// Set if that order begins with `start`, so that only the nearest members need a look.
    pub nearest: Option<Direction>,
    /// Whether a nearer member hides a farther one from every event that meets it.
    pub is_shadowed: bool,
    pub aggregates: Vec<Aggregate>,
    /// Those of the members' columns that a hit adds to the batch.
    pub added: BTreeSet<String>,
    pub may_fail: bool,
    pub anchor: Option<Anchor>,
    pub window: Option<Window>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Take {
    /// The one member. Several are duplicates.
    #[default]
    Only,
    Any,
    First,
    All,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Up,
    Down,
}

/// For a reference with `history`. All of these are in microseconds.
#[derive(Clone)]
pub struct Window {
    pub record_time: Expr,
    /// The records that an event can meet lie this far from its anchor.
    pub reach: Drift,
}

impl Search {
    /// A column that is never null on a hit.
    pub const HIT: &str = "#hit";
    pub const FAULT: &str = "#fault";

    pub fn result_name(number: usize) -> String {
        format!("#{}", number + 1)
    }

    /// The expressions that are evaluated on pairs.
    fn on_pairs(&self) -> impl Iterator<Item = &Expr> {
        let keys = self.order.iter().map(|key| &key.key);
        self.condition.iter().chain(keys).chain(self.aggregates.iter().flat_map(Aggregate::parts))
    }

    pub fn pair_inputs(&self) -> BTreeSet<String> {
        self.on_pairs().flat_map(Expr::inputs).collect()
    }

    /// Those of the event's own stretch.
    pub fn bound_inputs(&self) -> BTreeSet<String> {
        let anchor = self.anchor.iter().map(|anchor| &anchor.ordinal);
        self.from.iter().chain(&self.to).chain(anchor).flat_map(Expr::inputs).collect()
    }

    /// A pair on which the condition fails passes, so that its event fails if it is taken.
    pub fn passing(&self, pairs: &RecordBatch) -> Result<BooleanBuffer> {
        let verdict = self.condition.as_ref().map(|condition| condition.evaluate(pairs)).transpose()?;
        Ok(verdict.map_or(BooleanBuffer::new_set(pairs.num_rows()), |own| &own.is_true() | &own.is_faulty()))
    }

    pub fn comparator(&self, pairs: &RecordBatch) -> Result<impl Fn(usize, usize) -> Ordering + use<>> {
        comparator(&self.order, pairs)
    }

    /// Whether rows that tie are taken from the end of the reference, as they would be by a last key in the same direction.
    pub fn prefers_last(&self) -> bool {
        self.order.last().is_some_and(|key| key.options.descending)
    }

    /// The columns that `results` gives.
    pub fn result_fields(&self) -> Vec<Field> {
        let results = self.aggregates.iter().map(|own| own.ty.field(&own.name));
        results.chain(self.may_fail.then(|| Field::new(Self::FAULT, DataType::Utf8, true))).collect()
    }

    /// One row for each event, from the pairs that it takes. Those of event `n` lie between `offsets[n]` and `offsets[n + 1]`.
    pub fn results(&self, pairs: &RecordBatch, offsets: &[usize]) -> Result<Vec<ArrayRef>> {
        let mut faults = Faults::new();
        let results = self.aggregates.iter().map(|own| own.evaluate(pairs, offsets, &mut faults));
        let mut results = results.collect::<Result<Vec<_>>>()?;
        if self.may_fail {
            let deciding = self.condition.iter().chain(self.order.iter().map(|key| &key.key));
            for expr in deciding.filter(|expr| expr.may_fail) {
                faults.extend(expr.evaluate(pairs)?.faults);
            }
            let mut of_events = vec![None; offsets.len() - 1];
            for (pair, fault) in &faults {
                of_events[offsets.partition_point(|start| start <= pair) - 1] = Some(&**fault);
            }
            results.push(Arc::new(StringArray::from(of_events)));
        }
        Ok(results)
    }
}
