//! The publication, which says whose changes the log sends.

use tenon_core::{Context, Error, RESYNC, Result};
use tenon_database::{Standing, Table};

use crate::lsn::Lsn;
use crate::preflight::members;
use crate::sql::WITH_TABLE;
use crate::wire::{Connection, quote};

/// Read through JSON, since only Postgres 18 has the last column.
const PUBLICATION: &str = "SELECT pg_has_role(pubowner, 'USAGE'), pubinsert AND pubupdate AND pubdelete AND pubtruncate, \
    pubviaroot, to_jsonb(p) ->> 'pubgencols' FROM pg_publication p WHERE pubname = $1";
const TABLE: &str = "SELECT pg_has_role(relowner, 'USAGE'), has_database_privilege(current_database(), 'CREATE'), relkind, \
    current_setting('server_version_num')::int >= 180000, \
    EXISTS (SELECT FROM pg_attribute WHERE attrelid = root.oid AND attgenerated = 's' AND NOT attisdropped), \
    EXISTS (SELECT FROM pg_publication_tables WHERE (schemaname, tablename, pubname) = ($1, $2, $3)), \
    EXISTS (SELECT FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid \
        WHERE pubname = $3 AND prrelid = root.oid AND (prqual IS NOT NULL OR prattrs IS NOT NULL)), pg_is_in_recovery() FROM root";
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
    /// Whether it has the name that Tenon gives, and so serves nobody else.
    is_own: bool,
    /// Whether an earlier table's statement creates it.
    is_planned: bool,
}

impl Publication {
    pub fn new(name: String, is_own: bool) -> Self {
        Self { name, is_own, is_planned: false }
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
    /// noticed in the catalog.
    pub fn publish(&self, connection: &mut Connection, tables: &[Standing<'_, Lsn>]) -> Result<()> {
        let name = quote(&self.name);
        let mut wanted = Vec::new();
        for (table, tracked) in tables {
            for (at, member) in members(connection, table)?.into_iter().enumerate() {
                match self.examine(connection, wanted.push_mut(member.clone())).within(table)? {
                    None => {}
                    Some(_) if at == 0 && tracked.is_some() => {
                        let message = format!(
                            "{table}: it is no longer in the publication {name}, so changes may have been missed"
                        );
                        return Err(Error::failed(message).with_help(RESYNC));
                    }
                    Some(missing) if !missing.is_allowed => return Err(missing.refusal(&member, &self.name)),
                    Some(Missing { statement, .. }) => {
                        connection.script(&statement).within(table)?;
                        tracing::info!(%table, "{}: added to the publication {name}", member.join("."));
                    }
                }
            }
        }
        for member in &wanted {
            if self.examine(connection, member)?.is_some() {
                let table = member.join(".");
                return Err(Error::failed(format!(
                    "{table}: the publication {name} sends its changes as those of its parent"
                ))
                .with_help("capture the parent, or give this partition a pipeline of its own"));
            }
        }
        let listed = if self.is_own { connection.query::<2>(LISTED, &[&self.name])? } else { Vec::new() };
        for [schema, table] in listed.into_iter().filter(|listed| !wanted.contains(listed)) {
            connection.script(&format!(
                "ALTER PUBLICATION {name} DROP TABLE ONLY {}.{}",
                quote(&schema),
                quote(&table)
            ))?;
            tracing::info!("{schema}.{table}: removed from the publication {name}, since the spec no longer has it");
        }
        Ok(())
    }
}
