use std::fmt;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, RecordBatch};
use arrow_schema::{Field, Fields, Schema};
use tenon_core::json::{DocumentsBuilder, Member, RowEncoder, members};
use tenon_core::{Batch, Data, Detail, Error, Name, Reshape, Result, Shape};

use super::fact::Fact;
use crate::{Lineage, Operator, Outcome, Pass};

pub struct Annotate {
    facts: Vec<(Fact, Name)>,
    fields: Fields,
    source_table: String,
    output: Shape,
}

impl Annotate {
    pub fn new(facts: Vec<(Fact, Name)>, source_table: &str, input: &Shape) -> Result<Self> {
        let taken = facts.iter().filter(|(_, name)| input.has_column(name));
        Error::all(taken.map(|(_, name)| {
            Error::spec(name.span, format!("the output would have two columns named `{name}`"))
                .with_help("give it another name in `metadata`, as in [{from: op, as: change}]")
        }))?;
        let fields: Fields = facts.iter().map(|(fact, name)| Field::new(&name.value, fact.data_type(), true)).collect();
        let output = match input {
            Shape::Rows(schema) => Shape::Rows(Arc::new(Schema::new([&schema.fields()[..], &fields[..]].concat()))),
            Shape::Documents => Shape::Documents,
        };
        Ok(Self { facts, fields, source_table: source_table.to_owned(), output })
    }

    fn add_members(&self, documents: &BinaryArray, columns: &[ArrayRef]) -> Result<BinaryArray> {
        let encoder = RowEncoder::new(&self.fields, columns)?;
        let mut marked = DocumentsBuilder::with_capacity(documents.value_data().len());
        // A member of the same name, perhaps from an earlier pipeline, gives way.
        let is_replaced =
            |member: &Member<'_>| self.fields.iter().any(|field| member.is_named(field.name().as_bytes()));
        for (row, document) in documents.iter().flatten().enumerate() {
            if members(document).flatten().any(|member| is_replaced(&member)) {
                marked.bytes.push(b'{');
                for member in members(document).flatten().filter(|member| !is_replaced(member)) {
                    marked.push_member(member.name, member.value);
                }
            } else {
                marked.reopen(document);
            }
            for column in 0..columns.len() {
                marked.start_member();
                encoder.write_member(column, row, &mut marked.bytes);
            }
            marked.close();
        }
        marked.finish()
    }
}

pub fn lineage_of(facts: &[(Fact, Name)]) -> Lineage {
    let writes = facts.iter().map(|(_, name)| name.value.clone()).collect();
    let span = facts.first().map(|(_, name)| name.span).unwrap_or_default();
    let origins = facts.iter().map(|(fact, _)| format!("metadata {}", fact.name())).collect();
    Lineage { span, writes, origins, describes_change: true, ..Default::default() }
}

impl fmt::Display for Annotate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`metadata`")
    }
}

impl Operator for Annotate {
    fn output(&self) -> Shape {
        self.output.clone()
    }

    fn lineage(&self) -> Lineage {
        lineage_of(&self.facts)
    }

    fn apply(&self, mut batch: Batch, _: Pass<'_>) -> Result<(Batch, Outcome)> {
        if self.facts.is_empty() {
            return Ok((batch, Outcome::default()));
        }
        let columns = self.facts.iter().map(|(fact, _)| fact.column(&batch, &self.source_table));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        batch.data = match (&batch.data, &self.output) {
            (Data::Rows(rows), Shape::Rows(schema)) => {
                Data::Rows(RecordBatch::try_new(schema.clone(), [rows.columns(), &columns].concat())?)
            }
            (Data::Documents(documents), _) => Data::Documents(self.add_members(documents, &columns)?),
            (Data::Rows(_), Shape::Documents) => return Err(Error::failed("a source of documents sent rows")),
        };
        batch.details.remove(Detail::Outline);
        Ok((batch, Outcome::default()))
    }

    fn reshape(&self, change: &Reshape) -> Result<Arc<dyn Operator>> {
        Ok(Arc::new(Self::new(self.facts.clone(), &self.source_table, &Shape::Rows(change.schema.clone()))?))
    }
}
