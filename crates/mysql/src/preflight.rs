//! Finds what the server lacks before any row is read, and says the statement that supplies it.
//!
//! Privileges are found by trying what they allow, since roles and wildcards make SHOW GRANTS hard to judge.

use tenon_core::settings::{SourceTable, WriteMode};
use tenon_core::{Address, Error, Result, Span, Stop};

use crate::binlog::request_log;
use crate::gtid::GtidSet;
use crate::table::{Table, has_doubtful_labels, split_name};
use crate::wire::{Connection, is_denied, quote};

const ENABLE_GTIDS: &str = "run: SET PERSIST enforce_gtid_consistency = ON; SET PERSIST gtid_mode = OFF_PERMISSIVE; \
    SET PERSIST gtid_mode = ON_PERMISSIVE; SET PERSIST gtid_mode = ON;";
const SETTINGS: [(&str, &str, &str); 5] = [
    ("log_bin", "ON", "start the server with log_bin on, that is, without --skip-log-bin"),
    ("gtid_mode", "ON", ENABLE_GTIDS),
    ("binlog_format", "ROW", "run: SET PERSIST binlog_format = ROW;"),
    ("binlog_row_image", "FULL", "run: SET PERSIST binlog_row_image = FULL;"),
    ("binlog_row_value_options", "", "run: SET PERSIST binlog_row_value_options = '';"),
];
const CASCADES: &str = "SELECT CONSTRAINT_NAME FROM information_schema.REFERENTIAL_CONSTRAINTS \
    WHERE CONSTRAINT_SCHEMA = ? AND TABLE_NAME = ? \
    AND (DELETE_RULE IN ('CASCADE', 'SET NULL') OR UPDATE_RULE IN ('CASCADE', 'SET NULL'))";

pub fn executed(connection: &mut Connection) -> Result<GtidSet> {
    let [executed] = connection.values("SELECT @@GLOBAL.gtid_executed")?;
    executed.parse()
}

fn variable(connection: &mut Connection, name: &str) -> Result<Option<String>> {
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

/// Fails with every problem of the server as a whole.
pub fn check_server(connection: &mut Connection, address: &Address, stop: &Stop) -> Result<()> {
    let [version] = connection.values("SELECT VERSION()")?;
    if version.contains("MariaDB") {
        return Err(Error::failed("MariaDB is not supported as a source by this release").with_help("use MySQL 8"));
    }
    let mut problems = Vec::new();
    for (name, needed, help) in SETTINGS {
        if let Some(found) = variable(connection, name)?.filter(|found| found != needed) {
            problems.push(Error::failed(format!("{name} is '{found}', and must be '{needed}'")).with_help(help));
        }
    }
    let is_set_up = problems.is_empty();
    let mut reader = Connection::open(address, stop)?;
    let attempt =
        request_log(&mut reader, None, &executed(connection)?).and_then(|()| reader.packets.receive().map(drop));
    let attempt = attempt.or_else(|error| if is_set_up || is_denied(&error) { Err(error) } else { Ok(()) });
    problems.extend(needs(attempt, "REPLICATION SLAVE", "*.*", connection).err());
    let attempt = log_status(connection);
    problems.extend(needs(attempt, "REPLICATION CLIENT", "*.*", connection).err());
    Error::all(problems)
}

/// MySQL 8.4 has only the first name for it, and 8.0 only the second.
fn log_status(connection: &mut Connection) -> Result<Vec<String>> {
    let status = match connection.query("SHOW BINARY LOG STATUS") {
        Err(error) if !is_denied(&error) => connection.query("SHOW MASTER STATUS"),
        status => status,
    };
    Ok(status?.pop().unwrap_or_default())
}

/// Comes before introspection, to which a table without the privilege looks absent or incomplete.
pub fn check_readable(connection: &mut Connection, settings: &SourceTable) -> Result<()> {
    let (database, name) = split_name(&settings.name);
    let table = format!("{}.{}", quote(database), quote(name));
    match connection.prepare(&format!("SELECT * FROM {table}")) {
        Err(error) if is_denied(&error) => needs(Err(error), "SELECT", &table, connection),
        _ => Ok(()),
    }
}

pub fn check_table(connection: &mut Connection, table: &Table, mode: WriteMode) -> Result<()> {
    let mut problems = Vec::new();
    if let Ok([_, _, only, ignored, ..]) = log_status(connection).as_deref() {
        let lists = |databases: &str| databases.split(',').any(|database| table.is_in(database));
        if if only.is_empty() { lists(ignored) } else { !lists(only) } {
            problems.push(
                Error::failed(format!("the binary log leaves out the database `{}`", table.database))
                    .with_help("change binlog-do-db or binlog-ignore-db on the server"),
            );
        }
    }
    if let Some(column) = table.kept.iter().map(|&at| &table.columns[at]).find(|column| has_doubtful_labels(column))
        && variable(connection, "binlog_row_metadata")?.as_deref() != Some("FULL")
    {
        problems.push(
            Error::failed(format!("a label of `{}` has a `?`, which may stand for another character", column.name))
                .with_help("run: SET PERSIST binlog_row_metadata = FULL;"),
        );
    }
    if mode == WriteMode::Append {
        if table.engine != "InnoDB" {
            problems.push(
                Error::failed(format!("an append copy needs a snapshot, which {} tables lack", table.engine))
                    .with_help("convert the table to InnoDB, or upsert it"),
            );
        }
        // The privilege is checked before the name is looked up, so this locks nothing.
        let attempt = connection.query(&format!("LOCK TABLES {}.`tenon: no such table` READ", quote(&table.database)));
        if let Err(error) = attempt
            && error.message().contains("to database")
        {
            problems.extend(
                needs::<()>(Err(error), "LOCK TABLES", &format!("{}.*", quote(&table.database)), connection).err(),
            );
        }
    }
    Error::all(problems)
}

pub fn warnings(connection: &mut Connection, table: &Table, mode: WriteMode, span: Span) -> Result<Vec<Error>> {
    let cascades = connection.query_with::<1>(CASCADES, &[&table.database, &table.name])?;
    let mut warnings: Vec<Error> = Vec::from_iter(cascades.iter().map(|[name]| {
        Error::spec(span, format!("the foreign key `{name}` cascades, and MySQL does not log what a cascade changes"))
            .with_help("change the child rows in the application, or the target will keep stale ones")
    }));
    let is_unique = table.unique_keys.iter().any(|unique| unique.iter().all(|column| table.key.contains(column)));
    if mode == WriteMode::Upsert && !table.key.is_empty() && !is_unique {
        warnings.push(
            Error::spec(span, format!("no unique index of {table} backs `primaryKey`"))
                .with_help("rows that share the key replace each other in the target"),
        );
    }
    if variable(connection, "log_replica_updates")?.is_some_and(|value| value != "ON") {
        warnings.push(
            Error::spec(span, "log_replica_updates is off, so changes that this server replicates are not in its log")
                .with_help("turn it on, or read from the primary"),
        );
    }
    Ok(warnings)
}
