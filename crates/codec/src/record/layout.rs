//! What is worked out once for each schema.

use arrow_schema::{Schema as ArrowSchema, SchemaRef};
use tenon_core::settings::Column;
use tenon_core::{Error, ErrorKind, Result};

use crate::envelope::Envelope;
use crate::envelope::debezium::DELETED;
use crate::reader::Selection;
use crate::typed::{Codec, Schema, TypeId, Wire, columns_of, grown, reconcile};
use crate::values::pointer_of;

pub struct Layout {
    pub schema: Schema,
    /// For each member of its rows, its place among the described columns. Empty if the columns are not described.
    pub places: Vec<Option<usize>>,
    /// Set if its rows need more than those.
    pub wider: Option<SchemaRef>,
    /// Whether the record is read with Connect's wrapper on: its payload is no row, or the spec asks for that whole.
    pub keeps_wrapper: bool,
}

/// The types of the rows in a record, the new one first.
pub fn rows_of(schema: &Schema, envelope: Envelope) -> Vec<TypeId> {
    match envelope == Envelope::Debezium && schema.is_envelope() {
        true => ["after", "before"].iter().filter_map(|image| schema.member(schema.root, image)).collect(),
        false => vec![schema.root],
    }
}

impl Layout {
    pub fn new(
        mut schema: Schema,
        envelope: Envelope,
        declared: Option<&[Column]>,
        selection: &Selection,
    ) -> Result<Self> {
        if schema.codec == Codec::Avro && schema.is_envelope() && envelope == Envelope::None {
            return Err(Error::new(ErrorKind::Spec, "this message is a change in Debezium's envelope")
                .with_help("set format: debezium-avro"));
        }
        let rows = rows_of(&schema, envelope);
        let kept = declared.into_iter().flatten().filter(|column| selection.keeps(&column.name));
        // Avro's two images are one type, which must be judged before it is changed.
        let mut distinct = Vec::from_iter(rows.iter().map(|row| schema.required(*row)));
        distinct.dedup();
        distinct.into_iter().try_for_each(|row| reconcile(&mut schema, row, kept.clone()))?;

        let mut places = Vec::new();
        let mut wider = None;
        let is_change = envelope == Envelope::None || rows.len() > 1 || schema.member(schema.root, DELETED).is_some();
        if let Some(described) = selection.described.as_ref().filter(|_| is_change) {
            let mut known = described.fields().to_vec();
            let mut has_grown = false;
            for column in columns_of(&schema, rows[0]) {
                has_grown |= selection.keeps(column.name()) && grown(&mut known, &column)?;
                places.push(described.index_of(column.name()).ok());
            }
            wider = has_grown.then(|| ArrowSchema::new(known).into());
        }
        let is_row = matches!(schema.types[schema.root].wire, Wire::Record(_) | Wire::Map(_));
        let names_payload = kept.clone().any(|column| pointer_of(column).first() == "payload")
            && schema.member(schema.root, "payload").is_none();
        let may_be_wrapped = schema.codec == Codec::Json && envelope == Envelope::None && selection.described.is_none();
        Ok(Self { keeps_wrapper: may_be_wrapped && (!is_row || names_payload), schema, places, wider })
    }
}
