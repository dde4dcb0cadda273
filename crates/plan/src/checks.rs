//! What a plan must satisfy that shows only on the machine, or once a table's source is described.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use tenon_core::settings::WriteMode;
use tenon_core::{Error, ErrorKind, Keys, Name, Result, Shape, Stream, types};
use tenon_spec::Overview;

use crate::{Chain, TablePlan};

/// No file may be written twice, or written and used as a reference.
pub fn check_files_are_distinct<'a>(tables: impl Iterator<Item = &'a TablePlan>, overview: &Overview) -> Result<()> {
    let resolve =
        |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.to_owned());
    let references = tables.flat_map(TablePlan::references);
    let read = references.filter_map(|reference| reference.origin.external()?.file());
    let mut taken: HashSet<PathBuf> = read.map(resolve).collect();
    match overview.written_files.iter().find(|path| !taken.insert(resolve(path))) {
        None => Ok(()),
        Some(path) => Err(Error::new(
            ErrorKind::Spec,
            format!("the pipeline would overwrite {}, which it also uses for something else", path.display()),
        )
        .with_help("give each target, reference and the dead-letter queue a file of its own")),
    }
}

pub fn check_key(table: &TablePlan, stream: &Stream, mode: WriteMode, chain: &Chain) -> Result<()> {
    let source = &table.main.source;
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
        match chain.lineage.writers(name).next().map(|at| chain.lineage.of(at).span) {
            None => Ok(()),
            Some(step) => Err(Error::spec(step, format!("the merge would replace the key's column `{name}`"))
                .with_help("leave it out of `select`, or rename it with `as`")),
        }
    };
    Error::all(stream.primary_key.iter().enumerate().filter_map(|part| check(part).err()))
}

pub fn check_mode_allows_repair(table: &TablePlan, mode: WriteMode) -> Result<()> {
    let lineage = table.lineage();
    match lineage.that(|step| step.is_repaired).first() {
        Some(&at) if mode == WriteMode::Append => {
            Err(Error::spec(lineage.of(at).span, "`repair` replaces rows, and this target is only appended to")
                .with_help("upsert it by a `primaryKey`, or remove `onChange`"))
        }
        _ => Ok(()),
    }
}

/// A repair has only the target's rows to go by, so they must still hold the input of every operator.
pub fn check_target_keeps_inputs(chain: &Chain) -> Result<()> {
    let mut input = chain.input.clone();
    for (at, operator) in
        chain.operators.iter().enumerate().filter(|_| chain.lineage.is_repaired() && chain.selection.is_none())
    {
        let output = operator.output();
        let lineage = chain.lineage.of(at);
        if let (Shape::Rows(before), Shape::Rows(after)) = (&input, &output)
            && (!after.fields().starts_with(before.fields())
                || lineage.writes.iter().any(|name| input.has_column(name)))
        {
            let message = format!("{operator} replaces or removes a column, so its table cannot be repaired");
            return Err(Error::spec(lineage.span, message).with_help("remove `onChange`"));
        }
        input = output;
    }
    Ok(())
}
