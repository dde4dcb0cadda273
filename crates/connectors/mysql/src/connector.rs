//! MySQL in a spec.

use std::sync::Arc;

use tenon_core::catalog::Dialect;
use tenon_core::{Directory, Name, Result, Source, SourceCustody, Stop};
use tenon_database::{Address, CopySettings, DatabaseSource, Query, keys};
use tenon_spec::{
    About, Connector, Form, Key, Overview, ReferenceKind, ReferenceSpec, Section, SourceCapabilities, SourceKind,
    SourceSpec, Value,
};

use crate::claim::{Claim, MysqlCustody};
use crate::directory::MysqlDirectory;
use crate::reference::MysqlReference;
use crate::server::Mysql;
use crate::uri::SCHEME;

const SOURCE_KEYS: &[Key] = &[
    Key::new("uri", Form::Text, "mysql://user:password@host:3306/database"),
    Key::new("serverId", Form::Count(1, u32::MAX as u64), "The replica id.").or_else("derived from `pipeline`"),
    Key::new("allowLogFilters", Form::Flag, "Whether to accept binlog-do-db and binlog-ignore-db.").or("false"),
];

pub const CONNECTOR: Connector = Connector {
    sources: &[SourceKind {
        about: About {
            name: "mysql",
            title: "MySQL",
            called: "a MySQL source",
            uris: SCHEME.prefixes,
            keys: &[SOURCE_KEYS, keys::SOURCE],
        },
        can: SourceCapabilities::DATABASE,
        read: read_source,
    }],
    references: &[ReferenceKind {
        about: About { name: "mysql", title: "MySQL", called: "a query", uris: SCHEME.prefixes, keys: &[keys::QUERY] },
        read: |reference| Query::read(reference, SCHEME, MysqlReference::boxed),
    }],
    sinks: &[],
};

struct Log {
    address: Address,
    server_id: Option<u32>,
    allows_filters: bool,
    copy: CopySettings,
}

fn read_source(source: &Section<'_>) -> Option<Arc<dyn SourceSpec>> {
    let server_id = source.read("serverId", Value::count).map(|id| id as u32);
    let allows_filters = source.read("allowLogFilters", Value::flag)?;
    let copy = keys::copy(source)?;
    Some(Arc::new(Log { address: keys::address(source, SCHEME)?, server_id, allows_filters, copy }))
}

impl SourceSpec for Log {
    fn table_names(&self, value: Value<'_>) -> Option<Vec<Name>> {
        keys::table_name(value, self.address.database.as_deref()).map(|name| vec![name])
    }

    fn directory(&self, stop: &Stop) -> Result<Option<Box<dyn Directory>>> {
        Ok(Some(Box::new(MysqlDirectory::open(&self.address, stop)?)))
    }

    fn custody(&self, overview: &Overview, _: &[String], _: &Stop) -> Result<Option<Box<dyn SourceCustody>>> {
        Ok(Some(Box::new(MysqlCustody { address: self.address.clone(), claim: Claim::new(self.server_id, overview) })))
    }

    fn dialect(&self) -> Dialect {
        Dialect::MySql
    }

    fn full_name(&self, name: Name) -> Result<Name> {
        keys::full_name(name, self.address.database.as_deref())
    }

    fn own_query<'a>(&self, reference: &'a dyn ReferenceSpec) -> Option<&'a str> {
        Query::at(&self.address, reference)
    }

    fn connect(&self, overview: &Overview, stop: &Stop) -> Result<Box<dyn Source>> {
        let server = Mysql::connect(self.address.clone(), self.server_id, self.allows_filters, overview, stop)?;
        Ok(Box::new(DatabaseSource::new(server, self.copy, overview.once)))
    }
}
