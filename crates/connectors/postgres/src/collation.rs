//! How Postgres compares a column of text. Under any ordinary collation it does so by bytes, so the type decides.

use tenon_core::Result;
use tenon_core::catalog::{Case, Letters};
use tenon_core::collation::{Collation, Rule};
use tenon_core::sql::Nested;

use crate::wire::{Connection, quote};

const TYPE: &str = "SELECT typname, oid::regtype::text, typcollation <> 0 \
    AND EXISTS (SELECT FROM pg_collation WHERE NOT collisdeterministic) FROM pg_type WHERE oid = $1";
const ENCODING: &str = "SELECT name, pg_encoding_max_length(pg_char_to_encoding(name)) \
    FROM current_setting('server_encoding') name";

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
    let Letters { changed, has_final_sigma } = letters(connection, "default", Case::Lower)?;
    Ok(Rule::Lowercase { letters: changed, has_final_sigma })
}

pub fn letters(connection: &mut Connection, collation: &str, case: Case) -> Result<Letters> {
    let [encoding, bytes] = connection.values(ENCODING, &[])?;
    let last = match (&*encoding, &*bytes) {
        // No letter past the second plane has a case.
        ("UTF8", _) => 0x1_ffff,
        (_, "1") => 0xff,
        _ => return Err(Collation::unmatched(&format!("the letter case of {encoding}"))),
    };
    let function = if case == Case::Lower { "lower" } else { "upper" };
    let changed = |text: &str| format!("{function}({text} COLLATE {})", quote(collation));
    let letter = changed("chr(n)");
    let sql = format!(
        "SELECT chr(n), {letter} FROM generate_series(1, {last}) n \
         WHERE CASE WHEN n BETWEEN 55296 AND 57343 THEN false ELSE {letter} <> chr(n) COLLATE {} END",
        quote(collation)
    );
    let letters = connection.query(&sql, &[])?.into_iter().filter_map(|[from, to]| Some((from.chars().next()?, to)));
    let letters = letters.collect();
    let has_final_sigma =
        encoding == "UTF8" && connection.values(&format!("SELECT {}", changed("'ΑΣ'")), &[])? == ["ας"];
    Ok(Letters { changed: letters, has_final_sigma })
}
