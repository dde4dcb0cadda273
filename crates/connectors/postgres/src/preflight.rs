//! Finds what a table lacks before any row is read, and says the statement that supplies it.

use tenon_core::settings::WriteMode;
use tenon_core::{Error, Name, Result, suggest};
use tenon_database::Table;

use crate::catalog::Catalog;
use crate::sql::WITH_TABLE;
use crate::wire::{Connection, quote, quoted};

const TABLES: &str = "SELECT relname, relkind, relpersistence FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace \
    WHERE nspname = $1 AND relkind IN ('r', 'p', 'v', 'm', 'f')";
const RIGHTS: &str = "SELECT has_schema_privilege(relnamespace, 'USAGE'), has_table_privilege(oid, 'SELECT'), \
    row_security_active(oid), quote_ident(current_user) FROM root";
/// Of each table in the tree: its name, its identity, and whether it holds rows with none or with another than the root.
const IDENTITIES: &str = "SELECT format('%s.%I', relnamespace::regnamespace, relname), relreplident, \
    relispartition AND relkind = 'r' AND relreplident <> (SELECT relreplident FROM root) AND relreplident <> 'f' \
    FROM tree WHERE oid = (SELECT oid FROM root) OR relispartition ORDER BY oid";
/// The schema and the name of each table that inherits from it.
const HEIRS: &str = "SELECT nspname, relname FROM tree JOIN pg_namespace n ON n.oid = relnamespace \
    WHERE tree.oid <> (SELECT oid FROM root) AND NOT relispartition ORDER BY tree.oid";
/// A numeric with a precision is far too short to be moved.
const TOASTABLE: &str = "SELECT DISTINCT attname FROM tree JOIN pg_attribute ON attrelid = tree.oid WHERE attnum > 0 \
    AND reltoastrelid <> 0 AND attlen = -1 AND NOT (atttypid = 'numeric'::regtype AND atttypmod >> 16 BETWEEN 1 AND 38) ORDER BY 1";
const VIRTUAL: &str =
    "SELECT attname FROM root JOIN pg_attribute ON attrelid = root.oid WHERE NOT attisdropped AND attgenerated = 'v'";

/// The table, and those that inherit from it. The log has each of them apart.
pub fn members(connection: &mut Connection, table: &Table) -> Result<Vec<[String; 2]>> {
    let heirs = connection.query(&format!("{WITH_TABLE} {HEIRS}"), &[&table.namespace, &table.name])?;
    Ok([[table.namespace.clone(), table.name.clone()]].into_iter().chain(heirs).collect())
}

/// Its schema and its name, if it is of a kind that has a log.
pub fn find(connection: &mut Connection, wanted: &Name) -> Result<[String; 2]> {
    let (schema, name) = Table::split_name(wanted);
    let mut tables = connection.query::<3>(&format!("{TABLES} AND relname = $2"), &[schema, name])?;
    if tables.is_empty() {
        tables = connection.query(TABLES, &[schema])?;
    }
    let refuse = |what, help| Err(Error::spec(wanted.span, format!("`{wanted}` is {what}")).with_help(help));
    match tables.iter().find(|table| table[0] == name).map(|[_, kind, persistence]| (&**kind, &**persistence)) {
        Some(("r" | "p", "p")) => Ok([schema.to_owned(), name.to_owned()]),
        Some(("r" | "p", _)) => {
            refuse("unlogged, so its changes are not in the log", "make it logged, with ALTER TABLE ... SET LOGGED")
        }
        Some(_) => refuse("a view or a foreign table, which has no changes of its own", "capture the table behind it"),
        None => Err(Error::spec(wanted.span, format!("there is no table `{wanted}`"))
            .with_help(suggest(name, tables.iter().map(|table| table[0].as_str())))),
    }
}

/// Fails with every problem.
pub fn check_table(catalog: &mut Catalog, table: &Table) -> Result<()> {
    let keys = catalog.unique_keys(&table.namespace, &table.name)?;
    let names = [&*table.namespace, &*table.name];
    let [can_use, can_select, hides_rows, user] =
        catalog.connection.values(&format!("{WITH_TABLE} {RIGHTS}"), &names)?;
    let lacks = |what, statement: String| Error::failed(what).with_help(format!("run: {statement};"));
    let mut problems = Vec::from_iter(
        [
            (
                can_use != "t",
                "the user lacks USAGE on the schema",
                format!("GRANT USAGE ON SCHEMA {} TO {user}", quote(names[0])),
            ),
            (
                can_select != "t",
                "the user lacks the SELECT privilege",
                format!("GRANT SELECT ON {} TO {user}", quoted(table)),
            ),
            (
                hides_rows == "t",
                "row-level security would hide rows from the snapshot",
                format!("ALTER ROLE {user} BYPASSRLS"),
            ),
        ]
        .into_iter()
        .filter_map(|(is_so, what, statement)| is_so.then(|| lacks(what, statement))),
    );
    let backing = || keys.iter().filter(|key| key.columns.iter().all(|column| table.key.contains(column)));
    if table.mode == WriteMode::Upsert && backing().count() > 0 && backing().all(|key| key.is_deferrable) {
        problems.push(
            Error::failed("its key is deferrable, so two rows can share it within a transaction")
                .with_help("choose another `primaryKey`, or use writeMode: append"),
        );
    }
    for [schema, name] in members(&mut catalog.connection, table)? {
        problems.extend(check_identity(catalog, table, [&schema, &name]).err());
    }
    Error::all(problems)
}

/// Of the table, or of one that inherits from it.
fn check_identity(catalog: &mut Catalog, table: &Table, names: [&str; 2]) -> Result<()> {
    let keys = catalog.unique_keys(names[0], names[1])?;
    let connection = &mut catalog.connection;
    let virtual_column = connection.query::<1>(&format!("{WITH_TABLE} {VIRTUAL}"), &names)?.pop();
    let tree = connection.query::<3>(&format!("{WITH_TABLE} {IDENTITIES}"), &names)?;
    let toastable = connection.query::<1>(&format!("{WITH_TABLE} {TOASTABLE}"), &names)?;
    let identity = keys.iter().find(|key| key.is_replica_identity).map(|key| &key.columns);
    // An upsert takes such a value from the row as it is now, which would falsify a history.
    let is_at_risk = |name: &String| {
        table.mode == WriteMode::Append
            && table.kept().any(|kept| kept.name == *name)
            && !identity.is_some_and(|key| key.contains(name))
    };
    let reason = match (identity, toastable.iter().find(|[name]| is_at_risk(name))) {
        (_, Some([name])) => Some(format!(
            "the log leaves a long value of `{name}` out of an update that does not change it, and an append target needs each row as it was"
        )),
        (None, _) => Some("it has no key by which the log identifies a row".to_owned()),
        (Some(identity), _) if table.key.iter().any(|name| !identity.contains(name)) => {
            Some("the log does not give the old value of each column of the key".to_owned())
        }
        _ => tree
            .iter()
            .find(|[.., differs]| differs == "t")
            .map(|[name, ..]| format!("its partition {name} has another identity")),
    };
    if let Some([name]) =
        virtual_column.filter(|_| reason.is_some() || tree.iter().any(|[_, identity, _]| identity == "f"))
    {
        return Err(Error::failed(format!(
            "Postgres refuses updates of a published table with REPLICA IDENTITY FULL and the virtual column `{name}`"
        ))
        .with_help(
            "make the column stored, or keep the default identity: upsert by the primary key, or leave long columns out with `columnFilter`",
        ));
    }
    let lacking = tree.iter().filter(|[_, identity, _]| identity != "f");
    let statements = Vec::from_iter(lacking.map(|[name, ..]| format!("ALTER TABLE {name} REPLICA IDENTITY FULL;")));
    match reason.filter(|_| !statements.is_empty()) {
        None => Ok(()),
        Some(reason) => Err(Error::failed(format!("{} needs REPLICA IDENTITY FULL: {reason}", names.join(".")))
            .with_help(format!("run: {}", statements.join(" ")))),
    }
}
