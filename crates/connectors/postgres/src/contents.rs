//! Finds in the catalog the changes of rows that the log has no word of: those of partitions, and of enum labels.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use tenon_core::{Error, Result};
use tenon_database::{Alteration, Contents, Hidden, Part, SourceColumn, Tracked};

use crate::lineage::origin;
use crate::lsn::Lsn;
use crate::sql::{WITH_TABLE, number};
use crate::wire::Connection;

/// Lower OIDs are the server's own.
pub const FIRST_USER_OID: u32 = 16384;

/// A table that inherits has its own entry in the publication, and what it does while that is missing goes unlogged.
const PARTS: &str = "SELECT oid, relfilenode, 1 + ((SELECT sum(xmin::text::int8) FROM pg_inherits WHERE inhrelid = tree.oid) \
    + coalesce((SELECT r.oid::int8 FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid \
        WHERE prrelid = tree.oid AND pubname = $3 AND NOT relispartition), 0))::int8 % 4294967295, \
    relispartition, relkind = 'f' OR relkind = 'r' AND relpersistence <> 'p', oid::regclass \
    FROM tree WHERE oid <> (SELECT oid FROM root) ORDER BY tree.oid";
/// ATTACH updates the catalog's row of every column. So a column whose row is as old as that of `ctid` shows a table that
/// was created as a partition, and all of whose rows the log has had.
const BRINGS_ROWS: &str = "SELECT count(*) FROM pg_class c WHERE oid = ANY ($1::oid[]) AND NOT EXISTS (SELECT FROM pg_attribute a \
    JOIN pg_attribute first USING (attrelid) WHERE attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped AND first.attnum = -1 \
    AND a.xmin = first.xmin AND a.cmin = first.cmin) AND (relkind = 'p' OR pg_relation_size(oid) > 0)";
/// Each of the types `$1`, with every type that its values are made of.
const WITH_TYPES: &str = "WITH RECURSIVE within (whole, oid) AS (SELECT oid, oid FROM unnest($1::oid[]) oid \
    UNION SELECT whole, part FROM within JOIN pg_type t USING (oid), LATERAL (SELECT typbasetype UNION SELECT typelem \
        UNION SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 \
        UNION SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)) parts (part) WHERE part >= 16384)";
const DIGESTS: &str = "SELECT whole, hashtext(concat_ws(' ', e.oid, e.xmin, enumlabel)) FROM within JOIN pg_enum e ON enumtypid = within.oid \
    UNION ALL SELECT whole, hashtext(concat(attrelid, array_agg(atttypid ORDER BY attnum))) FROM within JOIN pg_type USING (oid) \
    JOIN pg_attribute ON attrelid = typrelid AND attnum > 0 GROUP BY whole, attrelid ORDER BY 1, 2";
const LABELS: &str = "SELECT enumlabel FROM within JOIN pg_enum ON enumtypid = within.oid \
    WHERE NOT EXISTS (SELECT FROM within JOIN pg_type USING (oid) WHERE typtype IN ('c', 'r', 'm'))";

pub fn number_array(numbers: impl Iterator<Item = u32>) -> String {
    format!("{{{}}}", Vec::from_iter(numbers.map(|number| number.to_string())).join(","))
}

/// With whether they inherit from the table. Fails if one has no log.
pub fn parts(connection: &mut Connection, table_and_publication: [&str; 3]) -> Result<(Vec<Part>, bool)> {
    let mut parts = Vec::new();
    let mut inherit = false;
    for row in connection.query(&format!("{WITH_TABLE} {PARTS}"), &table_and_publication)? {
        let [oid, file, joined, is_partition, is_unlogged, name] = row;
        if is_unlogged == "t" {
            return Err(Error::failed(format!(
                "its part {name} is unlogged or foreign, so its changes are not in the log"
            ))
            .with_help("make it logged, with ALTER TABLE ... SET LOGGED, or detach it"));
        }
        inherit |= is_partition != "t";
        parts.push(Part { oid: number(&oid)?, file: number(&file)?, joined: number(&joined)? });
    }
    Ok((parts, inherit))
}

pub fn labels<'a>(
    connection: &mut Connection,
    columns: impl IntoIterator<Item = &'a SourceColumn>,
) -> Result<BTreeMap<u32, Vec<i32>>> {
    let types = columns.into_iter().map(|column| origin(column).type_id.0);
    let types = BTreeSet::from_iter(types.filter(|oid| *oid >= FIRST_USER_OID));
    let mut labels: BTreeMap<u32, Vec<i32>> = BTreeMap::new();
    if !types.is_empty() {
        for [oid, digest] in
            connection.query(&format!("{WITH_TYPES} {DIGESTS}"), &[&number_array(types.into_iter())])?
        {
            labels.entry(number(&oid)?).or_default().push(number(&digest)?);
        }
    }
    Ok(labels)
}

/// Those that an enum, or a domain or an array of one, has today. Any other type has none.
pub fn labels_of(connection: &mut Connection, oid: u32) -> Result<HashSet<Vec<u8>>> {
    let labels = connection.query(&format!("{WITH_TYPES} {LABELS}"), &[&number_array([oid].into_iter())])?;
    Ok(labels.into_iter().map(|[label]| label.into_bytes()).collect())
}

/// Adds what has become of the rows to a change that ends at the catalog's columns.
pub fn account_for(connection: &mut Connection, tracked: &Tracked<Lsn>, change: &mut Alteration) -> Result<()> {
    let Some(now) = &change.definition.contents else { return Ok(()) };
    // A position from a release that stored none has only its heirs to catch up on.
    let unstored = Contents { parts: now.parts.iter().copied().filter(|_| !now.inherit).collect(), ..now.clone() };
    let before = tracked.definition.contents.as_ref().unwrap_or(&unstored);
    let find = |parts: &[Part], oid: u32| parts.binary_search_by_key(&oid, |part| part.oid).ok().map(|at| parts[at]);

    let is_new = |part: &&Part| find(&before.parts, part.oid).is_none_or(|known| known.joined != part.joined);
    let mut new = now.parts.iter().filter(is_new).map(|part| part.oid).peekable();
    if now.inherit && new.peek().is_some() {
        return Err(tracked.table.outgrow("a table has begun to inherit from it, and has rows that the log lacks"));
    }
    let has_lost_rows = |known: &Part| {
        find(&now.parts, known.oid)
            .is_none_or(|part| part.file != known.file || ![0, part.joined].contains(&known.joined))
    };
    change.hidden = if before.publication != now.publication || before.parts.iter().any(has_lost_rows) {
        Some(Hidden::Removals)
    } else if new.peek().is_some() && connection.values(BRINGS_ROWS, &[&number_array(new)])? != ["0"] {
        Some(Hidden::Additions)
    } else {
        None
    };

    let is_relabelled = |column: &SourceColumn| {
        let [before, now] = [before, now].map(|contents| contents.labels.get(&origin(column).type_id.0));
        before.zip(now).is_some_and(|(before, now)| before.iter().any(|label| !now.contains(label)))
    };
    let columns = change.definition.columns.iter().enumerate();
    change.rewritten.extend(columns.filter(|(_, column)| is_relabelled(column)).map(|(at, _)| at));
    Ok(())
}
