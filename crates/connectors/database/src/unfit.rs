//! Values that their column's type cannot hold, such as a numeric NaN. A decoder writes null and notes them here.

use std::collections::BTreeMap;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_select::filter::filter_record_batch;
use tenon_core::json::{self, RowEncoder};
use tenon_core::settings::{Remedy, WriteMode};
use tenon_core::{BadRecord, Batch, Count, Error, Event, Op, Result, text, types};

use crate::Table;

/// Those of one batch.
#[derive(Default)]
pub struct Unfits {
    /// By row, each one's column and the server's text for it.
    rows: BTreeMap<usize, Vec<(usize, String)>>,
    /// MySQL's `0000-00-00`, which stands for no date.
    pub zero_dates: u64,
}

/// What becomes of a batch's unfit values.
pub(crate) struct Verdict {
    /// With their rows' numbers, in order.
    pub rejected: Vec<(usize, BadRecord)>,
    /// How many stay null.
    pub nulled: Event,
}

impl Unfits {
    #[cold]
    pub fn note(&mut self, row: usize, column: usize, value: &[u8]) {
        self.rows.entry(row).or_default().push((column, String::from_utf8_lossy(value).into_owned()));
    }

    pub(crate) fn forget(&mut self, rows: std::ops::Range<usize>) {
        self.rows.retain(|row, _| !rows.contains(row));
    }

    /// For a user's query, which has no dead letter.
    pub fn refuse_any(self, rows: &RecordBatch) -> Result<()> {
        match self.rows.values().flatten().next() {
            Some((column, value)) => {
                Err(misfit(rows, *column, value).with_help("cast it to text in the query, or replace it there"))
            }
            None => Ok(()),
        }
    }

    /// `op_of` tells what happened to a row.
    pub(crate) fn judge(self, table: &Table, rows: &RecordBatch, op_of: impl Fn(usize) -> Op) -> Result<Verdict> {
        let name = |column: usize| rows.schema_ref().field(column).name();
        let mut rejected = Vec::new();
        let mut nulled = self.zero_dates;
        for (row, values) in self.rows {
            let needs_only_key = op_of(row) == Op::Delete && table.mode == WriteMode::Upsert;
            let is_refused = |(column, _): &&(usize, String)| {
                table.settings.remedy(name(*column)) != Some(Remedy::Null)
                    && (!needs_only_key || table.key.contains(name(*column)))
            };
            let Some((column, value)) = values.iter().find(is_refused) else {
                nulled += if needs_only_key { 0 } else { values.len() as u64 };
                continue;
            };
            let name = name(*column);
            let help = format!(
                "set `columns: {{{name}: string}}` to read it as text, or `columns: {{{name}: {{unfit: \"null\"}}}}`"
            );
            let record = BadRecord {
                position: place(table, rows, row),
                error: misfit(rows, *column, value).with_help(help),
                bytes: as_json(rows, row, &values)?,
                key: None,
                headers: Default::default(),
            };
            rejected.push((row, record));
        }
        Ok(Verdict { rejected, nulled: Event::Counted { reason: Count::UnheldValues, count: nulled } })
    }

    /// The rows that pass, and the events that account for the rest.
    pub(crate) fn screen(self, table: &Table, rows: RecordBatch) -> Result<(RecordBatch, Vec<Event>)> {
        let Verdict { rejected, nulled } = self.judge(table, &rows, |_| Op::Insert)?;
        let mut keep = vec![true; rows.num_rows()];
        let mut events = vec![nulled];
        for (row, record) in rejected {
            keep[row] = false;
            events.push(Event::Rejected(record));
        }
        Ok((if events.len() == 1 { rows } else { filter_record_batch(&rows, &BooleanArray::from(keep))? }, events))
    }

    /// Sends the rows of a copy, each batch after `mark` has seen it.
    pub(crate) fn send(
        self,
        table: &Table,
        rows: RecordBatch,
        mark: impl FnOnce(&mut Batch),
        send: impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let (rows, others) = self.screen(table, rows)?;
        let mut batch = Batch::inserts(rows);
        mark(&mut batch);
        [Event::Changes(batch)].into_iter().chain(others).try_for_each(send)
    }
}

fn misfit(rows: &RecordBatch, column: usize, value: &str) -> Error {
    let field = rows.schema_ref().field(column);
    let value = text::excerpt(value.as_bytes());
    Error::failed(format!("column `{}`: a {} cannot hold `{value}`", field.name(), types::name(field.data_type())))
}

/// Such as `shop.orders, id 7`.
fn place(table: &Table, rows: &RecordBatch, row: usize) -> String {
    let parts = table.key.iter().filter_map(|name| Some((name, rows.column_by_name(name)?)));
    parts.fold(table.to_string(), |place, (name, values)| format!("{place}, {name} {}", text::cell(values, row)))
}

/// With the server's text for its unfit values.
fn as_json(rows: &RecordBatch, row: usize, unfit: &[(usize, String)]) -> Result<Vec<u8>> {
    let fields = rows.schema_ref().fields();
    let encoder = RowEncoder::new(fields, rows.columns())?;
    let mut out = Vec::new();
    for (at, field) in fields.iter().enumerate() {
        out.push(if at == 0 { b'{' } else { b',' });
        let Some((_, value)) = unfit.iter().find(|(column, _)| *column == at) else {
            encoder.write_member(at, row, &mut out);
            continue;
        };
        json::write_string(field.name().as_bytes(), &mut out);
        out.push(b':');
        json::write_string(value.as_bytes(), &mut out);
    }
    out.push(b'}');
    Ok(out)
}
