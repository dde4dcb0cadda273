use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_core::settings::WriteMode;
use tenon_core::{Error, ErrorKind, Name, Result};
use tenon_ops::Origin;
use tenon_ops::lookup::{Duplicates, MESSAGE_TIME, NamedReference, OnChange};
use tenon_ops::query::QueriedStream;
use tenon_sql::{Join, NoDatabase, Query, Stage};
use xxhash_rust::xxh3::xxh3_64;

use super::steps::Resolved;
use super::tables::{Opened, Opener, Surroundings};
use crate::ir::{TablePlan, TableQuery};
use crate::lineage::TableLineage;
use crate::mirror::add_mirrors;
use crate::plan::Plan;
use crate::selection::Selection;

/// The table with the steps and the mirrors of its query, if it has one.
pub fn resolve(plan: &Plan, table: &TablePlan, surroundings: Surroundings<'_>) -> Result<TablePlan> {
    let Some(query) = &table.query else { return Ok(table.clone()) };
    resolve_query(plan, table, query, surroundings).map_err(|error| error.at(query.span))
}

fn resolve_query(
    plan: &Plan,
    table: &TablePlan,
    written: &TableQuery,
    surroundings: Surroundings<'_>,
) -> Result<TablePlan> {
    let catalog = surroundings.catalog.unwrap_or(&NoDatabase);
    let mut opener = Opener { plan, table, references: &written.references, surroundings, opened: Vec::new() };
    let mut query = written.statement.bind(catalog, &mut opener)?;
    let tables = &opener.opened;
    if let Some(sql) = &query.for_database {
        catalog.check_statement(sql).map_err(|error| match error.kind() {
            ErrorKind::Failed => error.within("the database does not take the query").with_kind(ErrorKind::Spec),
            _ => error,
        })?;
    }
    let mut table = TablePlan { query: None, ..table.clone() };
    let source = &mut table.main.source;
    let own = &tables[0].table;
    let is_upsert = source.write_mode(!own.primary_key.is_empty()) == WriteMode::Upsert;
    if is_upsert {
        check_selects_key(&query, &own.primary_key, written)?;
    }
    // A bad record is known by its key, a database needs some column to read, and other sources give all.
    query.tables[0].columns.extend(own.primary_key.iter().cloned());
    let is_read = |at: &usize| {
        surroundings.catalog.is_none()
            || query.tables[0].columns.contains(own.columns[*at].field.name())
            || (*at == 0 && query.tables[0].columns.is_empty())
    };
    let columns = Vec::from_iter((0..own.columns.len()).filter(is_read).map(|at| own.columns[at].field.name().clone()));
    if surroundings.catalog.is_some() {
        let takes_all = query.tables[0].takes_all && columns.len() == own.columns.len();
        source.column_filter = (!takes_all)
            .then(|| columns.iter().map(|name| Name { value: name.clone(), span: source.name.span }).collect());
        source.is_queried = true;
    }
    let stream = QueriedStream {
        name: source.name.value.clone(),
        key: own.primary_key.clone(),
        reads_time: query.tables[0].columns.contains(MESSAGE_TIME) && !columns.iter().any(|name| name == MESSAGE_TIME),
        columns,
    };
    let can_reread = plan.ends().source_cannot(|can| can.reread).is_none();
    let resolved = Resolved { query: &query, tables, stream: stream.into(), is_upsert, can_reread };
    let mut steps = resolved.steps(&BTreeMap::new())?;
    let lineage = TableLineage::of_steps(&steps);
    let is_followed =
        |join: &Join| tables[join.table].reference.as_ref().is_some_and(|own| own.origin.external().is_none());
    let mut selection = Selection {
        outputs: resolved.outputs(),
        projection: steps.len() - 1,
        computing: resolved
            .stages()
            .filter(|(_, stage)| matches!(stage, Stage::Compute { .. }))
            .map(|(at, _)| at)
            .collect(),
        historic: resolved.historic(&lineage),
        sees_all_changes: resolved.joins().all(|(_, join)| is_followed(join) || !resolved.is_repaired(join)),
        digest: digest(&query, tables),
        mirror_digests: resolved.joins().map(|(at, join)| (at, mirror_digest(join, &tables[join.table]))).collect(),
        for_database: query.for_database.clone().filter(|_| query.is_determined),
        ..Default::default()
    };
    if resolved.check_repair(&selection, &lineage, plan.ends())? {
        let (traces, traced) = resolved.traces();
        selection.traces = Some(traces);
        steps = resolved.steps(&traced)?;
    }
    selection.summary = resolved.summary(&selection);
    source.lookup_columns = lineage.source_columns().cloned().collect();
    steps.append(&mut table.steps);
    table.steps = steps;
    table.selection = Some(Arc::new(selection));
    add_mirrors(&plan.name, &mut table, plan.ends());
    Ok(table)
}

fn check_selects_key(query: &Query, key: &[String], written: &TableQuery) -> Result<()> {
    let unselected = key.iter().filter(|name| query.outputs.iter().all(|(_, inner)| inner != *name));
    Error::all(unselected.map(|name| {
        let span = query.outputs.first().map_or(written.span, |(first, _)| first.span);
        Error::spec(
            span,
            format!(
                "an upsert needs the stream's key, and the query does not select `{}.{name}` as it is",
                query.tables[0].alias
            ),
        )
        .with_help("select it under any name, or use writeMode: append")
    }))
}

fn followed(origin: &Origin) -> &str {
    if let Origin::Followed(name, _) = origin { name } else { "" }
}

/// A mirror of plain columns follows the changes of its table by itself.
fn mirror_digest(join: &Join, Opened { table, reference, .. }: &Opened) -> u64 {
    let derived =
        join.derivation.iter().flat_map(|own| own.essence.iter().chain(&table.primary_key)).map(String::as_str);
    let parts = reference.iter().map(|own| followed(&own.origin)).chain(derived);
    xxh3_64(Vec::from_iter(parts).join("\0").as_bytes())
}

/// Positions store it, and another one replaces a target. So what goes into it is a stored format.
fn digest(query: &Query, tables: &[Opened]) -> u64 {
    let settings = |NamedReference { origin, on_change, is_collated, duplicates, .. }: &NamedReference| {
        let flags = [
            *on_change == OnChange::Repair,
            *is_collated,
            *duplicates == Duplicates::First,
            *duplicates == Duplicates::Last,
        ];
        format!("{} {}", followed(origin), String::from_iter(flags.map(|flag| if flag { '1' } else { '0' })))
    };
    let references = tables.iter().flat_map(|table| &table.reference).map(settings);
    let parts = query.essence.iter().chain(&tables[0].table.primary_key).cloned().chain(references);
    xxh3_64(Vec::from_iter(parts).join("\0").as_bytes())
}
