//! What the server says about a captured table.

use tenon_core::{Error, RESYNC, Result};
use tenon_database::{ColumnOrigin, Contents, Definition, SourceColumn};

use crate::contents;
use crate::sql::{WITH_TABLE, number};
use crate::types::TypeNames;
use crate::wire::Connection;

/// Whether the log carries the column `a` under the publication `$3`, or under the one that Tenon would create.
const IS_PUBLISHED: &str = "(a.attgenerated = '' OR a.attgenerated = 's' AND coalesce( \
    (SELECT to_jsonb(p) ->> 'pubgencols' = 's' FROM pg_publication p WHERE pubname = $3), \
    current_setting('server_version_num')::int >= 180000))";
const COLUMNS: &str = "SELECT attname, attnum, atttypid, atttypmod, attndims, a.xmin, attrelid, \
    (SELECT coalesce(r.oid, s.oid, p.oid) FROM pg_publication p \
        LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = a.attrelid \
        LEFT JOIN pg_publication_namespace s ON pnpubid = p.oid AND pnnspid = relnamespace \
        WHERE pubname = $3 AND pubinsert AND pubupdate AND pubdelete AND pubtruncate \
        AND (pubviaroot OR relkind = 'r') AND relpersistence = 'p'), \
    (SELECT sum(relfilenode::int8) FROM tree), attgenerated <> '' OR EXISTS (SELECT FROM tree \
        JOIN pg_attribute o ON o.attrelid = tree.oid WHERE o.attname = a.attname AND o.atthasmissing), \
    (SELECT xmin FROM pg_publication WHERE pubname = $3), relhassubclass";
const OF_COLUMNS: &str =
    "FROM root JOIN pg_attribute a ON attrelid = root.oid WHERE attnum > 0 AND NOT attisdropped ORDER BY attnum";
/// An extension's type may sort by its own rules, and be compared by others if its operators are not on the path.
const ORDER: &str = "SELECT attname, nullif(attcollation, 0), opcnamespace = 'pg_catalog'::regnamespace \
    FROM root JOIN pg_index ON indrelid = root.oid AND indisprimary \
    CROSS JOIN unnest(indkey::int2[], indclass::oid[]) WITH ORDINALITY part (number, class, place) \
    JOIN pg_attribute ON attrelid = indrelid AND attnum = number JOIN pg_opclass ON pg_opclass.oid = class ORDER BY place";
const UNIQUE_KEYS: &str = "SELECT indexrelid, attname, indimmediate, \
    CASE relreplident WHEN 'd' THEN indisprimary AND indimmediate WHEN 'i' THEN indisreplident ELSE false END \
    FROM root JOIN pg_index ON indrelid = root.oid CROSS JOIN unnest(indkey) WITH ORDINALITY part (number, place) \
    LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number \
    WHERE indisunique AND indisvalid AND indpred IS NULL AND place <= indnkeyatts ORDER BY indexrelid, place";

pub struct UniqueKey {
    /// A part that is an expression has no name, and so matches no column.
    pub columns: Vec<String>,

    pub is_deferrable: bool,
    pub is_replica_identity: bool,
}

/// A connection that remembers the types that it has asked about.
pub struct Catalog {
    pub connection: Connection,
    pub publication: String,
    types: TypeNames,
}

fn dropped() -> Error {
    Error::failed("it was dropped or renamed, or has no columns").with_help(format!("correct the spec, and {RESYNC}"))
}

impl Catalog {
    pub fn new(connection: Connection, publication: &str) -> Self {
        Self { connection, types: TypeNames::default(), publication: publication.to_owned() }
    }

    pub fn type_name(&mut self, id: (u32, i32)) -> Result<String> {
        self.types.of_column(&mut self.connection, id, "")
    }

    pub fn unique_keys(&mut self, schema: &str, name: &str) -> Result<Vec<UniqueKey>> {
        let parts = self.connection.query::<4>(&format!("{WITH_TABLE} {UNIQUE_KEYS}"), &[schema, name])?;
        let key = |parts: &[[String; 4]]| UniqueKey {
            columns: parts.iter().map(|part| part[1].clone()).collect(),
            is_deferrable: parts[0][2] != "t",
            is_replica_identity: parts[0][3] == "t",
        };
        Ok(parts.chunk_by(|a, b| a[0] == b[0]).map(key).collect())
    }

    /// With the columns that the log carries.
    pub fn definition(&mut self, schema: &str, table: &str) -> Result<Definition> {
        let sql = format!("{WITH_TABLE} {COLUMNS}, {IS_PUBLISHED} {OF_COLUMNS}");
        let mut definition = Definition::default();
        let mut contents = Contents::default();
        let mut may_have_parts = false;
        for row in self.connection.query(&sql, &[schema, table, &self.publication])? {
            let [name, place, oid, modifier, dimensions, version, table, entry, storage, is_filled, rest @ ..]: [_;
                13] = row;
            let [publication, has_subclass, is_published] = rest;
            contents.publication = publication.parse().unwrap_or(0);
            may_have_parts = has_subclass == "t";
            if is_published != "t" {
                definition.unlogged.push(name);
                continue;
            }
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
            return Err(dropped());
        }
        if may_have_parts {
            (contents.parts, contents.inherit) =
                contents::parts(&mut self.connection, [schema, table, &self.publication])?;
        }
        contents.labels = contents::labels(&mut self.connection, &definition.columns)?;
        definition.contents = Some(contents);
        definition.unique_keys = self.unique_keys(schema, table)?.into_iter().map(|key| key.columns).collect();
        let key = self.connection.query::<3>(&format!("{WITH_TABLE} {ORDER}"), &[schema, table])?;
        // It may have gone since its columns were read, which is no change of its key.
        if key.is_empty()
            && self.connection.query::<1>(&format!("{WITH_TABLE} SELECT oid FROM root"), &[schema, table])?.is_empty()
        {
            return Err(dropped());
        }
        if key.iter().all(|[.., is_built_in]| is_built_in == "t") {
            definition.order = key.iter().map(|[name, collation, _]| (name.clone(), collation.clone())).collect();
        }
        Ok(Definition { primary_key: key.into_iter().map(|[name, ..]| name).collect(), ..definition })
    }
}
