//! The keys of both sides of a join, in the form in which they are compared.

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_schema::Field;
use tenon_core::json::Outline;
use tenon_core::{Batch, Context, Data, Keys, Result, text};

use super::join::{EventKey, wrong_shape};
use super::key::{KeyForm, Misfit, message_keys};
use super::numbers::{Spelling, with_shortest_json_numbers};
use super::{Join, MESSAGE_KEY, documents};

impl Join {
    /// For documents, with what the scan saw of clashes.
    pub(super) fn event_keys(&self, batch: &Batch) -> Result<(Vec<ArrayRef>, Option<Vec<bool>>)> {
        let scan = if let Data::Documents(events) = &batch.data {
            documents::scan(self, events, Outline::of(&batch.details))?
        } else {
            None
        };
        let keys = self.keys.iter().enumerate().map(|(number, key)| match (&key.event, &batch.data, &scan) {
            (EventKey::MessageKey, ..) => key.form.convert_bytes(&message_keys(batch), Misfit::Miss),
            (EventKey::Column(at), Data::Rows(rows), _) => {
                key.form.convert(rows.schema_ref().field(*at), rows.column(*at), Misfit::Miss)
            }
            (EventKey::Member(_), _, Some(scan)) => {
                key.form.parse_all(scan.values[number].iter().copied(), true, Misfit::Miss)
            }
            _ => Err(wrong_shape()),
        });
        Ok((keys.collect::<Result<_>>()?, scan.map(|scan| scan.clashes)))
    }

    /// With how each part is spelled, if it is untyped. `column` also gives the message keys.
    pub(super) fn reference_keys(
        &self,
        column: impl Fn(&Field) -> Result<ArrayRef>,
        misfit: Misfit,
    ) -> Result<(Vec<ArrayRef>, Vec<Spelling>)> {
        let keys = self.keys.iter().map(|key| {
            let field = &key.reference;
            let mut values = column(field)?;
            let mut spelling = Spelling::default();
            if key.form.is_untyped() {
                spelling = Spelling::of(field, &values);
                values = with_shortest_json_numbers(field, &values)?;
            }
            let keys = match field.name() == MESSAGE_KEY {
                true => key.form.convert_bytes(&values, misfit),
                false => key.form.convert(field, &values, misfit),
            };
            Ok((keys.within(format_args!("key `{}`", field.name()))?, spelling))
        });
        keys.collect()
    }

    /// With no parts, all rows have one key.
    pub(super) fn encode(&self, keys: &[ArrayRef], rows: usize) -> Result<Keys> {
        if keys.is_empty() { Ok(Keys::Int(Int64Array::from_value(0, rows))) } else { Keys::encode(keys) }
    }

    /// The columns of an event on which its match depends, as a message can name them.
    pub(super) fn event_values<'a>(
        &'a self,
        events: &'a RecordBatch,
        row: usize,
    ) -> impl Iterator<Item = (&'a String, String)> {
        let named = self.reads.iter().filter(|name| !name.contains('#'));
        named.filter_map(move |name| {
            Some((name, text::excerpt(text::cell(events.column_by_name(name)?, row).as_bytes())))
        })
    }

    /// Undoes `Keys::encode`, and gives each part with its form.
    pub(super) fn parts<'a>(&'a self, mut encoded: &'a [u8]) -> impl Iterator<Item = (&'a KeyForm, &'a [u8])> {
        self.keys.iter().map(move |key| {
            let (header, length) = match (key.form.width(), encoded.first_chunk()) {
                _ if self.keys.len() == 1 => (0, encoded.len()),
                (None, Some(length)) => (4, i32::from_le_bytes(*length) as usize),
                (width, _) => (0, width.unwrap_or(0)),
            };
            let part;
            (part, encoded) = encoded[header..].split_at(length);
            (&key.form, part)
        })
    }
}
