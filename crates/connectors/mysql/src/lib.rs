//! MySQL and MariaDB as a source and as a reference.
//!
//! The client is our own, small and blocking, with `mysql_common` for the login. General drivers allocate for
//! every row or value; this one decodes from its read buffer straight into Arrow builders. The price is
//! that every type is decoded twice over, from results and from the log, and tests hold the two equal.

mod asker;
mod binlog;
mod catalog;
mod charset;
mod claim;
mod collation;
mod column;
mod column_type;
mod connector;
mod ddl;
mod directory;
mod gtid;
mod history;
mod instance;
mod point;
mod preflight;
mod query;
mod ranges;
mod reference;
mod repeated_hour;
mod results;
mod server;
mod settings;
mod snapshot;
mod sql_catalog;
mod temporal;
mod uri;
mod variables;
mod wire;

pub use connector::CONNECTOR;

/// What differs between servers in how a statement is read.
#[derive(Clone, Copy, Debug, Default)]
struct Dialect {
    is_mariadb: bool,
    /// Whether case is ignored in the names of tables.
    folds_names: bool,
}

impl Dialect {
    fn same_name(self, a: &str, b: &str) -> bool {
        a == b || self.folds_names && a.to_lowercase() == b.to_lowercase()
    }

    fn is_named(self, [own_database, own_name]: &[String; 2], database: &str, name: &str) -> bool {
        self.same_name(own_name, name) && self.same_name(own_database, database)
    }

    fn is_table(self, table: &tenon_database::Table, database: &str, name: &str) -> bool {
        self.same_name(&table.namespace, database) && self.same_name(&table.name, name)
    }
}
