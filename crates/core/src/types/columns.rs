use arrow_schema::{DataType, Field, Schema};

use crate::{Error, Name, Result, suggest};

/// What a text column's source knows about its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextKind {
    /// Nobody declared a type. As a key it is parsed as the other side's type.
    Untyped,
    /// Each value is JSON as it was written, and null means that the member was absent. Also untyped.
    Json,
    /// Each value is a number, of a type that no decimal can hold.
    Number,
}

const TEXT_KIND: &str = "tenon.text";

impl TextKind {
    pub fn field(self, name: &str) -> Field {
        Field::new(name, DataType::Utf8, true).with_metadata([(TEXT_KIND.to_owned(), format!("{self:?}"))].into())
    }

    pub fn of(field: &Field) -> Option<Self> {
        let stored = field.metadata().get(TEXT_KIND)?;
        [Self::Untyped, Self::Json, Self::Number].into_iter().find(|kind| format!("{kind:?}") == *stored)
    }
}

/// The index of a column that the spec names, or an error that points at the name. `owner` has the columns.
pub fn find_column(schema: &Schema, name: &Name, owner: &str) -> Result<usize> {
    schema
        .index_of(name)
        .map_err(|_| no_such_column(schema.fields().iter().map(|field| field.name().as_str()), name, owner))
}

pub fn no_such_column<'a>(known: impl IntoIterator<Item = &'a str>, name: &Name, owner: &str) -> Error {
    let help = if name.contains(", ") { format!("a list needs brackets: [{name}]") } else { suggest(name, known) };
    Error::spec(name.span, format!("{owner} has no column `{name}`")).with_help(help)
}
