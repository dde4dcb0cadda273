//! The tables of a database.

use tenon_core::{Directory, Link, Outline, Result, Stop, TableName};
use tenon_database::Address;

use crate::catalog::Catalog;
use crate::sql::WITH_TABLE;
use crate::wire::{Connection, quote};

/// A partition or an heir comes with its parent, and an extension fills its own tables.
const TABLES: &str = "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
    WHERE c.oid >= 16384 AND relkind IN ('r', 'p') AND relpersistence = 'p' AND $1::text IN ('', nspname) \
    AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid) \
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')";
const LINKS: &str = "SELECT k.oid, nspname, parent.relname, own.attname, theirs.attname \
    FROM root JOIN pg_constraint k ON conrelid = root.oid AND contype = 'f' AND conparentid = 0 \
    JOIN pg_class parent ON parent.oid = confrelid JOIN pg_namespace n ON n.oid = parent.relnamespace \
    CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY part (own, theirs, place) \
    JOIN pg_attribute own ON (own.attrelid, own.attnum) = (conrelid, part.own) \
    JOIN pg_attribute theirs ON (theirs.attrelid, theirs.attnum) = (confrelid, part.theirs) ORDER BY conkey, k.oid, place";

pub struct PostgresDirectory(Catalog);

impl PostgresDirectory {
    pub fn open(address: &Address, stop: &Stop) -> Result<Self> {
        Ok(Self(Catalog::new(Connection::for_capture(address, false, stop)?, "")))
    }
}

impl Directory for PostgresDirectory {
    fn tables(&mut self, schema: Option<&str>) -> Result<Vec<TableName>> {
        self.0.connection.query(TABLES, &[schema.unwrap_or_default()])
    }

    fn outline(&mut self, [schema, name]: &TableName) -> Result<Outline> {
        let definition = self.0.definition(schema, name)?;
        let parts = self.0.connection.query::<5>(&format!("{WITH_TABLE} {LINKS}"), &[schema, name])?;
        let link = |parts: &[[String; 5]]| Link {
            parent: [parts[0][1].clone(), parts[0][2].clone()],
            columns: parts.iter().map(|[.., own, _]| own.clone()).collect(),
            referenced: parts.iter().map(|[.., theirs]| theirs.clone()).collect(),
        };
        Ok(Outline {
            columns: definition.columns.into_iter().map(|column| column.name).collect(),
            primary_key: definition.primary_key,
            links: parts.chunk_by(|a, b| a[0] == b[0]).map(link).collect(),
        })
    }

    fn quote(&self, identifier: &str) -> String {
        quote(identifier)
    }
}
