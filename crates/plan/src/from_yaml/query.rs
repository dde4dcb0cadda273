//! `query` and `references`.

use tenon_core::Name;
use tenon_ops::lookup::NamedReference;
use tenon_spec::{Ends, Form, Key, Script, Section, SpecReader, Value, all};
use tenon_sql::Statement;

use crate::ir::{TablePlan, TableQuery};

pub const KEY: Key =
    Key::new("query", Form::Either(&[Form::Text, Form::Section(IN_A_FILE)]), "The SELECT that the target holds.");
const IN_A_FILE: &[Key] =
    &[Key::new("file", Form::Text, "A file that has the SELECT.").required("write {file: sales.sql}")];

pub fn references(entries: Value<'_>, ends: Ends<'_>) -> Option<Vec<NamedReference>> {
    all(entries.entries()?.into_iter().map(|(name, entry)| NamedReference::read(name, entry, ends)))
}

pub fn warn_of_unused<'a>(
    reader: &SpecReader<'_>,
    references: &[NamedReference],
    tables: impl Iterator<Item = &'a TablePlan>,
) {
    let used = Vec::from_iter(tables.flat_map(|table| &table.query).flat_map(|query| &query.references));
    for NamedReference { name, .. } in references.iter().filter(|own| used.iter().all(|used| used.name != own.name)) {
        reader.warn(name.span, format!("no query uses the reference `{name}`"), "join it by this name, or remove it");
    }
}

/// With the name that `FROM` has for its stream. `references` is `None` if those had problems.
pub fn read(
    table: &Section<'_>,
    value: Value<'_>,
    references: Option<&[NamedReference]>,
    ends: Ends<'_>,
) -> Option<(TableQuery, Name)> {
    table.forbid(&["enrich", "columnFilter"], "beside `query`, which does its work");
    let Script { text, places } = match value.is_map() {
        true => value.section(IN_A_FILE)?.read("file", Value::script_in_file)?,
        false => value.script()?,
    };
    let statement = value.checked(Statement::parse(text, places, ends.source?.spec.dialect()))?;
    let stream = value.checked(statement.stream())?;
    let references =
        Vec::from_iter(references?.iter().filter(|reference| statement.mentions(&reference.name)).cloned());
    if ends.source_cannot(|can| can.describe_tables).is_some()
        && references.iter().any(|own| own.name.eq_ignore_ascii_case(&stream))
    {
        let message = format!("`{stream}` is a reference, and the first table in FROM is the stream");
        value.reader.report(stream.span, message, "put the stream first, under any other name");
    }
    Some((TableQuery { statement, span: value.span(), references }, stream))
}
