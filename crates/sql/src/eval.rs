//! Evaluates an expression for all the rows of a batch.

use std::sync::Arc;

use arrow_arith::boolean::{and_kleene, is_not_null, or_kleene};
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Decimal128Array, RecordBatch, RecordBatchOptions};
use arrow_buffer::BooleanBuffer;
use arrow_cast::cast;
use arrow_schema::{DataType, Schema};
use arrow_select::nullif::nullif;
use arrow_select::zip::zip;
use tenon_core::{Error, Result};

use crate::expr::{Expr, Node};
use crate::kernel::{Faults, Operand};
use crate::types::WHOLE;

pub struct Evaluated {
    /// A row that has a fault may have any value.
    pub values: ArrayRef,
    pub faults: Faults,
}

impl Evaluated {
    /// For a condition.
    pub fn is_true(&self) -> BooleanBuffer {
        having(self.values.as_boolean(), true)
    }

    pub fn is_faulty(&self) -> BooleanBuffer {
        faulty(&self.faults, self.values.len())
    }
}

fn having(flags: &BooleanArray, value: bool) -> BooleanBuffer {
    let set = if value { flags.values().clone() } else { !flags.values() };
    flags.nulls().map_or(set.clone(), |nulls| &set & nulls.inner())
}

fn faulty(faults: &Faults, rows: usize) -> BooleanBuffer {
    if faults.is_empty() {
        return BooleanBuffer::new_unset(rows);
    }
    let mut is_faulty = vec![false; rows];
    for (row, _) in faults {
        is_faulty[*row] = true;
    }
    is_faulty.into()
}

impl Expr {
    /// The values have the type of its `field`.
    pub fn evaluate(&self, rows: &RecordBatch) -> Result<Evaluated> {
        let mut faults = Faults::new();
        let values = self.operand(rows, &mut faults)?.for_all(rows.num_rows())?;
        Ok(Evaluated { values: stored(values, self.field("").data_type())?, faults })
    }

    /// For one that is evaluated as a whole number. It is null where it fails.
    pub fn ordinals(&self, rows: &RecordBatch) -> Result<Decimal128Array> {
        let mut faults = Faults::new();
        let ordinals = self.whole_column(rows, &mut faults)?;
        let is_faulty = BooleanArray::from(faulty(&faults, rows.num_rows()));
        Ok(if faults.is_empty() { ordinals } else { nullif(&ordinals, &is_faulty)? }.as_primitive().clone())
    }

    /// Of one that reads no column.
    pub(crate) fn value(&self) -> Result<ArrayRef> {
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        let one_row = RecordBatch::try_new_with_options(Schema::empty().into(), Vec::new(), &one_row)?;
        let mut faults = Faults::new();
        let value = self.operand(&one_row, &mut faults)?.array;
        faults.first().map_or(Ok(value), |(_, fault)| Err(Error::spec(self.span, fault)))
    }

    fn operand(&self, rows: &RecordBatch, faults: &mut Faults) -> Result<Operand> {
        let array = match &self.node {
            Node::Constant(value) => return Ok(Operand { array: value.clone(), is_constant: true }),
            Node::Column { name, .. } => {
                loaded(rows.column(rows.schema_ref().index_of(name)?), &self.ty.evaluated_as())?
            }
            Node::Found { .. } | Node::Result { .. } => {
                return Err(Error::failed("a join was not lowered").with_help("this is a bug in Tenon"));
            }
            Node::And => self.connect(false, rows, faults)?,
            Node::Or => self.connect(true, rows, faults)?,
            Node::Case | Node::Coalesce => self.choose(rows, faults)?,
            Node::Raise => {
                let raised = self.args[1].whole_column(rows, faults)?;
                let raised = raised.as_string::<i32>().iter().enumerate();
                faults.extend(raised.filter_map(|(row, fault)| Some((row, fault?.to_owned().into()))));
                return self.args[0].operand(rows, faults);
            }
            Node::Lenient => {
                let verdict = self.args[0].evaluate(rows)?;
                Arc::new(BooleanArray::from(&verdict.is_true() | &verdict.is_faulty()))
            }
            Node::Call(_, kernel) => {
                let operands = self.args.iter().map(|arg| arg.operand(rows, faults)).collect::<Result<Vec<_>>>()?;
                (kernel.apply)(&operands, rows.num_rows(), faults)?
            }
        };
        Ok(Operand { array, is_constant: false })
    }

    fn whole_column(&self, rows: &RecordBatch, faults: &mut Faults) -> Result<ArrayRef> {
        self.operand(rows, faults)?.for_all(rows.num_rows())
    }

    /// Any operand that has the `deciding` value spares the row the faults of the others.
    fn connect(&self, deciding: bool, rows: &RecordBatch, faults: &mut Faults) -> Result<ArrayRef> {
        let count = rows.num_rows();
        let mut all = BooleanArray::from(vec![!deciding; count]);
        let mut is_decided = BooleanBuffer::new_unset(count);
        let mut theirs = Faults::new();
        for arg in &self.args {
            let mut own = Faults::new();
            let flags = arg.whole_column(rows, &mut own)?;
            is_decided |= &(&having(flags.as_boolean(), deciding) & &!&faulty(&own, count));
            all = if deciding { or_kleene(&all, flags.as_boolean()) } else { and_kleene(&all, flags.as_boolean()) }?;
            theirs.append(&mut own);
        }
        faults.extend(theirs.into_iter().filter(|(row, _)| !is_decided.value(*row)));
        Ok(Arc::new(all))
    }

    /// A row has the faults of the conditions that it reaches, and of the value that it takes.
    fn choose(&self, rows: &RecordBatch, faults: &mut Faults) -> Result<ArrayRef> {
        let mut evaluate = |expr: &Self, reached: &BooleanBuffer| {
            let mut own = Faults::new();
            let operand = expr.operand(rows, &mut own)?;
            faults.extend(own.into_iter().filter(|(row, _)| reached.value(*row)));
            Ok::<_, Error>(operand)
        };
        let count = rows.num_rows();
        let is_case = matches!(self.node, Node::Case);
        let (branches, otherwise) = self.args.split_at(self.args.len() - 1);
        let mut open = BooleanBuffer::new_set(count);
        let mut taken = Vec::new();
        for branch in branches.chunks(if is_case { 2 } else { 1 }) {
            let first = evaluate(&branch[0], &open)?;
            let tested = first.for_all(count)?;
            let holds = if is_case { having(tested.as_boolean(), true) } else { is_not_null(&tested)?.into_parts().0 };
            let takes = &open & &holds;
            open &= &!&takes;
            let value = if is_case { evaluate(&branch[1], &takes)? } else { first };
            taken.push((BooleanArray::from(takes), value));
        }
        let mut chosen = evaluate(&otherwise[0], &open)?;
        for (takes, value) in taken.iter().filter(|(takes, _)| takes.true_count() > 0) {
            chosen = Operand { array: zip(takes, value, &chosen)?, is_constant: false };
        }
        chosen.for_all(count)
    }
}

/// A column as it is evaluated.
pub(crate) fn loaded(column: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if *to != WHOLE {
        return Ok(cast(column, to)?);
    }
    let wholes = match column.as_primitive_opt::<Decimal128Type>() {
        Some(decimals) => decimals.clone(),
        None => cast(column, &DataType::Int64)?.as_primitive::<Int64Type>().unary(i128::from),
    };
    Ok(Arc::new(wholes.with_data_type(WHOLE)))
}

/// Undoes `loaded`.
pub(crate) fn stored(values: ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let Some(wholes) = values.as_primitive_opt::<Decimal128Type>() else { return Ok(cast(&values, to)?) };
    // Each function has checked its own range.
    Ok(match to {
        DataType::Decimal128(..) => Arc::new(wholes.clone().with_data_type(to.clone())),
        DataType::Int32 | DataType::Date32 => cast(&wholes.unary::<_, Int32Type>(|whole| whole as i32), to)?,
        _ => cast(&wholes.unary::<_, Int64Type>(|whole| whole as i64), to)?,
    })
}
