//! The client protocol: login, queries, and the messages that carry them.

mod connection;
mod login;
mod message;

pub use connection::{Connection, ResultColumn};
pub use message::{Body, malformed, message};

use tenon_core::{Error, ErrorKind, ServerCode};

pub const OBJECT_IN_USE: ServerCode = ServerCode::SqlState(*b"55006");
pub const TOO_MANY_CONNECTIONS: ServerCode = ServerCode::SqlState(*b"53300");
pub const INSUFFICIENT_PRIVILEGE: ServerCode = ServerCode::SqlState(*b"42501");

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

/// From an ErrorResponse, each of whose fields is a letter and a text.
fn refusal(fields: &[u8]) -> Error {
    let field = |letter: u8| {
        fields.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[letter])).map(String::from_utf8_lossy)
    };
    let code = field(b'C').unwrap_or_default();
    // Lost connections, conflicts, a lack of disk, memory or connections, shutdowns, and locks.
    let passing = ["080", "40", "531", "532", "533", "570", "57P01", "57P02", "57P03", "57P05", "55P03", "55006"];
    let kind =
        if passing.iter().any(|start| code.starts_with(start)) { ErrorKind::Transient } else { ErrorKind::Failed };
    let error = Error::new(kind, format!("{} (Postgres error {code})", field(b'M').unwrap_or_default()));
    let error = error.with_code(ServerCode::SqlState(code.as_bytes().try_into().unwrap_or_default()));
    field(b'H').or_else(|| field(b'D')).into_iter().fold(error, Error::with_help)
}
