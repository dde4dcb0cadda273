//! Finds what a table lacks before any row is read, and says the statement that supplies it.
//!
//! Privileges are found by trying what they allow, since roles and wildcards make SHOW GRANTS hard to judge.

use tenon_core::settings::{Role, SourceTable, WriteMode};
use tenon_core::{Error, Result, Span};
use tenon_database::{ForeignKey, Table};

use crate::column::has_doubtful_labels;
use crate::instance::log_status;
use crate::variables::{how_to_set, variable};
use crate::wire::{Connection, DATABASE_DENIED, is_denied, quote};
use crate::{Dialect, catalog};

/// Turns a refusal into the GRANT that lifts it.
pub fn needs<T>(attempt: Result<T>, privilege: &str, on: &str, connection: &mut Connection) -> Result<T> {
    match attempt {
        Err(error) if is_denied(&error) => {
            let [account] = connection.values("SELECT CURRENT_USER()")?;
            let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
            let [user, host] = [user, host].map(|part| part.replace('\\', "\\\\").replace('\'', "''"));
            Err(Error::failed(format!("the user lacks the {privilege} privilege"))
                .with_help(format!("run: GRANT {privilege} ON {on} TO '{user}'@'{host}';")))
        }
        other => other,
    }
}

pub fn needs_lock_tables<T>(attempt: Result<T>, database: &str, connection: &mut Connection) -> Result<T> {
    needs(attempt, "LOCK TABLES", &format!("{}.*", quote(database)), connection)
}

/// Comes before introspection, to which a table without the privilege looks absent or incomplete.
pub fn check_readable(connection: &mut Connection, settings: &SourceTable, dialect: Dialect) -> Result<()> {
    let (database, name) = Table::split_name(&settings.name);
    let table = catalog::quoted(database, name);
    match connection.prepare(&format!("SELECT * FROM {table}")) {
        Err(error) if is_denied(&error) => {
            let needs_lock = settings.role == Role::Follows || settings.write_mode(true) == WriteMode::Append;
            let locks = if needs_lock { check_may_lock(connection, database, dialect).err() } else { None };
            needs(Err(error), "SELECT", &table, connection).map_err(|error| error.and(locks))
        }
        _ => Ok(()),
    }
}

fn check_may_lock(connection: &mut Connection, database: &str, dialect: Dialect) -> Result<()> {
    // The privilege is checked before the name is looked up, so this locks nothing.
    match connection.query(&format!("LOCK TABLES {}.`tenon: no such table` READ", quote(database))) {
        Err(error) if error.code() == Some(DATABASE_DENIED) && !dialect.is_mariadb => {
            needs_lock_tables(Err(error), database, connection)
        }
        _ => Ok(()),
    }
}

pub fn check_is_logged(connection: &mut Connection, database: &str, dialect: Dialect) -> Result<()> {
    let status = log_status(connection);
    let Ok([_, _, only, ignored, ..]) = status.as_deref() else { return Ok(()) };
    let lists = |databases: &str| databases.split(',').any(|listed| dialect.same_name(listed, database));
    if if only.is_empty() { lists(ignored) } else { !lists(only) } {
        return Err(Error::failed(format!("the binary log leaves out the database `{database}`"))
            .with_help("change binlog-do-db or binlog-ignore-db on the server"));
    }
    Ok(())
}

pub fn check_table(connection: &mut Connection, table: &Table, engine: &str, dialect: Dialect) -> Result<()> {
    let mut problems = Vec::from_iter(check_is_logged(connection, &table.namespace, dialect).err());
    if let Some(column) = table.kept().find(|column| has_doubtful_labels(column))
        && variable(connection, "binlog_row_metadata")?.as_deref() != Some("FULL")
    {
        problems.push(
            Error::failed(format!("a label of `{}` has a `?`, which may stand for another character", column.name))
                .with_help(how_to_set("binlog_row_metadata", "FULL", dialect)),
        );
    }
    if let Some(column) = table.kept().find(|column| column.declared_type.contains("mariadb-5.3")) {
        problems.push(
            Error::failed(format!("`{}` is stored in a format from before MySQL 5.6", column.name))
                .with_help(format!("run: ALTER TABLE {} FORCE;", catalog::quoted(&table.namespace, &table.name))),
        );
    }
    if (table.needs_exact_point() || table.is_followed()) && engine != "InnoDB" {
        problems.push(
            Error::failed(format!("`append` and `follow` need a snapshot, which {engine} tables lack"))
                .with_help("convert the table to InnoDB, or upsert it and use a `query`"),
        );
    }
    if table.needs_exact_point() {
        problems.extend(check_may_lock(connection, &table.namespace, dialect).err());
    }
    Error::all(problems)
}

/// For an append target, which is a record of what the log has.
pub fn warn_of_cascade(key: &ForeignKey, span: Span) -> Error {
    let message =
        format!("the foreign key `{}` cascades, and the log has no rows for what a cascade changes", key.name);
    Error::spec(span, message).with_help("an upsert target follows cascades; MySQL 9.6 logs them")
}
