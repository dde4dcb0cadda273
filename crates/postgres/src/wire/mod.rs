//! The client protocol: login, queries, and the messages that carry them.

mod connection;
mod login;
mod message;

pub use connection::{Connection, ResultColumn};
pub use message::{Body, malformed, message};

use tenon_core::{Error, ErrorKind};

pub const OBJECT_IN_USE: &str = "55006";
pub const INSUFFICIENT_PRIVILEGE: &str = "42501";

pub fn quote(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

pub fn quoted(table: &tenon_database::Table) -> String {
    format!("{}.{}", quote(&table.namespace), quote(&table.name))
}

/// For replication commands, which take no parameters and know no backslashes.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub fn has_code(error: &Error, code: &str) -> bool {
    error.message().ends_with(&code_suffix(code))
}

fn code_suffix(code: &str) -> String {
    format!("(Postgres error {code})")
}

/// From an ErrorResponse, each of whose fields is a letter and a text.
fn refusal(fields: &[u8]) -> Error {
    let field = |letter: u8| {
        fields.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[letter])).map(String::from_utf8_lossy)
    };
    let code = field(b'C').unwrap_or_default();
    // Lost connections, conflicts, a lack of disk, memory or connections, shutdowns, and locks.
    let passing = ["080", "40", "531", "532", "533", "570", "57P01", "57P02", "57P03", "57P05", "55P03", OBJECT_IN_USE];
    let kind =
        if passing.iter().any(|start| code.starts_with(start)) { ErrorKind::Transient } else { ErrorKind::Failed };
    let error = Error::new(kind, format!("{} {}", field(b'M').unwrap_or_default(), code_suffix(&code)));
    field(b'H').or_else(|| field(b'D')).into_iter().fold(error, Error::with_help)
}
