//! The columns that say something about a change itself: those of `metadata`, and `_op`.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Fields, Schema};
use base64::prelude::{BASE64_STANDARD, Engine};
use tenon_core::json::{DocumentsBuilder, Member, RowEncoder, members};
use tenon_core::settings::Name;
use tenon_core::{Batch, ColumnBuilder, Data, Detail, Error, Result, Shape, Value, now_micros, types};
use tenon_spec::{Fact, TableSpec};

const OP_COLUMN: &str = "_op";

#[derive(Clone)]
pub struct Annotator {
    facts: Vec<(Fact, Name)>,
    fields: Fields,
    source_table: String,
    pub output: Shape,
}

impl Annotator {
    /// `joined` is the shape after the last step.
    pub fn new(table: &TableSpec, joined: Shape, adds_op: bool) -> Result<Self> {
        let mut columns = table.metadata.clone();
        if adds_op && !columns.iter().any(|(fact, _)| *fact == Fact::Op) {
            columns.push((Fact::Op, Name { value: OP_COLUMN.to_owned(), span: table.source.name.span }));
        }
        let field = |(fact, name): &(Fact, Name)| {
            Field::new(
                &name.value,
                if matches!(fact, Fact::CommitTime | Fact::IngestTime) { types::timestamptz() } else { DataType::Utf8 },
                true,
            )
        };
        let fields: Fields = columns.iter().map(field).collect();
        let source_table = table.source.name.value.clone();
        Self { facts: columns, fields, source_table, output: Shape::Documents }.after(joined)
    }

    /// The same facts beside other columns.
    pub fn after(&self, joined: Shape) -> Result<Self> {
        let Shape::Rows(schema) = joined else { return Ok(self.clone()) };
        let taken = self.facts.iter().filter(|(_, name)| schema.column_with_name(name).is_some());
        Error::all(taken.map(|(_, name)| {
            Error::spec(name.span, format!("the output would have two columns named `{name}`"))
                .with_help("give it another name in `metadata`, as in [{from: op, as: change}]")
        }))?;
        let output = Shape::Rows(Arc::new(Schema::new([&schema.fields()[..], &self.fields[..]].concat())));
        Ok(Self { output, ..self.clone() })
    }

    pub fn annotate(&self, batch: &mut Batch) -> Result<()> {
        if self.facts.is_empty() {
            return Ok(());
        }
        let columns = self
            .facts
            .iter()
            .zip(&self.fields)
            .map(|((fact, _), field)| self.column(*fact, field, batch))
            .collect::<Result<Vec<_>>>()?;
        batch.data = match (&batch.data, &self.output) {
            (Data::Rows(rows), Shape::Rows(schema)) => {
                Data::Rows(RecordBatch::try_new(schema.clone(), [rows.columns(), &columns].concat())?)
            }
            (Data::Documents(documents), _) => {
                let (encoder, mut marked) = (
                    RowEncoder::new(&self.fields, &columns)?,
                    DocumentsBuilder::with_capacity(documents.value_data().len()),
                );
                for (row, document) in documents.iter().flatten().enumerate() {
                    // A member of the same name, perhaps from an earlier pipeline, gives way.
                    let is_replaced =
                        |member: &Member<'_>| self.fields.iter().any(|field| member.is_named(field.name().as_bytes()));
                    if members(document).flatten().any(|member| is_replaced(&member)) {
                        marked.bytes.push(b'{');
                        members(document)
                            .flatten()
                            .filter(|member| !is_replaced(member))
                            .for_each(|member| marked.push_member(member.name, member.value));
                    } else {
                        marked.reopen(document);
                    }
                    for column in 0..columns.len() {
                        marked.start_member();
                        encoder.write_member(column, row, &mut marked.bytes);
                    }
                    marked.close();
                }
                batch.details.remove(Detail::Outline);
                Data::Documents(marked.finish()?)
            }
            (Data::Rows(_), Shape::Documents) => return Err(Error::failed("a source of documents sent rows")),
        };
        Ok(())
    }

    fn column(&self, fact: Fact, field: &Field, batch: &Batch) -> Result<ArrayRef> {
        let [key, topic, position] =
            [Detail::Key, Detail::Topic, Detail::Position].map(|detail| batch.details.bytes(detail));
        let (time, now, mut column) =
            (batch.details.numbers(Detail::ExactTime), now_micros(), ColumnBuilder::new(field.data_type()));
        for (row, op) in batch.ops.iter().enumerate() {
            match fact {
                Fact::Op => column.push(Value::Bytes(op.name().as_bytes())),
                Fact::CommitTime => column.push(time(row).into()),
                Fact::IngestTime => column.push(Value::Int(now)),
                Fact::Position => column.push(position(row).into()),
                Fact::SourceTable => column.push(Value::Bytes(topic(row).unwrap_or(self.source_table.as_bytes()))),
                Fact::MessageKey => match key(row) {
                    Some(key) if std::str::from_utf8(key).is_err() => {
                        column.push(Value::Bytes(BASE64_STANDARD.encode(key).as_bytes()))
                    }
                    key => column.push(key.into()),
                },
            }?;
        }
        column.finish()
    }
}
