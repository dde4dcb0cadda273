//! What a table's settings must satisfy, once its source is known.

use tenon_core::settings::{Name, OnChange, WriteMode};
use tenon_core::{Error, Keys, Result, Shape, Stream, types};
use tenon_spec::TableSpec;

use crate::step::Step;

pub fn needs_columns(table: &TableSpec, inferred: Option<String>) -> Error {
    let help = inferred.map_or("declare the table's `columns`, as in {id: long, note: string}".to_owned(), |block| {
        format!("check these types, which come from a sample, and add them to the table:\n{block}")
    });
    Error::spec(table.source.name.span, "an Iceberg table needs typed columns, and these events are JSON documents")
        .with_help(help)
}

pub fn check_key(table: &TableSpec, stream: &Stream, mode: WriteMode, steps: &[Step]) -> Result<()> {
    let source = &table.source;
    if mode == WriteMode::Upsert && stream.primary_key.is_empty() {
        let span = source.write_mode.as_ref().map_or(source.name.span, |mode| mode.span);
        return Err(Error::spec(span, format!("an upsert needs a key, and `{}` has none", source.name))
            .with_help("set `primaryKey`, or use writeMode: append"));
    }
    let Shape::Rows(schema) = &stream.shape else { return Ok(()) };
    if mode == WriteMode::Append && source.primary_key.is_none() {
        return Ok(());
    }
    let check = |(part, name): (usize, &String)| {
        let span = source.primary_key.as_ref().map_or(source.name.span, |declared| declared[part].span);
        if !source.keeps(name) {
            return Err(
                Error::spec(span, format!("`columnFilter` leaves out the key's column `{name}`")).with_help("add it")
            );
        }
        let column = types::find_column(schema, &Name { value: name.clone(), span }, &format!("`{}`", source.name))?;
        let data_type = schema.field(column).data_type();
        if !Keys::supports(data_type) {
            return Err(Error::spec(span, format!("`{name}` is a {}, which cannot be a key", types::name(data_type)))
                .with_help("choose another `primaryKey`, or use writeMode: append"));
        }
        match steps.iter().find(|step| step.join.overwrites(name)) {
            None => Ok(()),
            Some(step) => Err(Error::spec(
                step.join.settings().table.span,
                format!("the merge would replace the key's column `{name}`"),
            )
            .with_help("leave it out of `select`, or rename it with `as`")),
        }
    };
    Error::all(stream.primary_key.iter().enumerate().filter_map(|part| check(part).err()))
}

pub fn check_repair(table: &TableSpec, mode: WriteMode) -> Result<()> {
    match table.steps.iter().find(|step| step.join.on_change == OnChange::Repair) {
        Some(step) if mode == WriteMode::Append => {
            Err(Error::spec(step.join.table.span, "`repair` replaces rows, and this target is only appended to")
                .with_help("upsert it by a `primaryKey`, or remove `onChange`"))
        }
        _ => Ok(()),
    }
}
