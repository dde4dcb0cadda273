//! Finds what the server or a table lacks before any row is read, and says the statement that supplies it.

use tenon_core::settings::WriteMode;
use tenon_core::{Error, Name, Result, Span, Stop, suggest};
use tenon_database::{Address, Table};

use crate::catalog::{Catalog, IS_PUBLISHED, UniqueKey, WITH_TABLE};
use crate::wire::{Connection, INSUFFICIENT_PRIVILEGE, quote, quoted};

const TABLES: &str = "SELECT relname, relkind, relpersistence FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace \
    WHERE nspname = $1 AND relkind IN ('r', 'p', 'v', 'm', 'f')";
const RIGHTS: &str = "SELECT has_schema_privilege(relnamespace, 'USAGE'), has_table_privilege(oid, 'SELECT'), \
    row_security_active(oid), quote_ident(current_user) FROM root";
/// Of each table in the tree: its name, its identity, and whether it holds rows with none or with another than the root.
const IDENTITIES: &str = "SELECT format('%s.%I', relnamespace::regnamespace, relname), relreplident, \
    relkind = 'r' AND relreplident <> (SELECT relreplident FROM root) AND relreplident <> 'f' FROM tree WHERE relkind IN ('r', 'p')";
/// A numeric with a precision is far too short to be moved.
const TOASTABLE: &str = "SELECT DISTINCT attname FROM tree JOIN pg_attribute ON attrelid = tree.oid WHERE attnum > 0 \
    AND reltoastrelid <> 0 AND attlen = -1 AND NOT (atttypid = 'numeric'::regtype AND atttypmod >> 16 BETWEEN 1 AND 38) ORDER BY 1";
const UNPUBLISHED: &str =
    "SELECT attname, attgenerated FROM root JOIN pg_attribute a ON attrelid = root.oid WHERE NOT attisdropped AND NOT";

/// Fails with every problem of the server as a whole.
pub fn check_server(connection: &mut Connection, address: &Address, stop: &Stop) -> Result<()> {
    let settings = "SELECT current_setting('server_version_num')::int >= 150000, current_setting('wal_level')";
    let [is_recent, level] = connection.values(settings, &[])?;
    let mut problems = Vec::new();
    if is_recent != "t" {
        return Err(Error::failed("a Postgres source needs version 15 or later").with_help("upgrade the server"));
    }
    if level != "logical" {
        problems.push(
            Error::failed(format!("wal_level is '{level}', and must be 'logical'"))
                .with_help("run: ALTER SYSTEM SET wal_level = logical; and restart the server"),
        );
    }
    problems.extend(Connection::for_capture(address, true, stop).err().map(|error| {
        match error.code() == Some(INSUFFICIENT_PRIVILEGE) {
            true => Error::failed("the user lacks the REPLICATION attribute")
                .with_help(format!("run: ALTER ROLE {} REPLICATION;", quote(&address.user))),
            false => error,
        }
    }));
    Error::all(problems)
}

/// Its schema and its name, if it is of a kind that has a log.
pub fn find(connection: &mut Connection, wanted: &Name) -> Result<[String; 2]> {
    let (schema, name) = Table::split_name(wanted);
    let tables = connection.query::<3>(TABLES, &[schema])?;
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

/// Returns the warnings, or fails with every problem.
pub fn check_table(catalog: &mut Catalog, table: &Table, span: Span) -> Result<Vec<Error>> {
    let keys = catalog.unique_keys(&table.namespace, &table.name)?;
    let names = [&*table.namespace, &*table.name];
    let Catalog { connection, publication, .. } = catalog;
    let [can_use, can_select, hides_rows, user] = connection.values(&format!("{WITH_TABLE} {RIGHTS}"), &names)?;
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
                "row-level security would hide rows from the copy",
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
    let unpublished = connection
        .query::<2>(&format!("{WITH_TABLE} {UNPUBLISHED} {IS_PUBLISHED}"), &[names[0], names[1], publication])?;
    let virtual_column = unpublished.iter().find(|[_, kind]| kind == "v").map(|[name, _]| name);
    problems.extend(check_identity(connection, table, &keys, virtual_column).err());
    Error::all(problems)?;

    let left_out = unpublished.iter().map(|[name, _]| {
        Error::spec(span, format!("`{name}` is generated, and is left out, since the log does not carry it"))
            .with_help("Postgres 18 logs stored generated columns")
    });
    Ok(left_out.chain(table.check_key_is_unique(&Vec::from_iter(keys.into_iter().map(|key| key.columns)))).collect())
}

fn check_identity(
    connection: &mut Connection,
    table: &Table,
    keys: &[UniqueKey],
    virtual_column: Option<&String>,
) -> Result<()> {
    let names = [&*table.namespace, &*table.name];
    let tree = connection.query::<3>(&format!("{WITH_TABLE} {IDENTITIES}"), &names)?;
    let toastable = connection.query::<1>(&format!("{WITH_TABLE} {TOASTABLE}"), &names)?;
    let identity = keys.iter().find(|key| key.is_replica_identity).map(|key| &key.columns);
    let is_at_risk =
        |name: &String| table.kept().any(|kept| kept.name == *name) && !identity.is_some_and(|key| key.contains(name));
    let reason = match (identity, toastable.iter().find(|[name]| is_at_risk(name))) {
        (_, Some([name])) => {
            Some(format!("the log leaves a long value of `{name}` out of an update that does not change it"))
        }
        (None, _) => Some("it has no key by which the log identifies a row".to_owned()),
        (Some(identity), _) if table.key.iter().any(|name| !identity.contains(name)) => {
            Some("the log does not give the old value of each column of the key".to_owned())
        }
        _ => tree
            .iter()
            .find(|[.., differs]| differs == "t")
            .map(|[name, ..]| format!("its partition {name} has another identity")),
    };
    if let Some(name) =
        virtual_column.filter(|_| reason.is_some() || tree.iter().any(|[_, identity, _]| identity == "f"))
    {
        return Err(Error::failed(format!(
            "Postgres refuses updates of a published table with REPLICA IDENTITY FULL and the virtual column `{name}`"
        ))
        .with_help(
            "make the column stored, or leave long columns out with `columnFilter` and keep the default identity",
        ));
    }
    let lacking = tree.iter().filter(|[_, identity, _]| identity != "f");
    let statements = Vec::from_iter(lacking.map(|[name, ..]| format!("ALTER TABLE {name} REPLICA IDENTITY FULL;")));
    match reason.filter(|_| !statements.is_empty()) {
        None => Ok(()),
        Some(reason) => Err(Error::failed(format!("{table} needs REPLICA IDENTITY FULL: {reason}"))
            .with_help(format!("run: {}", statements.join(" ")))),
    }
}
