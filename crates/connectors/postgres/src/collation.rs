//! How Postgres compares a column of text. Under any ordinary collation it does so by bytes, so the type decides.

use tenon_core::Result;
use tenon_core::collation::{Collation, Rule};
use tenon_core::sql::Nested;

use crate::wire::Connection;

const TYPE: &str = "SELECT typname, oid::regtype::text, typcollation <> 0 \
    AND EXISTS (SELECT FROM pg_collation WHERE NOT collisdeterministic) FROM pg_type WHERE oid = $1";
const ENCODING: &str = "SELECT name, pg_encoding_max_length(pg_char_to_encoding(name)) \
    FROM current_setting('server_encoding') name";
const LOWER_CASE: &str = "SELECT chr(n), lower(chr(n)) FROM generate_series(1, $1::int) n \
    WHERE CASE WHEN n BETWEEN 55296 AND 57343 THEN false ELSE lower(chr(n)) <> chr(n) END";

/// `oid` is that of the column's type.
pub fn of(connection: &mut Connection, query: &Nested, column: &str, oid: u32) -> Result<Option<Collation>> {
    let [name, spelled, may_be_loose] = connection.values(TYPE, &[&oid.to_string()])?;
    if may_be_loose == "t" {
        let sql = format!(
            "SELECT collname FROM pg_collation WHERE NOT collisdeterministic AND oid = pg_collation_for(({}))::regcollation",
            query.select(query.column(column)?, "false")
        );
        if let Some([collation]) = connection.query(&sql, &[])?.pop() {
            return Err(Collation::unmatched(&format!("the nondeterministic collation {collation}")));
        }
    }
    Ok(match &*name {
        "bpchar" => Some(Collation::new(name, Rule::Padded)),
        "citext" => Some(Collation::new(spelled, lower_case(connection)?)),
        _ => None,
    })
}

/// `citext` compares what `lower` gives under the database's own locale.
fn lower_case(connection: &mut Connection) -> Result<Rule> {
    let [encoding, bytes] = connection.values(ENCODING, &[])?;
    let last = match (&*encoding, &*bytes) {
        // No letter past the second plane has a case.
        ("UTF8", _) => 0x1_ffff,
        (_, "1") => 0xff,
        _ => return Err(Collation::unmatched(&format!("citext in {encoding}"))),
    };
    let letters = connection.query(LOWER_CASE, &[&last.to_string()])?.into_iter();
    let letters = letters.filter_map(|[upper, lower]| Some((upper.chars().next()?, lower))).collect();
    let has_final_sigma = encoding == "UTF8" && connection.values("SELECT lower('ΑΣ')", &[])? == ["ας"];
    Ok(Rule::Lowercase { letters, has_final_sigma })
}
