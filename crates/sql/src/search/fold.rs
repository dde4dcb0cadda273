//! Makes one value of the pairs of each event.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type};
use arrow_array::{Array, ArrayRef, Decimal128Array, Float64Array, ListArray, RecordBatch, StringArray, UInt32Array};
use arrow_buffer::{BooleanBuffer, OffsetBuffer};
use arrow_ord::ord::make_comparator;
use arrow_schema::Field;
use arrow_select::take::take;
use tenon_core::{Error, Result};

use super::order::{SortKey, comparator};
use crate::eval::{loaded, stored};
use crate::expr::Expr;
use crate::kernel::{Faults, OUT_OF_RANGE};
use crate::number::{Finite, Number};
use crate::types::{MOST_DIGITS, Type, WHOLE};

#[derive(Clone, PartialEq)]
pub enum Fold {
    Count,
    Sum {
        may_overflow: bool,
    },
    Extreme {
        is_greatest: bool,
    },
    List,
    /// With the texts before, between and after the values.
    Join([String; 3]),
}

#[derive(Clone)]
pub struct Aggregate {
    pub(crate) name: String,
    pub(crate) fold: Fold,
    pub(crate) value: Expr,
    pub(crate) filter: Option<Expr>,
    pub(crate) order: Vec<SortKey>,
    /// Set if the pairs that are equal in it count as one.
    pub(crate) distinct: Option<Expr>,
    pub(crate) ty: Type,
}

/// For each event, the pairs that count, in order.
struct Groups {
    pairs: Vec<u32>,
    ends: Vec<usize>,
}

impl Groups {
    fn iter(&self) -> impl Iterator<Item = &[u32]> {
        [0].iter().chain(&self.ends).zip(&self.ends).map(|(start, end)| &self.pairs[*start..*end])
    }

    /// Null for an empty group. One for which `sum` has no value is out of range.
    fn sums<T>(&self, faults: &mut Faults, sum: impl Fn(&[u32]) -> Option<T>) -> Vec<Option<T>> {
        let each = |group: &[u32]| {
            let first = *group.first()? as usize;
            sum(group).or_else(|| {
                faults.push((first, OUT_OF_RANGE.into()));
                None
            })
        };
        self.iter().map(each).collect()
    }
}

impl Aggregate {
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Expr> {
        [&self.value].into_iter().chain(&self.filter).chain(&self.distinct).chain(self.order.iter().map(|key| &key.key))
    }

    pub(crate) fn may_fail(&self) -> bool {
        self.fold == Fold::Sum { may_overflow: true } || self.parts().any(|part| part.may_fail)
    }

    /// Whether the order of the members can show in it.
    pub fn is_ordered(&self) -> bool {
        matches!((&self.fold, &self.ty), (Fold::List | Fold::Join(_), _) | (Fold::Sum { .. }, Type::Float { .. }))
    }

    /// `faults` are by pairs.
    pub(super) fn evaluate(&self, pairs: &RecordBatch, offsets: &[usize], faults: &mut Faults) -> Result<ArrayRef> {
        let mut counts = BooleanBuffer::new_set(pairs.num_rows());
        if let Some(filter) = &self.filter {
            let verdict = filter.evaluate(pairs)?;
            counts = verdict.is_true();
            faults.extend(verdict.faults);
        }
        let evaluated = self.value.evaluate(pairs)?;
        let mut own = evaluated.faults;
        for key in self.order.iter().filter(|key| key.key.may_fail) {
            own.extend(key.key.evaluate(pairs)?.faults);
        }
        faults.extend(own.into_iter().filter(|(pair, _)| counts.value(*pair)));
        let values = evaluated.values;
        if let Some(nulls) = values.logical_nulls().filter(|_| self.fold != Fold::List) {
            counts &= nulls.inner();
        }
        let groups = self.groups(pairs, offsets, &counts)?;
        let results: ArrayRef = match &self.fold {
            Fold::Count => Arc::new(Decimal128Array::from_iter_values(groups.iter().map(|own| own.len() as i128))),
            Fold::Sum { .. } => self.sums(&loaded(&values, &self.ty.evaluated_as())?, &groups, faults),
            Fold::Extreme { .. } => {
                return Ok(take(
                    &values,
                    &UInt32Array::from_iter(groups.iter().map(|own| own.first().copied())),
                    None,
                )?);
            }
            Fold::List => {
                let offsets = OffsetBuffer::from_lengths(groups.iter().map(<[u32]>::len));
                let has_items = groups.iter().map(|own| !own.is_empty()).collect();
                let item = Field::new_list_field(values.data_type().clone(), true);
                let items = take(&values, &UInt32Array::from(groups.pairs), None)?;
                Arc::new(ListArray::try_new(item.into(), offsets, items, Some(has_items))?)
            }
            Fold::Join(texts) => Arc::new(joined(values.as_string(), &groups, texts)?),
        };
        stored(results, self.ty.field("").data_type())
    }

    fn groups(&self, pairs: &RecordBatch, offsets: &[usize], counts: &BooleanBuffer) -> Result<Groups> {
        let order = comparator(&self.order, pairs)?;
        let distinct = self.distinct.as_ref().map(|key| key.evaluate(pairs)).transpose()?;
        let distinct = distinct.map(|key| make_comparator(&key.values, &key.values, Default::default())).transpose()?;
        let mut groups = Groups { pairs: Vec::with_capacity(pairs.num_rows()), ends: Vec::new() };
        let mut group = Vec::new();
        for range in offsets.windows(2) {
            group.extend((range[0]..range[1]).filter(|&pair| counts.value(pair)));
            if let Some(compare) = &distinct {
                group.sort_by(|a, b| compare(*a, *b));
                group.dedup_by(|a, b| compare(*a, *b) == Ordering::Equal);
            }
            if matches!(self.fold, Fold::Extreme { .. }) {
                let first = group.drain(..).min_by(|a, b| order(*a, *b));
                group.extend(first);
            } else if !self.order.is_empty() {
                group.sort_by(|a, b| order(*a, *b));
            }
            groups.pairs.extend(group.drain(..).map(|pair| pair as u32));
            groups.ends.push(groups.pairs.len());
        }
        Ok(groups)
    }

    fn sums(&self, values: &ArrayRef, groups: &Groups, faults: &mut Faults) -> ArrayRef {
        if let Some(wholes) = values.as_primitive_opt::<Decimal128Type>() {
            let sums = groups.sums(faults, |group| {
                // Only the total has to fit, so what passes the ends on the way is counted.
                let (sum, wraps) = group.iter().fold((0i128, 0), |(sum, wraps), &pair| {
                    let value = wholes.value(pair as usize);
                    let (sum, has_wrapped) = sum.overflowing_add(value);
                    (sum, wraps + i128::from(has_wrapped) * value.signum())
                });
                (wraps == 0 && sum.unsigned_abs() < 10u128.pow(MOST_DIGITS)).then_some(sum)
            });
            Arc::new(Decimal128Array::from(sums).with_data_type(WHOLE))
        } else if let Some(floats) = values.as_primitive_opt::<Float64Type>() {
            let is_single = self.ty == Type::float(true);
            let add = |sum: f64, value: f64| {
                let total = if is_single { f64::from(sum as f32 + value as f32) } else { sum + value };
                (total.is_finite() || !sum.is_finite() || !value.is_finite()).then_some(total)
            };
            let sum = |group: &[u32]| group.iter().try_fold(-0.0, |sum, &pair| add(sum, floats.value(pair as usize)));
            Arc::new(Float64Array::from(groups.sums(faults, sum)))
        } else {
            let texts = values.as_string::<i32>();
            let sum = |group: &[u32]| {
                let zero = Number::Finite(Finite::new(0, 0));
                let total = group
                    .iter()
                    .try_fold(zero, |sum, &pair| Some(sum.plus(&Number::parse(texts.value(pair as usize))?)));
                total.map(|total| total.to_string())
            };
            Arc::new(StringArray::from(groups.sums(faults, sum)))
        }
    }
}

fn joined(texts: &StringArray, groups: &Groups, [open, separator, close]: &[String; 3]) -> Result<StringArray> {
    let mut all = StringBuilder::new();
    for group in groups.iter() {
        let items = Vec::from_iter(group.iter().map(|&pair| texts.value(pair as usize)));
        let text = [open, &items.join(separator), close].map(String::as_str).concat();
        if all.values_slice().len() + text.len() > i32::MAX as usize {
            return Err(Error::failed("one batch's column grew past 2 GiB").with_help("aggregate fewer rows"));
        }
        all.append_option((!group.is_empty()).then_some(text));
    }
    Ok(all.finish())
}
