//! Makes of a reference's rows what a query holds of them.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, StringArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::filter::filter_record_batch;
use arrow_select::nullif::nullif;
use tenon_core::json::texts_of;
use tenon_core::sql::Among;
use tenon_core::types::TextKind;
use tenon_core::{Batch, Data, Finder, OnBatch, Op, Recopy, Result};
use tenon_sql::{Derivation, Derived};

pub struct Deriver {
    derivation: Derivation,
    pub schema: SchemaRef,
}

impl Deriver {
    pub fn new(mut derivation: Derivation, reference: &Schema) -> Self {
        // A message's key travels beside its row.
        derivation
            .columns
            .retain(|column| column.value.as_column().is_none_or(|name| reference.index_of(name).is_ok()));
        let field = |Derived { name, value, is_fault }: &Derived| match value
            .as_column()
            .and_then(|name| reference.field_with_name(name).ok())
        {
            Some(own) => own.clone(),
            None if *is_fault => Field::new(name, DataType::Utf8, true),
            None => value.field(name),
        };
        Self { schema: Schema::new(Vec::from_iter(derivation.columns.iter().map(field))).into(), derivation }
    }

    /// Only those that pass its filter.
    pub fn rows(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let (derived, is_kept) = self.derive(rows)?;
        Ok(filter_record_batch(&derived, &is_kept.into())?)
    }

    /// A row that does not pass its filter is deleted.
    pub fn changes(&self, batch: &Batch) -> Result<Batch> {
        let (derived, is_kept) = self.derive(batch.rows()?)?;
        let mut batch = Batch { data: Data::Rows(derived), ..batch.clone() };
        for row in (!&is_kept).set_indices() {
            batch.ops[row] = Op::Delete;
        }
        let columns = |test: &dyn Fn(&Derived) -> bool| {
            self.derivation.columns.iter().filter(|own| test(own)).map(|own| own.name.clone()).collect()
        };
        batch.details.recopy = batch.details.recopy.map(|recopy| match recopy {
            Recopy::Columns(news) => {
                Recopy::Columns(columns(&|own| own.value.inputs().iter().any(|name| news.contains(name))))
            }
            Recopy::Unchanged(old) => {
                Recopy::Unchanged(columns(&|own| own.value.inputs().iter().all(|name| old.contains(name))))
            }
            Recopy::Rows => Recopy::Rows,
        });
        Ok(batch)
    }

    fn derive(&self, rows: &RecordBatch) -> Result<(RecordBatch, BooleanBuffer)> {
        let is_json = |field: &Field| TextKind::of(field) == Some(TextKind::Json);
        let inputs = rows.schema_ref().fields().iter().zip(rows.columns());
        let inputs = inputs.map(|(field, column)| if is_json(field) { texts_of(column) } else { Ok(column.clone()) });
        let inputs = RecordBatch::try_new(rows.schema(), inputs.collect::<Result<_>>()?)?;
        let column = |Derived { value, is_fault, .. }: &Derived| -> Result<ArrayRef> {
            if let Some(name) = value.as_column() {
                return Ok(rows.column(rows.schema_ref().index_of(name)?).clone());
            }
            let evaluated = value.evaluate(&inputs)?;
            if !is_fault {
                return Ok(nullif(&evaluated.values, &BooleanArray::from(evaluated.is_faulty()))?);
            }
            let mut faults = vec![None; rows.num_rows()];
            for (row, fault) in &evaluated.faults {
                faults[*row].get_or_insert(&**fault);
            }
            Ok(Arc::new(StringArray::from(faults)))
        };
        let columns = self.derivation.columns.iter().map(column).collect::<Result<_>>()?;
        let count = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
        let is_kept = match self.derivation.filter.as_ref().map(|filter| filter.evaluate(&inputs)).transpose()? {
            Some(verdict) => &verdict.is_true() & &!&verdict.is_faulty(),
            None => BooleanBuffer::new_set(rows.num_rows()),
        };
        Ok((RecordBatch::try_new_with_options(self.schema.clone(), columns, &count)?, is_kept))
    }
}

pub struct DerivingFinder(pub Box<dyn Finder>, pub Arc<Deriver>);

impl Finder for DerivingFinder {
    /// The database does not have the computed columns.
    fn find(&mut self, among: &[Among], on_batch: OnBatch<'_>) -> Result<bool> {
        let is_plain =
            |among: &Among| self.1.derivation.columns.iter().any(|own| own.value.as_column() == Some(&among.column));
        Ok(among.iter().all(is_plain) && self.0.find(among, &mut |rows| on_batch(self.1.rows(&rows)?))?)
    }

    fn read_all(&mut self, on_batch: OnBatch<'_>) -> Result<()> {
        self.0.read_all(&mut |rows| on_batch(self.1.rows(&rows)?))
    }
}
