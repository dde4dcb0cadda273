//! The publication, which says whose changes the log sends.

use tenon_core::{Error, RESYNC, Result, TableName};
use tenon_database::{Blame, Standing, Table};

use crate::lsn::Lsn;
use crate::owner::Made;
use crate::preflight::members;
use crate::sql::WITH_TABLE;
use crate::wire::{Connection, quote};

/// Read through JSON, since only Postgres 18 has the last column.
const PUBLICATION: &str = "SELECT pg_has_role(pubowner, 'USAGE'), pubinsert AND pubupdate AND pubdelete AND pubtruncate, \
    pubviaroot, to_jsonb(p) ->> 'pubgencols' FROM pg_publication p WHERE pubname = $1";
/// `pg_publication_tables` works out all of them, so a plain table is first looked for by itself.
const TABLE: &str = "SELECT pg_has_role(relowner, 'USAGE'), has_database_privilege(current_database(), 'CREATE'), relkind, \
    current_setting('server_version_num')::int >= 180000, \
    EXISTS (SELECT FROM pg_attribute WHERE attrelid = root.oid AND attgenerated = 's' AND NOT attisdropped), \
    NOT relispartition AND relkind = 'r' AND EXISTS (SELECT FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid \
        WHERE pubname = $3 AND prrelid = root.oid) \
    OR EXISTS (SELECT FROM pg_publication_tables WHERE (schemaname, tablename, pubname) = ($1, $2, $3)), \
    EXISTS (SELECT FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid \
        WHERE pubname = $3 AND prrelid = root.oid AND (prqual IS NOT NULL OR prattrs IS NOT NULL)), pg_is_in_recovery() FROM root";
const SENT: &str = "SELECT schemaname, tablename FROM pg_publication_tables WHERE pubname = $1";
/// Those that a publication of ours lists.
const LISTED: &str = "SELECT nspname, relname FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid \
    JOIN pg_class c ON c.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace WHERE pubname = $1 \
    AND pg_has_role(pubowner, 'USAGE') AND NOT pg_is_in_recovery()";

/// What would put a table into the publication.
pub struct Missing {
    statement: String,
    /// Whether Tenon's user may run it.
    is_allowed: bool,
    is_on_standby: bool,
}

impl Missing {
    fn refusal(&self, [schema, table]: &[String; 2], publication: &str) -> Error {
        let (why, place) = match self.is_on_standby {
            true => ("a standby cannot put it there", "on the primary, "),
            false => ("the user may not put it there", ""),
        };
        Error::failed(format!("{schema}.{table} is not in the publication {}, and {why}", quote(publication)))
            .with_help(format!("{place}as the table's owner, run: {};", self.statement))
    }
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
    fn examine(&self, connection: &mut Connection, [schema, table]: &[String; 2]) -> Result<Option<Missing>> {
        let facts = connection.values::<8>(&format!("{WITH_TABLE} {TABLE}"), &[schema, table, &self.name])?;
        let is_partitioned = facts[2] == "p";
        let [owns_table, may_create, _, logs_generated, has_generated, is_listed, is_filtered, is_on_standby] =
            facts.map(|fact| fact == "t");
        let name = quote(&self.name);
        let listing = format!("TABLE ONLY {}.{}", quote(schema), quote(table));
        let add = format!("ALTER PUBLICATION {name} ADD {listing}");
        let Some([owns_it, has_all, via_root, generated]) = connection.query(PUBLICATION, &[&self.name])?.pop() else {
            let generated = if logs_generated { ", publish_generated_columns = stored" } else { "" };
            let create =
                format!("CREATE PUBLICATION {name} FOR {listing} WITH (publish_via_partition_root = true{generated})");
            return Ok(Some(Missing {
                statement: if self.is_planned { add } else { create },
                is_allowed: owns_table && may_create && !is_on_standby,
                is_on_standby,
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
        Ok((!is_listed).then_some(Missing {
            statement: add,
            is_allowed: owns_table && owns_it == "t" && !is_on_standby,
            is_on_standby,
        }))
    }

    /// Fails unless `publish` will be able to.
    pub fn check(&mut self, connection: &mut Connection, table: &Table) -> Result<()> {
        let mut problems = Vec::new();
        for member in members(connection, table)? {
            if let Some(missing) = self.examine(connection, &member)?.filter(|missing| !missing.is_allowed) {
                self.is_planned = true;
                problems.push(missing.refusal(&member, &self.name));
            }
        }
        Error::all(problems)
    }

    /// A table with a position must be there already, or its changes since were never sent. An heir that is added is
    /// noticed in the catalog. Returns all that it needs.
    pub fn publish(
        &self,
        connection: &mut Connection,
        tables: &[Standing<'_, Lsn>],
        made: &mut Made,
    ) -> Result<Vec<TableName>> {
        let name = quote(&self.name);
        let mut wanted = Vec::new();
        let mut has_added = false;
        for (table, tracked) in tables {
            for (at, member) in members(connection, table)?.into_iter().enumerate() {
                match self.examine(connection, &member).blame(table)? {
                    None => {}
                    Some(_) if at == 0 && tracked.is_some() => {
                        let message =
                            format!("it is no longer in the publication {name}, so changes may have been missed");
                        return Err(Error::failed(message).with_help(RESYNC).blame(table));
                    }
                    Some(missing) if !missing.is_allowed => {
                        return Err(missing.refusal(&member, &self.name).of_table(&table.settings.id));
                    }
                    Some(Missing { statement, .. }) => {
                        connection.script(&statement).blame(table)?;
                        made.has_made_publication |= statement.starts_with("CREATE");
                        made.added.extend((!made.has_made_publication).then(|| member.clone()));
                        has_added = true;
                        tracing::info!(%table, "{}: added to the publication {name}", member.join("."));
                    }
                }
                wanted.push((member, table));
            }
        }
        let sent = if has_added { connection.query::<2>(SENT, &[&self.name])? } else { Vec::new() };
        if let Some((member, table)) = wanted.iter().find(|(member, _)| has_added && !sent.contains(member)) {
            let message =
                format!("{}: the publication {name} sends its changes as those of its parent", member.join("."));
            let help = "capture the parent, or give this partition a pipeline of its own";
            return Err(Error::failed(message).with_help(help).of_table(&table.settings.id));
        }
        Ok(wanted.into_iter().map(|(member, _)| member).collect())
    }

    pub fn withdraw_all_but(&self, connection: &mut Connection, wanted: &[TableName]) -> Result<()> {
        for table in listed(connection, &self.name)?.into_iter().filter(|listed| !wanted.contains(listed)) {
            withdraw(connection, &self.name, &table)?;
            tracing::info!(
                "{}: removed from the publication {}, since the spec no longer has it",
                table.join("."),
                quote(&self.name)
            );
        }
        Ok(())
    }
}

/// None, unless Tenon's user may change the publication.
pub fn listed(connection: &mut Connection, publication: &str) -> Result<Vec<TableName>> {
    connection.query(LISTED, &[publication])
}

pub fn withdraw(connection: &mut Connection, publication: &str, [schema, table]: &TableName) -> Result<()> {
    let [publication, schema, table] = [publication, schema, table].map(quote);
    connection.script(&format!("ALTER PUBLICATION {publication} DROP TABLE ONLY {schema}.{table}")).map(drop)
}
