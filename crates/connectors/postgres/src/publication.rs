//! The publication, which says whose changes the log sends.

use tenon_core::{Context, Error, RESYNC, Result};
use tenon_database::Table;

use crate::catalog::WITH_TABLE;
use crate::lsn::Lsn;
use crate::wire::{Connection, quote, quoted};

/// Read through JSON, since only Postgres 18 has the last column.
const PUBLICATION: &str = "SELECT pg_has_role(pubowner, 'USAGE'), pubinsert AND pubupdate AND pubdelete AND pubtruncate, \
    pubviaroot, to_jsonb(p) ->> 'pubgencols' FROM pg_publication p WHERE pubname = $1";
const TABLE: &str = "SELECT pg_has_role(relowner, 'USAGE'), has_database_privilege(current_database(), 'CREATE'), relkind, \
    current_setting('server_version_num')::int >= 180000, \
    EXISTS (SELECT FROM pg_attribute WHERE attrelid = root.oid AND attgenerated = 's' AND NOT attisdropped), \
    EXISTS (SELECT FROM pg_publication_tables WHERE (schemaname, tablename, pubname) = ($1, $2, $3)), \
    EXISTS (SELECT FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid \
        WHERE pubname = $3 AND prrelid = root.oid AND (prqual IS NOT NULL OR prattrs IS NOT NULL)) FROM root";

/// What would put a table into the publication.
pub struct Missing {
    statement: String,
    /// Whether Tenon's user may run it.
    is_allowed: bool,
}

#[derive(Clone)]
pub struct Publication {
    pub name: String,
    /// Whether an earlier table's statement creates it.
    is_planned: bool,
}

impl Publication {
    pub fn new(name: String) -> Self {
        Self { name, is_planned: false }
    }

    /// Fails if the publication is there and would leave something of the table out.
    fn examine(&self, connection: &mut Connection, table: &Table) -> Result<Option<Missing>> {
        let facts =
            connection.values::<7>(&format!("{WITH_TABLE} {TABLE}"), &[&table.namespace, &table.name, &self.name])?;
        let is_partitioned = facts[2] == "p";
        let [owns_table, may_create, _, logs_generated, has_generated, is_listed, is_filtered] =
            facts.map(|fact| fact == "t");
        let name = quote(&self.name);
        let listing = format!("TABLE ONLY {}", quoted(table));
        let add = format!("ALTER PUBLICATION {name} ADD {listing}");
        let Some([owns_it, has_all, via_root, generated]) = connection.query(PUBLICATION, &[&self.name])?.pop() else {
            let generated = if logs_generated { ", publish_generated_columns = stored" } else { "" };
            let create =
                format!("CREATE PUBLICATION {name} FOR {listing} WITH (publish_via_partition_root = true{generated})");
            return Ok(Some(Missing {
                statement: if self.is_planned { add } else { create },
                is_allowed: owns_table && may_create,
            }));
        };
        let set = |option| format!("ALTER PUBLICATION {name} SET ({option})");
        let faults = [
            (has_all != "t", "some kinds of change", set("publish = 'insert, update, delete, truncate'")),
            (
                is_partitioned && via_root != "t",
                "the table behind its partitions",
                set("publish_via_partition_root = true"),
            ),
            (
                logs_generated && has_generated && generated != "s",
                "generated columns",
                set("publish_generated_columns = stored"),
            ),
            (is_filtered, "rows or columns", format!("ALTER PUBLICATION {name} DROP {listing}; {add}")),
        ];
        Error::all(faults.into_iter().filter(|(is_so, ..)| *is_so).map(|(_, what, statement)| {
            Error::failed(format!("the publication {name} leaves out {what}")).with_help(format!("run: {statement};"))
        }))?;
        Ok((!is_listed).then_some(Missing { statement: add, is_allowed: owns_table && owns_it == "t" }))
    }

    /// Fails unless `publish` will be able to.
    pub fn check(&mut self, connection: &mut Connection, table: &Table) -> Result<()> {
        let Some(Missing { statement, is_allowed: false }) = self.examine(connection, table)? else { return Ok(()) };
        self.is_planned = true;
        Err(Error::failed(format!(
            "{table} is not in the publication {}, and the user may not put it there",
            quote(&self.name)
        ))
        .with_help(format!("as the table's owner, run: {statement};")))
    }

    /// A table with a position must be there already, or its changes since were never sent.
    pub fn publish(&self, connection: &mut Connection, tables: &[(&Table, Option<&Lsn>)]) -> Result<()> {
        let name = quote(&self.name);
        for (table, held) in tables {
            let Some(Missing { statement, .. }) = self.examine(connection, table).within(table)? else { continue };
            if held.is_some() {
                let message =
                    format!("{table}: it is no longer in the publication {name}, so changes may have been missed");
                return Err(Error::failed(message).with_help(RESYNC));
            }
            connection.script(&statement).within(table)?;
            tracing::info!(%table, "{table}: added to the publication {name}");
        }
        tables.iter().try_for_each(|(table, _)| match self.examine(connection, table)? {
            None => Ok(()),
            Some(_) => {
                Err(Error::failed(format!("{table}: the publication {name} sends its changes as those of its parent"))
                    .with_help("capture the parent, or give this partition a pipeline of its own"))
            }
        })
    }
}
