//! `catalog.db`, in the layout of Iceberg's JDBC catalog, so that other engines open it as it is.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use iceberg::spec::{TableMetadata, TableMetadataBuilder};
use iceberg::{TableCreation, TableRequirement, TableUpdate};
use rusqlite::{Connection, ErrorCode, OptionalExtension};
use tenon_core::{Context, Error, ErrorKind, Result, durable};

use super::{Catalog, DELETES_OLD_METADATA, NewTable, Table, ancestors, split_name};
use crate::failure;
use crate::storage::Storage;

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS iceberg_tables (
        catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL,
        metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5),
        PRIMARY KEY (catalog_name, table_namespace, table_name));
    CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
        catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL,
        property_key VARCHAR(255), property_value VARCHAR(1000),
        PRIMARY KEY (catalog_name, namespace, property_key));";
const HAS_TABLES: &str = "SELECT 1 FROM sqlite_master WHERE name = 'iceberg_tables'";
const FIND: &str = "SELECT metadata_location FROM iceberg_tables
    WHERE catalog_name = 'tenon' AND table_namespace = ?1 AND table_name = ?2";
const ADD_NAMESPACE: &str = "INSERT OR IGNORE INTO iceberg_namespace_properties VALUES ('tenon', ?1, 'exists', 'true')";
const ADD_TABLE: &str =
    "INSERT OR IGNORE INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location)
    VALUES ('tenon', ?1, ?2, ?3)";
const SWAP: &str = "UPDATE iceberg_tables SET metadata_location = ?4, previous_metadata_location = ?3
    WHERE catalog_name = 'tenon' AND table_namespace = ?1 AND table_name = ?2 AND metadata_location = ?3";

pub struct Embedded {
    folder: PathBuf,
    database: PathBuf,
}

impl Embedded {
    pub fn new(folder: &Path) -> Result<Self> {
        let folder = std::path::absolute(folder)?;
        Ok(Self { database: folder.join("catalog.db"), folder })
    }

    fn with_database<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let outcome = Connection::open(&self.database).and_then(|connection| {
            connection.busy_timeout(Duration::from_secs(30))?;
            // FULL leaves the journal's removal unsynced, so a power cut could undo the last commit.
            connection.pragma_update(None, "synchronous", "EXTRA")?;
            work(&connection)
        });
        outcome.map_err(|error| {
            let is_busy = error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
            Error::new(if is_busy { ErrorKind::Transient } else { ErrorKind::Failed }, error)
                .within(self.database.display())
        })
    }

    fn locate(&self, name: &str) -> Result<Option<String>> {
        self.with_database(|database| match database.prepare(HAS_TABLES)?.exists([])? {
            true => database.query_row(FIND, split_name(name), |row| row.get(0)).optional(),
            false => Ok(None),
        })
    }

    /// The table, and where its metadata is.
    fn find(&self, name: &str) -> Result<Option<(Table, String)>> {
        if !self.database.try_exists().within(self.database.display())? {
            return Ok(None);
        }
        let Some(location) = self.locate(name)? else { return Ok(None) };
        let storage = Storage::new(&location, HashMap::new(), None)?;
        let json = match storage.read(&location) {
            Ok(json) => json,
            // Other writers have gone so far meanwhile that they have deleted it.
            Err(_) if self.locate(name)?.is_none_or(|now| now != location) => return self.find(name),
            Err(error) => return Err(error.with_help("Iceberg stores whole paths, so a warehouse cannot be moved")),
        };
        let metadata = serde_json::from_slice(&json).map_err(Error::failed).within(&location)?;
        Ok(Some((Table { metadata: Arc::new(metadata), storage }, location)))
    }
}

impl Catalog for Embedded {
    fn load(&self, name: &str) -> Result<Option<Table>> {
        Ok(self.find(name)?.map(|(table, _)| table))
    }

    fn create(&self, name: &str, table: &NewTable) -> Result<()> {
        durable::create_folder_of(&self.database).within(self.folder.display())?;
        let folder = name.split('.').fold(self.folder.canonicalize()?, |folder, level| folder.join(folder_name(level)));
        let location = format!("file://{}", folder.display());
        let creation = TableCreation::builder()
            .name(name.to_owned())
            .location(location.clone())
            .schema(table.schema.clone())
            .partition_spec(table.partitioning.clone())
            .format_version(table.format)
            .properties(table.properties.clone())
            .build();
        let built = TableMetadataBuilder::from_table_creation(creation).and_then(TableMetadataBuilder::build);
        let table = Table {
            metadata: built.map_err(failure)?.metadata.into(),
            storage: Storage::new(&location, HashMap::new(), None)?,
        };
        let metadata_location = write_metadata(&table, 0)?;
        let (namespace, name) = split_name(name);
        self.with_database(|database| {
            database.execute_batch(&format!("BEGIN IMMEDIATE; {TABLES}"))?;
            ancestors(namespace).try_for_each(|namespace| database.execute(ADD_NAMESPACE, [namespace]).map(drop))?;
            database.execute(ADD_TABLE, (namespace, name, metadata_location))?;
            database.execute_batch("COMMIT")
        })
    }

    fn commit(
        &self,
        name: &str,
        requirements: &[TableRequirement],
        updates: &[TableUpdate],
    ) -> Result<Option<TableMetadata>> {
        let Some((mut table, before)) = self.find(name)? else { return Ok(None) };
        if requirements.iter().any(|requirement| requirement.check(Some(&table.metadata)).is_err()) {
            return Ok(None);
        }
        let builder = Arc::unwrap_or_clone(table.metadata).into_builder(Some(before.clone()));
        let updated = updates.iter().cloned().try_fold(builder, |builder, update| update.apply(builder));
        let built = updated.and_then(TableMetadataBuilder::build).map_err(failure)?;
        table.metadata = Arc::new(built.metadata);

        let version = before.rsplit('/').next().and_then(|file| file.split('-').next()?.parse::<u64>().ok());
        let after = write_metadata(&table, version.map_or(0, |version| version + 1))?;
        let (namespace, name) = split_name(name);
        if self.with_database(|database| database.execute(SWAP, (namespace, name, &before, &after)))? == 0 {
            table.storage.discard(&after);
            return Ok(None);
        }
        if table
            .metadata
            .properties()
            .get(DELETES_OLD_METADATA)
            .is_some_and(|enabled| enabled.eq_ignore_ascii_case("true"))
        {
            built.expired_metadata_logs.iter().for_each(|old| table.storage.discard(&old.metadata_file));
        }
        Ok(Some(Arc::unwrap_or_clone(table.metadata)))
    }
}

fn write_metadata(table: &Table, version: u64) -> Result<String> {
    let location = table.path("metadata", &format!("{version:05}-{}.metadata.json", uuid::Uuid::new_v4()));
    table.storage.write(&location, &serde_json::to_vec(&*table.metadata).map_err(Error::failed)?)?;
    Ok(location)
}

/// A name may hold anything, and a folder that is read as part of a URI may not.
fn folder_name(level: &str) -> String {
    let escape = |c: char| {
        if c.is_ascii_alphanumeric() || "_-".contains(c) { c.to_string() } else { format!("_x{:X}", c as u32) }
    };
    level.chars().map(escape).collect()
}
