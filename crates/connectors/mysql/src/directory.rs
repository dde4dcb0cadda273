//! The tables that a user can see.

use tenon_core::{Context, Directory, Error, Link, Outline, Result, Stop, TableName};
use tenon_database::{Address, ForeignKey};

use crate::catalog;
use crate::wire::{Connection, quote};

const TABLES: &str = "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES \
    WHERE TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED')";
const OF_USERS: &str = "TABLE_SCHEMA NOT IN ('mysql', 'sys', 'performance_schema', 'information_schema')";

pub struct MysqlDirectory {
    connection: Connection,
    database: Option<String>,
}

impl MysqlDirectory {
    pub fn open(address: &Address, stop: &Stop) -> Result<Self> {
        Ok(Self { connection: Connection::open(address, stop).within(address)?, database: address.database.clone() })
    }
}

impl Directory for MysqlDirectory {
    fn tables(&mut self, database: Option<&str>) -> Result<Vec<TableName>> {
        match database {
            Some(database) => self.connection.query_with(&format!("{TABLES} AND TABLE_SCHEMA = ?"), &[database]),
            None => self.connection.query_with(&format!("{TABLES} AND {OF_USERS}"), &[]),
        }
    }

    fn outline(&mut self, table @ [database, name]: &TableName) -> Result<Outline> {
        let definition = catalog::definition(&mut self.connection, database, name)?;
        let keys =
            catalog::foreign_keys(&mut self.connection, table)?.ok_or_else(|| Error::failed("it was dropped"))?;
        let link = |ForeignKey { columns, parent, referenced, .. }| Link { columns, parent, referenced };
        Ok(Outline {
            columns: definition.columns.into_iter().map(|column| column.name).collect(),
            primary_key: definition.primary_key,
            links: keys.into_iter().map(link).collect(),
        })
    }

    fn home(&self) -> Option<&str> {
        self.database.as_deref()
    }

    fn quote(&self, identifier: &str) -> String {
        quote(identifier)
    }
}
