//! Postgres in a spec.

use std::sync::Arc;

use tenon_core::{Directory, Name, Result, Source, SourceCustody, Stop};
use tenon_database::{Address, CopySettings, DatabaseSource, Query, keys};
use tenon_spec::{
    About, Connector, Form, Key, Overview, ReferenceKind, ReferenceSpec, Section, SourceCapabilities, SourceKind,
    SourceSpec, Value,
};

use crate::custody::PostgresCustody;
use crate::directory::PostgresDirectory;
use crate::names::Names;
use crate::reference::PostgresReference;
use crate::server::Postgres;
use crate::uri::SCHEME;

const SOURCE_KEYS: &[Key] = &[
    Key::new("uri", Form::Text, "postgres://user:password@host:5432/database"),
    Key::new("slotName", Form::Text, "The replication slot.").or_else("derived from `pipeline`"),
    Key::new("publication", Form::Text, "The publication.").or_else("derived from `pipeline`"),
];

pub const CONNECTOR: Connector = Connector {
    sources: &[SourceKind {
        about: About {
            name: "postgres",
            title: "Postgres",
            called: "a Postgres source",
            uris: SCHEME.prefixes,
            keys: &[SOURCE_KEYS, keys::SOURCE],
        },
        can: SourceCapabilities::DATABASE,
        read: read_source,
    }],
    references: &[ReferenceKind {
        about: About {
            name: "postgres",
            title: "Postgres",
            called: "a query",
            uris: SCHEME.prefixes,
            keys: &[keys::QUERY],
        },
        read: |reference| Query::read(reference, SCHEME, PostgresReference::boxed),
    }],
    sinks: &[],
};

struct Log {
    address: Address,
    names: Names,
    copy: CopySettings,
}

fn read_source(source: &Section<'_>) -> Option<Arc<dyn SourceSpec>> {
    let slot = source.read("slotName", slot_name);
    let publication = source.read("publication", Value::text);
    let copy = keys::copy(source)?;
    Some(Arc::new(Log { address: keys::address(source, SCHEME)?, names: Names { slot, publication }, copy }))
}

fn slot_name(value: Value<'_>) -> Option<String> {
    let name = value.text()?;
    if name.len() > 63 || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
        return value.refuse("Postgres does not take this as a slot's name", "use up to 63 of a to z, 0 to 9 and _");
    }
    Some(name)
}

impl SourceSpec for Log {
    fn table_names(&self, value: Value<'_>) -> Option<Vec<Name>> {
        keys::table_name(value, Some("public")).map(|name| vec![name])
    }

    fn full_name(&self, name: Name) -> Result<Name> {
        keys::full_name(name, Some("public"))
    }

    fn directory(&self, stop: &Stop) -> Result<Option<Box<dyn Directory>>> {
        Ok(Some(Box::new(PostgresDirectory::open(&self.address, stop)?)))
    }

    fn custody(&self, overview: &Overview, _: &[String], stop: &Stop) -> Result<Option<Box<dyn SourceCustody>>> {
        Ok(Some(Box::new(PostgresCustody::connect(&self.address, &self.names, overview.identity(), stop)?)))
    }

    fn own_query<'a>(&self, reference: &'a dyn ReferenceSpec) -> Option<&'a str> {
        Query::at(&self.address, reference)
    }

    fn connect(&self, overview: &Overview, stop: &Stop) -> Result<Box<dyn Source>> {
        let server = Postgres::connect(self.address.clone(), &self.names, overview, stop)?;
        Ok(Box::new(DatabaseSource::new(server, self.copy, overview.once)))
    }
}
