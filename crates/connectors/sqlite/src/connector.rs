//! SQLite in a spec.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tenon_core::{Name, Result, Stop};
use tenon_spec::{About, Connected, Connector, Key, Overview, ReferenceKind, ReferenceSpec, Section, Value};

use crate::reference::SqliteReference;

const PREFIX: &str = "sqlite:";

pub const CONNECTOR: Connector = Connector {
    sources: &[],
    references: &[ReferenceKind {
        about: About {
            name: "sqlite",
            title: "SQLite",
            called: "a SQLite query",
            uris: &[PREFIX],
            keys: &[&[Key::QUERY]],
        },
        read,
    }],
    sinks: &[],
};

#[derive(PartialEq)]
struct Query {
    path: PathBuf,
    sql: Name,
}

fn read(reference: &Section<'_>) -> Option<Arc<dyn ReferenceSpec>> {
    let uri = reference.read("uri", Value::text)?;
    let path = uri.strip_prefix(PREFIX)?;
    let path = reference.reader().resolve(path.strip_prefix("//").unwrap_or(path));
    Some(Arc::new(Query { path, sql: reference.read("query", Value::name)? }))
}

impl ReferenceSpec for Query {
    fn connect(&self, _: &Overview, stop: &Stop) -> Result<Connected> {
        Ok(Connected::Refreshed(Box::new(SqliteReference::new(self.path.clone(), self.sql.clone(), stop))))
    }

    fn file(&self) -> Option<&Path> {
        Some(&self.path)
    }
}
