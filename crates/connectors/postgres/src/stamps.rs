//! Tells in two queries which of many tables the catalog has changed for, so that only those are read from it.
//!
//! A stamp is made of the ids and the transaction ids of all the catalog's rows that a table's definition is read from.

use std::collections::HashMap;

use tenon_core::Result;
use tenon_database::Tracked;

use crate::catalog::Catalog;
use crate::contents::{self, number_array};
use crate::lineage::{first_origin, origin};
use crate::lsn::Lsn;
use crate::sql::number;

const STAMPS: &str = "WITH RECURSIVE below (root, oid) AS (SELECT oid, oid FROM unnest($1::oid[]) oid \
        UNION SELECT root, inhrelid FROM below JOIN pg_inherits ON inhparent = below.oid), \
    publication AS (SELECT oid, xmin FROM pg_publication WHERE pubname = $2), \
    facts (oid, fact) AS ( \
        SELECT c.oid, concat_ws(' ', c.xmin, relfilenode, relhassubclass, n.xmin) FROM pg_class c \
            JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid IN (SELECT oid FROM below) \
        UNION ALL SELECT attrelid, concat_ws(' ', attnum, xmin) FROM pg_attribute \
            WHERE attnum > 0 AND attrelid = ANY (ARRAY(SELECT oid FROM below)) \
        UNION ALL SELECT indrelid, concat_ws(' ', indexrelid, xmin, indisvalid) FROM pg_index \
        UNION ALL SELECT inhrelid, concat_ws(' ', inhparent, xmin) FROM pg_inherits \
        UNION ALL SELECT prrelid, oid::text FROM pg_publication_rel WHERE prpubid = (SELECT oid FROM publication)) \
    SELECT root, concat_ws(' ', sum(hashtextextended(fact, below.oid::int8)), (SELECT concat_ws(' ', oid, xmin) FROM publication), \
        (SELECT sum(oid::int8) FROM pg_publication_namespace WHERE pnpubid = (SELECT oid FROM publication))) \
    FROM below JOIN facts USING (oid) GROUP BY root";

/// One that was dropped has none.
pub fn read(catalog: &mut Catalog, tables: &[Tracked<Lsn>]) -> Result<Vec<Option<String>>> {
    let oid_of = |tracked: &Tracked<Lsn>| first_origin(&tracked.definition).table[0];
    let oids = number_array(tables.iter().map(oid_of));
    let found = catalog.connection.query(STAMPS, &[&oids, &catalog.publication])?;
    let found =
        found.into_iter().map(|[oid, stamp]| Ok((number(&oid)?, stamp))).collect::<Result<HashMap<u32, _>>>()?;
    let labels =
        contents::labels(&mut catalog.connection, tables.iter().flat_map(|tracked| &tracked.definition.columns))?;
    let stamp = |tracked: &Tracked<Lsn>| {
        let own = Vec::from_iter(
            tracked.definition.columns.iter().filter_map(|column| labels.get(&origin(column).type_id.0)),
        );
        Some(format!("{} {own:?}", found.get(&oid_of(tracked))?))
    };
    Ok(tables.iter().map(stamp).collect())
}
