//! Finds what the server lacks before any row is read, and says the statement that supplies it.
//!
//! Privileges are found by trying what they allow, since roles and wildcards make SHOW GRANTS hard to judge.

use tenon_core::settings::SourceTable;
use tenon_core::{Error, Result, Span, Stop};
use tenon_database::Table;

use crate::binlog::request_log;
use crate::column::has_doubtful_labels;
use crate::ddl::{SqlMode, Statement};
use crate::gtid::GtidSet;
use crate::instance::{Instance, log_status};
use crate::point::Point;
use crate::wire::{Connection, DATABASE_DENIED, is_denied, quote};
use crate::{Dialect, catalog};

const SETTINGS: [(&str, &str); 3] = [("log_bin", "ON"), ("binlog_format", "ROW"), ("binlog_row_image", "FULL")];

fn how_to_set(name: &str, value: &str, dialect: Dialect) -> String {
    match name {
        "log_bin" => "start the server with --log-bin".to_owned(),
        _ if dialect.is_mariadb => {
            format!("run: SET GLOBAL {name} = {value}; and set it in the server's option file too")
        }
        _ => format!("run: SET PERSIST {name} = {value};"),
    }
}

pub fn variable(connection: &mut Connection, name: &str) -> Result<Option<String>> {
    let mut rows = connection.query(&format!("SHOW GLOBAL VARIABLES WHERE Variable_name = '{name}'"))?;
    Ok(rows.pop().and_then(|mut row| row.pop()))
}

/// Turns a refusal into the GRANT that lifts it.
fn needs<T>(attempt: Result<T>, privilege: &str, on: &str, connection: &mut Connection) -> Result<T> {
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

pub fn needs_lock_tables<T>(attempt: Result<T>, table: &Table, connection: &mut Connection) -> Result<T> {
    needs(attempt, "LOCK TABLES", &format!("{}.*", quote(&table.namespace)), connection)
}

/// Fails with every problem of the server as a whole.
pub fn check_server(server: &Instance, connection: &mut Connection, stop: &Stop) -> Result<()> {
    let mut problems = Vec::new();
    for (name, needed) in SETTINGS {
        if let Some(found) = variable(connection, name)?.filter(|found| found != needed) {
            let help = how_to_set(name, needed, server.dialect);
            problems.push(Error::failed(format!("{name} is '{found}', and must be '{needed}'")).with_help(help));
        }
    }
    let status = log_status(connection);
    let status = needs(status, "REPLICATION CLIENT", "*.*", connection).err();
    // With no point to ask for, only a refusal says anything.
    let end = server.end_of_log(connection).ok().filter(|_| problems.is_empty());
    let mut reader = server.open(stop)?;
    let nothing = Point::Gtids(GtidSet::default());
    let attempt = request_log(&mut reader, None, end.as_ref().unwrap_or(&nothing))
        .and_then(|()| reader.packets.receive().map(drop));
    let attempt = attempt.or_else(|error| if end.is_some() || is_denied(&error) { Err(error) } else { Ok(()) });
    problems.extend(needs(attempt, "REPLICATION SLAVE", "*.*", connection).err());
    Error::all(problems.into_iter().chain(status))
}

/// Comes before introspection, to which a table without the privilege looks absent or incomplete.
pub fn check_readable(connection: &mut Connection, settings: &SourceTable) -> Result<()> {
    let (database, name) = Table::split_name(&settings.name);
    let table = catalog::quoted(database, name);
    match connection.prepare(&format!("SELECT * FROM {table}")) {
        Err(error) if is_denied(&error) => needs(Err(error), "SELECT", &table, connection),
        _ => Ok(()),
    }
}

pub fn check_table(connection: &mut Connection, table: &Table, engine: &str, dialect: Dialect) -> Result<()> {
    let mut problems = Vec::new();
    if let Ok([_, _, only, ignored, ..]) = log_status(connection).as_deref() {
        let lists =
            |databases: &str| databases.split(',').any(|database| dialect.same_name(database, &table.namespace));
        if if only.is_empty() { lists(ignored) } else { !lists(only) } {
            problems.push(
                Error::failed(format!("the binary log leaves out the database `{}`", table.namespace))
                    .with_help("change binlog-do-db or binlog-ignore-db on the server"),
            );
        }
    }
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
    if table.needs_exact_point() && !dialect.is_mariadb {
        // The privilege is checked before the name is looked up, so this locks nothing.
        let attempt = connection.query(&format!("LOCK TABLES {}.`tenon: no such table` READ", quote(&table.namespace)));
        if attempt.as_ref().is_err_and(|error| error.code() == Some(DATABASE_DENIED)) {
            problems.extend(needs_lock_tables(attempt, table, connection).err());
        }
    }
    Error::all(problems)
}

pub fn warnings(connection: &mut Connection, table: &Table, span: Span) -> Result<Vec<Error>> {
    // MariaDB's catalog hides foreign keys from a user who may only select.
    let created = connection.query(&format!("SHOW CREATE TABLE {}", catalog::quoted(&table.namespace, &table.name)))?;
    let created = created.concat().pop().unwrap_or_default();
    let cascades = Statement::parse(&created, "", Dialect::default(), SqlMode::default()).cascading_keys();
    let mut warnings: Vec<Error> = Vec::from_iter(cascades.iter().map(|name| {
        Error::spec(
            span,
            format!("the foreign key `{name}` cascades, and the server does not log what a cascade changes"),
        )
        .with_help("change the child rows in the application, or the target will keep stale ones")
    }));
    let unique_keys = catalog::unique_keys(connection, &table.namespace, &table.name)?;
    warnings.extend(table.check_key_is_unique(&Vec::from_iter(unique_keys.into_iter().map(|(_, columns)| columns))));
    // MariaDB has it off by default, so there it says nothing unless the server has replicated something.
    let setting = match variable(connection, "gtid_slave_pos")? {
        Some(replicated) if replicated.is_empty() => return Ok(warnings),
        Some(_) => "log_slave_updates",
        None => "log_replica_updates",
    };
    if variable(connection, setting)?.is_some_and(|value| value != "ON") {
        warnings.push(
            Error::spec(span, format!("{setting} is off, so changes that this server replicates are not in its log"))
                .with_help("turn it on, or read from the primary"),
        );
    }
    Ok(warnings)
}
