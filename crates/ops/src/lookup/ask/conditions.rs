//! Events' keys as conditions on a reference's columns.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use tenon_core::sql::{Among, Literal};
use tenon_core::types::TextKind;
use tenon_core::{Batch, Result};

use crate::lookup::Join;
use crate::lookup::join::Key;
use crate::lookup::key_text::part_writer;

impl Join {
    /// `keys` are the batch's, as they are compared. A part that the database would not compare in the same way gets no
    /// condition, which only lets more rows through.
    pub(super) fn conditions(&self, batch: &Batch, keys: &[ArrayRef], events: &[usize]) -> Result<Vec<Among>> {
        let mut conditions = Vec::new();
        for (key, compared) in self.keys.iter().zip(keys) {
            if key.form.folds_case() || TextKind::of(&key.reference) == Some(TextKind::Untyped) {
                continue;
            }
            let values = match key.form.is_text() {
                true => Some(texts(key, batch, compared, events)?),
                false => events.iter().map(|event| Literal::of(compared, *event)).collect(),
            };
            let column = key.reference.name().clone();
            conditions.extend(values.map(|values| Among { column, values: values.into_iter().collect() }));
        }
        Ok(conditions)
    }
}

/// Leaves out what the column cannot hold.
fn texts(key: &Key, batch: &Batch, compared: &ArrayRef, events: &[usize]) -> Result<Vec<Literal>> {
    if key.form.collation().is_some_and(|collation| collation.is_numeric()) {
        let shortest = events.iter().map(|event| compared.as_binary::<i32>().value(*event));
        let is_number = |text: &&[u8]| tenon_core::text::write_shortest_number(text, &mut Vec::new());
        return Ok(shortest
            .filter(is_number)
            .map(|text| Literal::Number(String::from_utf8_lossy(text).into()))
            .collect());
    }
    let mut write = part_writer(&key.event, batch)?;
    let written = events.iter().filter_map(|event| {
        let mut text = Vec::new();
        write(*event, &mut text).then(|| String::from_utf8(text).ok()).flatten().map(Literal::Text)
    });
    Ok(written.collect())
}
