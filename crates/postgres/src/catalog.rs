//! What the server says about a captured table.

use std::str::FromStr;

use tenon_core::{Address, ColumnOrigin, Error, RESYNC, Result, SourceColumn, Stop};
use tenon_database::Definition;

use crate::types::TypeNames;
use crate::wire::{Connection, malformed};

/// Starts a query about the table `$1`.`$2`, which is `root`. `tree` is it and all its partitions. Unlike
/// `pg_partition_tree`, this takes no locks.
pub const WITH_TABLE: &str = "WITH RECURSIVE root AS (SELECT c.* FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
    WHERE nspname = $1 AND relname = $2), tree AS (SELECT * FROM root UNION ALL SELECT c.* FROM tree \
    JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid WHERE tree.relkind = 'p')";
/// Whether the log carries the column `a`.
pub const IS_PUBLISHED: &str =
    "(a.attgenerated = '' OR a.attgenerated = 's' AND current_setting('server_version_num')::int >= 180000)";
const COLUMNS: &str = "SELECT attname, attnum, atttypid, atttypmod, attndims, a.xmin, attrelid, \
    (SELECT coalesce(r.oid, p.oid) FROM pg_publication p \
        LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = a.attrelid WHERE pubname = $3), \
    (SELECT sum(relfilenode::int8) FROM tree), \
    EXISTS (SELECT FROM tree JOIN pg_attribute o ON o.attrelid = tree.oid WHERE o.attname = a.attname AND o.atthasmissing) \
    FROM root JOIN pg_attribute a ON attrelid = root.oid WHERE attnum > 0 AND NOT attisdropped";
const UNIQUE_KEYS: &str = "SELECT indexrelid, attname, indisprimary, indimmediate, \
    CASE relreplident WHEN 'd' THEN indisprimary AND indimmediate WHEN 'i' THEN indisreplident ELSE false END \
    FROM root JOIN pg_index ON indrelid = root.oid CROSS JOIN unnest(indkey) WITH ORDINALITY part (number, place) \
    LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number \
    WHERE indisunique AND indisvalid AND indpred IS NULL AND place <= indnkeyatts ORDER BY indexrelid, place";

pub struct UniqueKey {
    /// A part that is an expression has no name, and so matches no column.
    pub columns: Vec<String>,
    pub is_primary: bool,
    pub is_deferrable: bool,
    pub is_replica_identity: bool,
}

/// A connection that remembers the types that it has asked about.
pub struct Catalog {
    pub connection: Connection,
    types: TypeNames,
    publication: String,
}

fn number<T: FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| malformed())
}

impl Catalog {
    pub fn open(address: &Address, publication: &str, stop: &Stop) -> Result<Self> {
        let connection = Connection::for_capture(address, false, stop)?;
        Ok(Self { connection, types: TypeNames::default(), publication: publication.to_owned() })
    }

    pub fn type_name(&mut self, id: (u32, i32)) -> Result<String> {
        self.types.of_column(&mut self.connection, id, "")
    }

    pub fn unique_keys(&mut self, schema: &str, name: &str) -> Result<Vec<UniqueKey>> {
        let parts = self.connection.query::<5>(&format!("{WITH_TABLE} {UNIQUE_KEYS}"), &[schema, name])?;
        let key = |parts: &[[String; 5]]| UniqueKey {
            columns: parts.iter().map(|part| part[1].clone()).collect(),
            is_primary: parts[0][2] == "t",
            is_deferrable: parts[0][3] != "t",
            is_replica_identity: parts[0][4] == "t",
        };
        Ok(parts.chunk_by(|a, b| a[0] == b[0]).map(key).collect())
    }

    /// With the columns that the log carries.
    pub fn definition(&mut self, schema: &str, table: &str) -> Result<Definition> {
        let sql = format!("{WITH_TABLE} {COLUMNS} AND {IS_PUBLISHED} ORDER BY attnum");
        let mut definition = Definition::default();
        for row in self.connection.query(&sql, &[schema, table, &self.publication])? {
            let [name, place, oid, modifier, dimensions, version, table, entry, storage, is_filled] = row;
            let origin = ColumnOrigin {
                table: [number(&table)?, entry.parse().unwrap_or(0)],
                number: number(&place)?,
                type_id: (number(&oid)?, number(&modifier)?),
                version: number(&version)?,
                storage: number(&storage)?,
            };
            let declared_type = self.types.of_column(&mut self.connection, origin.type_id, &dimensions)?;
            definition.filled.extend((is_filled == "t").then(|| name.clone()));
            definition.columns.push(SourceColumn { name, declared_type, origin: Some(origin), ..Default::default() });
        }
        if definition.columns.is_empty() {
            return Err(Error::failed("it was dropped or renamed, or has no columns")
                .with_help(format!("correct the spec, and {RESYNC}")));
        }
        let primary_key = self.unique_keys(schema, table)?.into_iter().find(|key| key.is_primary);
        Ok(Definition { primary_key: primary_key.map(|key| key.columns).unwrap_or_default(), ..definition })
    }
}
