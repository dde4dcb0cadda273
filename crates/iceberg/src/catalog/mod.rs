mod embedded;
mod http;
mod rest;

use std::sync::Arc;

use iceberg::spec::{Schema, TableMetadata};
use iceberg::{TableRequirement, TableUpdate};
use tenon_core::Result;
use tenon_core::settings::CatalogSettings;

use crate::storage::Storage;

/// A table as it stood when it was loaded.
pub struct Table {
    pub metadata: TableMetadata,
    pub storage: Storage,
}

impl Table {
    pub fn path(&self, folder: &str, file: &str) -> String {
        format!("{}/{folder}/{file}", self.metadata.location().trim_end_matches('/'))
    }
}

/// Tables go by their full names, with dots between the levels.
pub trait Catalog: Send + Sync {
    fn load(&self, name: &str) -> Result<Option<Table>>;

    /// Creates the namespace too. It is no fault if someone else got there first.
    fn create(&self, name: &str, schema: &Schema) -> Result<()>;

    /// `None` if a requirement no longer held. After a transient error, the commit may or may not have happened.
    fn commit(
        &self,
        name: &str,
        requirements: &[TableRequirement],
        updates: &[TableUpdate],
    ) -> Result<Option<TableMetadata>>;
}

/// Reaches out to nothing until it is used.
pub fn connect(settings: &CatalogSettings) -> Result<Arc<dyn Catalog>> {
    Ok(match settings {
        CatalogSettings::Embedded { folder } => Arc::new(embedded::Embedded::new(folder)?),
        CatalogSettings::Rest(settings) => Arc::new(rest::Rest::new(settings.clone())?),
    })
}

fn split_name(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or(("", name))
}

/// `a`, then `a.b`, for the namespace `a.b`.
fn ancestors(namespace: &str) -> impl Iterator<Item = &str> {
    namespace.match_indices('.').map(|(at, _)| &namespace[..at]).chain([namespace])
}
