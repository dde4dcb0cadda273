//! The one place that knows which connectors there are.

pub use tenon_kafka::import_enricher;
use tenon_spec::Connectors;

pub const CONNECTORS: Connectors = Connectors(&[
    tenon_mysql::CONNECTOR,
    tenon_postgres::CONNECTOR,
    tenon_sqlite::CONNECTOR,
    tenon_iceberg::CONNECTOR,
    tenon_kafka::CONNECTOR,
    tenon_files::CONNECTOR,
]);
