//! What the server says about a captured table.

use tenon_core::{Error, Name, Result, suggest};
use tenon_database::{Action, Definition, ForeignKey, SourceColumn, Table};

use crate::Dialect;
use crate::ddl::{SqlMode, Statement};
use crate::wire::{Connection, NO_SUCH_DATABASE, NO_SUCH_TABLE, quote};

const TABLES: &str =
    "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE, ENGINE FROM information_schema.TABLES WHERE TABLE_SCHEMA = ?";
const COLLATION: &str =
    "SELECT TABLE_COLLATION FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?";
const COLUMNS: &str = "SELECT COLUMN_NAME, COLUMN_TYPE, CHARACTER_SET_NAME, EXTRA, COLLATION_NAME FROM information_schema.COLUMNS \
    WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? ORDER BY ORDINAL_POSITION";
const UNIQUE_KEYS: &str = "SELECT INDEX_NAME, COLUMN_NAME FROM information_schema.STATISTICS \
    WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? AND NON_UNIQUE = 0 ORDER BY INDEX_NAME, SEQ_IN_INDEX";
const TRIGGERS: &str =
    "SELECT TRIGGER_NAME FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = ? AND EVENT_OBJECT_TABLE = ?";
/// Where the user may see triggers, but for what roles allow. An empty name stands for all.
const TRIGGER_RIGHTS: &str = "SELECT GRANTEE, '', '' FROM information_schema.USER_PRIVILEGES WHERE PRIVILEGE_TYPE = 'TRIGGER' \
    UNION SELECT GRANTEE, TABLE_SCHEMA, '' FROM information_schema.SCHEMA_PRIVILEGES WHERE PRIVILEGE_TYPE = 'TRIGGER' \
    UNION SELECT GRANTEE, TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLE_PRIVILEGES WHERE PRIVILEGE_TYPE = 'TRIGGER'";

pub fn quoted(database: &str, name: &str) -> String {
    format!("{}.{}", quote(database), quote(name))
}

/// Its database, its name and its engine.
pub fn find(connection: &mut Connection, wanted: &Name, dialect: Dialect) -> Result<[String; 3]> {
    let (database, name) = Table::split_name(wanted);
    let mut tables = connection.query_with::<4>(&format!("{TABLES} AND TABLE_NAME = ?"), &[database, name])?;
    if !tables.iter().any(|table| dialect.same_name(&table[1], name)) {
        tables = connection.query_with(TABLES, &[database])?;
    }
    let refuse = |what, help| Err(Error::spec(wanted.span, format!("`{wanted}` is {what}")).with_help(help));
    match tables.iter().find(|table| dialect.same_name(&table[1], name)).cloned() {
        Some([database, name, kind, engine]) => match &*kind {
            "BASE TABLE" => Ok([database, name, engine]),
            "SYSTEM VERSIONED" => {
                refuse("system-versioned, so its log mixes rows and history", "capture a plain table")
            }
            _ => refuse("a view, which has no changes of its own", "capture the table behind it"),
        },
        None => Err(Error::spec(wanted.span, format!("there is no table `{wanted}`"))
            .with_help(suggest(name, tables.iter().map(|table| table[1].as_str())))),
    }
}

/// Each with its name. A part that is an expression has no column, and so matches none.
fn unique_keys(connection: &mut Connection, database: &str, name: &str) -> Result<Vec<(String, Vec<String>)>> {
    let parts = connection.query_with::<2>(UNIQUE_KEYS, &[database, name])?;
    let key = |parts: &[[String; 2]]| (parts[0][0].clone(), parts.iter().map(|[_, column]| column.clone()).collect());
    Ok(parts.chunk_by(|a, b| a[0] == b[0]).map(key).collect())
}

pub fn definition(connection: &mut Connection, database: &str, name: &str) -> Result<Definition> {
    // Opening the table waits for a statement that is changing it. So the catalog shows all that was logged
    // before, and the log has all that the catalog shows.
    let barrier = format!("SELECT 1 FROM {} LIMIT 0", quoted(database, name));
    connection.query(&barrier)?;
    let spell = |charset: &str| if charset == "utf8" { "utf8mb3" } else { charset }.to_owned();
    let rows = connection.query_with::<5>(COLUMNS, &[database, name])?;
    let column = |[name, declared_type, charset, extra, _]: &[String; 5]| {
        let flags = [("auto_increment", " auto_increment"), (" GENERATED", " generated")];
        SourceColumn {
            name: name.clone(),
            declared_type: flags
                .iter()
                .filter(|(shown, _)| extra.contains(shown))
                .fold(declared_type.clone(), |all, (_, flag)| all + flag),
            charset: Some(spell(charset)).filter(|charset| !charset.is_empty() && charset != "binary"),
            ..Default::default()
        }
    };
    let collation = connection.query_with::<1>(COLLATION, &[database, name])?.pop();
    let charset = collation.and_then(|[collation]| collation.split('_').next().map(spell));
    let unique_keys = unique_keys(connection, database, name)?;
    let primary_key = unique_keys.iter().find(|(name, _)| name == "PRIMARY").cloned();
    connection.query(&barrier)?;

    let primary_key = primary_key.unwrap_or_default().1;
    let parts = primary_key.iter().map(|name| rows.iter().find(|row| row[0] == *name));
    // These sort in one order and compare in another.
    let parts = parts.map(|row| row.filter(|row| !["enum", "set", "bit"].iter().any(|kind| row[1].starts_with(kind))));
    let order =
        parts.map(|row| row.map(|[name, .., collation]| (name.clone(), collation.clone()))).collect::<Option<_>>();
    Ok(Definition {
        columns: rows.iter().map(column).collect(),
        charset,
        primary_key,
        order: order.unwrap_or_default(),
        unique_keys: unique_keys.into_iter().map(|(_, columns)| columns).collect(),
        ..Default::default()
    })
}

/// `None` if there is no such table.
pub fn cascading_keys(connection: &mut Connection, table: &[String; 2]) -> Result<Option<Vec<ForeignKey>>> {
    let cascades = |key: &ForeignKey| [key.on_delete, key.on_update] != [Action::None; 2];
    Ok(foreign_keys(connection, table)?.map(|keys| keys.into_iter().filter(cascades).collect()))
}

/// `None` if there is no such table. MariaDB's catalog hides them from a user who may only select.
pub fn foreign_keys(connection: &mut Connection, [database, name]: &[String; 2]) -> Result<Option<Vec<ForeignKey>>> {
    let created = match connection.query(&format!("SHOW CREATE TABLE {}", quoted(database, name))) {
        Err(error) if matches!(error.code(), Some(NO_SUCH_TABLE | NO_SUCH_DATABASE)) => return Ok(None),
        created => created?.concat().pop().unwrap_or_default(),
    };
    Ok(Some(Statement::parse(&created, database, Dialect::default(), SqlMode::default()).foreign_keys()))
}

/// Whether it is a table that the user can see to have no triggers, so that a write to it changes no other.
pub fn is_plain(connection: &mut Connection, [database, name]: &[String; 2], dialect: Dialect) -> Result<bool> {
    let tables = connection.query_with::<4>(TABLES, &[database])?;
    let is_table = tables.iter().any(|[_, own, kind, _]| dialect.same_name(own, name) && kind == "BASE TABLE");
    let [user] = connection.values("SELECT CURRENT_USER()")?;
    let covers =
        |granted: &str, wanted: &str| granted.is_empty() || dialect.same_name(&granted.replace('\\', ""), wanted);
    let sees_triggers = connection.query(TRIGGER_RIGHTS)?.iter().any(|right| {
        matches!(&right[..], [grantee, schema, table] if grantee.replace('\'', "") == user && covers(schema, database) && covers(table, name))
    });
    Ok(is_table && sees_triggers && connection.query_with::<1>(TRIGGERS, &[database, name])?.is_empty())
}
