//! A table's joins as one statement, so that its server can be the judge of a target.

use tenon_core::sql::Nested;
use tenon_core::{Error, JoinedStep, JoinedTable, Result, Stop};

use crate::{Server, Table};

/// The captured columns.
pub fn select_all<S: Server>(server: &S, table: &Table, stop: &Stop) -> Result<String> {
    let columns = Vec::from_iter(table.kept().map(|column| S::quote(&column.name)));
    Ok(format!("SELECT {} FROM {}", columns.join(", "), server.spell(table, stop)?))
}

/// Every join is an outer one, so that the rows which a step drops come too. `None` if a query would give some value in
/// another form than the log does.
pub fn statement<S: Server>(
    server: &S,
    tables: &[Table],
    number: usize,
    steps: &[JoinedStep],
    stop: &Stop,
) -> Result<Option<String>> {
    let table = &tables[number];
    let mut captured = vec![table];
    let mut columns =
        Vec::from_iter(table.kept().map(|column| (&column.name, format!("t.{}", S::quote(&column.name)))));
    let mut clauses = Vec::new();
    let mut joins = String::new();
    let mut drops = String::new();
    for (at, step) in steps.iter().enumerate() {
        let name = format!("{}_{at}", Nested::NAME);
        let nested = match &step.table {
            JoinedTable::Query { sql, columns } => Nested::new(&name, sql, columns.iter(), S::quote),
            JoinedTable::Followed(followed) => {
                let followed = *captured.push_mut(&tables[*followed]);
                let names = followed.kept().map(|column| &column.name);
                Nested::new(&name, &select_all(server, followed, stop)?, names, S::quote)
            }
        };
        let keys = step.on.iter().map(|key| nested.column(&key.reference)).collect::<Result<Vec<_>>>()?;
        let conditions = step.on.iter().zip(&keys).map(|(key, theirs)| {
            let (_, ours) = columns.iter().find(|(name, _)| **name == key.event)?;
            let ours = key.collation.as_ref().map_or_else(|| ours.clone(), |collation| S::collate(ours, collation));
            Some(format!("r{at}.{theirs} = {ours}"))
        });
        let conditions =
            conditions.collect::<Option<Vec<_>>>().ok_or_else(|| Error::failed("a key is not a column"))?;
        let from = match step.selected.is_empty() {
            true => format!("(SELECT DISTINCT {} FROM {name})", keys.join(", ")),
            false => name,
        };
        joins += &format!(" LEFT JOIN {from} r{at} ON {}", conditions.join(" AND "));
        if let Some((keeps_hits, key)) = step.keeps_hits.zip(keys.first()) {
            drops += &format!(" WHEN r{at}.{key} IS {} THEN {at}", if keeps_hits { "NULL" } else { "NOT NULL" });
        }
        for selected in &step.selected {
            columns.push((&selected.name, format!("r{at}.{}", nested.column(&selected.reference)?)));
        }
        clauses.push(nested.clause);
    }
    let columns = String::from_iter(columns.iter().enumerate().map(|(at, (_, column))| format!("{column} AS c{at}, ")));
    let statement = format!(
        "WITH {} SELECT {columns}CASE WHEN FALSE THEN 0{drops} END AS dropped FROM {} t{joins}",
        clauses.join(", "),
        server.spell(table, stop)?
    );
    Ok(captured.into_iter().all(is_read_alike::<S>).then_some(statement))
}

/// Whether a query gives its values as the log does.
pub fn is_read_alike<S: Server>(table: &Table) -> bool {
    table.kept().all(|column| S::is_read_alike_by_queries(column) && !table.reads_as_text(&column.name))
}
