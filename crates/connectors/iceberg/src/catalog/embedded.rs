//! `catalog.db`, in the layout of Iceberg's JDBC catalog, so that other engines open it as it is.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use iceberg::spec::{TableMetadata, TableMetadataBuilder};
use iceberg::{TableCreation, TableRequirement, TableUpdate};
use rusqlite::{Connection, ErrorCode, OptionalExtension};
use tenon_core::{Context, Error, Result, durable, lock};

use super::{Catalog, Committed, DELETES_OLD_METADATA, NewTable, Table, ancestors, metadata_file, split_name};
use crate::failure;
use crate::properties::Lookup;
use crate::storage::{Storage, local_path};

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
const LIST: &str = "SELECT table_namespace || '.' || table_name, metadata_location FROM iceberg_tables
    WHERE catalog_name = 'tenon' AND coalesce(iceberg_type, 'TABLE') = 'TABLE' ORDER BY 1";
const ADD_NAMESPACE: &str = "INSERT OR IGNORE INTO iceberg_namespace_properties VALUES ('tenon', ?1, 'exists', 'true')";
const ADD_TABLE: &str =
    "INSERT OR IGNORE INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location)
    VALUES ('tenon', ?1, ?2, ?3)";
const REMOVE: &str =
    "DELETE FROM iceberg_tables WHERE catalog_name = 'tenon' AND table_namespace = ?1 AND table_name = ?2";
const SWAP: &str = "UPDATE iceberg_tables SET metadata_location = ?4, previous_metadata_location = ?3
    WHERE catalog_name = 'tenon' AND table_namespace = ?1 AND table_name = ?2 AND metadata_location = ?3";

pub struct Embedded {
    folder: PathBuf,
    database: PathBuf,
    /// The version of each table that was last read or written, by its location. A long history is slow to parse.
    latest: Mutex<HashMap<String, Version>>,
    /// SQLite has those that find it busy sleep and try again, which is slow for a pipeline's own tables.
    turn: Mutex<()>,
}

type Version = (String, Arc<TableMetadata>);

impl Embedded {
    pub fn new(folder: &Path) -> Result<Self> {
        let folder = std::path::absolute(folder)?;
        Ok(Self { database: folder.join("catalog.db"), folder, latest: Mutex::default(), turn: Mutex::default() })
    }

    fn with_database<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let _turn = lock(&self.turn);
        let outcome = Connection::open(&self.database).and_then(|connection| {
            connection.busy_timeout(Duration::from_secs(30))?;
            // FULL leaves the journal's removal unsynced, so a power cut could undo the last commit.
            connection.pragma_update(None, "synchronous", "EXTRA")?;
            work(&connection)
        });
        outcome.map_err(|error| {
            let error = match error.sqlite_error_code() {
                Some(ErrorCode::DatabaseBusy) => Error::transient(error),
                Some(ErrorCode::DiskFull) => std::io::Error::new(std::io::ErrorKind::StorageFull, error).into(),
                _ => Error::failed(error),
            };
            error.within(self.database.display())
        })
    }

    fn locate(&self, name: &str) -> Result<Option<String>> {
        self.with_database(|database| match database.prepare(HAS_TABLES)?.exists([])? {
            true => database.query_row(FIND, split_name(name), |row| row.get(0)).optional(),
            false => Ok(None),
        })
    }

    /// Each table's name, and the location of its metadata.
    pub fn tables(&self) -> Result<Vec<(String, String)>> {
        if !self.database.try_exists().within(self.database.display())? {
            return Err(Error::failed(format!("there is no catalog in {}", self.folder.display()))
                .with_help("set `sink.uri` to the folder that has catalog.db"));
        }
        self.with_database(|database| database.prepare(LIST)?.query_map([], |row| row.try_into())?.collect())
    }

    pub fn folder(&self) -> Result<PathBuf> {
        self.folder.canonicalize().within(self.folder.display())
    }

    /// Whether a location is in the warehouse, as it is spelled or as its links lead.
    pub fn contains(&self, location: &str) -> Result<bool> {
        let folder = self.folder()?;
        let is_inside = |path: &Path| path.starts_with(&folder) || path.starts_with(&self.folder);
        Ok(local_path(location)
            .is_some_and(|path| is_inside(path) || path.canonicalize().is_ok_and(|real| is_inside(&real))))
    }

    /// A copy of a warehouse names the files of the original, which it would write to and delete.
    fn check_contains(&self, location: &str) -> Result<()> {
        if self.contains(location)? {
            return Ok(());
        }
        Err(Error::failed(format!("it is stored at {location}, which is outside {}", self.folder.display()))
            .with_help("if the warehouse was moved or copied, run `tenon adopt SPEC`, so that it uses its own files"))
    }

    fn latest(&self) -> MutexGuard<'_, HashMap<String, Version>> {
        lock(&self.latest)
    }

    /// The table, and where its metadata is.
    fn find(&self, name: &str) -> Result<Option<(Table, String)>> {
        if !self.database.try_exists().within(self.database.display())? {
            return Ok(None);
        }
        let Some(location) = self.locate(name)? else { return Ok(None) };
        let storage = Storage::default();
        if let Some((_, metadata)) = self.latest().get(name).filter(|(known, _)| *known == location) {
            return Ok(Some((Table { metadata: metadata.clone(), storage }, location)));
        }
        let json = match metadata_file::read_json(&storage, &location) {
            Ok(Some(json)) => json,
            // Other writers have gone so far meanwhile that they have deleted it.
            _ if self.locate(name)?.is_none_or(|now| now != location) => return self.find(name),
            unread => {
                self.check_contains(&location)?;
                return Err(unread.err().unwrap_or_else(|| Error::failed(format!("{location} is missing"))));
            }
        };
        let metadata = Arc::new(metadata_file::parse(&json).within(&location)?);
        self.check_contains(metadata.location())?;
        self.latest().insert(name.to_owned(), (location.clone(), metadata.clone()));
        Ok(Some((Table { metadata, storage }, location)))
    }

    /// Makes this the table's version, if that is still the one at `before`.
    pub fn replace(&self, name: &str, before: &str, table: &Table) -> Result<bool> {
        let after = metadata_file::write(table, Some(before))?;
        let (namespace, own_name) = split_name(name);
        if self.with_database(|database| database.execute(SWAP, (namespace, own_name, before, &after)))? == 0 {
            table.storage.discard(&after);
            return Ok(false);
        }
        self.latest().insert(name.to_owned(), (after, table.metadata.clone()));
        Ok(true)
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
        let table = Table { metadata: built.map_err(failure)?.metadata.into(), storage: Storage::default() };
        let metadata_location = metadata_file::write(&table, None)?;
        let (namespace, name) = split_name(name);
        self.with_database(|database| {
            database.execute_batch(&format!("BEGIN IMMEDIATE; {TABLES}"))?;
            ancestors(namespace).try_for_each(|namespace| database.execute(ADD_NAMESPACE, [namespace]).map(drop))?;
            database.execute(ADD_TABLE, (namespace, name, metadata_location))?;
            database.execute_batch("COMMIT")
        })
    }

    fn commit(&self, name: &str, requirements: &[TableRequirement], updates: &[TableUpdate]) -> Result<Committed> {
        let overtaken = || Ok(Committed::Conflict("another writer has changed the table".to_owned()));
        let Some((mut table, before)) = self.find(name)? else { return overtaken() };
        if requirements.iter().any(|requirement| requirement.check(Some(&table.metadata)).is_err()) {
            return overtaken();
        }
        let builder = Arc::unwrap_or_clone(table.metadata).into_builder(Some(before.clone()));
        let updated = updates.iter().cloned().try_fold(builder, |builder, update| update.apply(builder));
        let built = updated.and_then(TableMetadataBuilder::build).map_err(failure)?;
        table.metadata = Arc::new(built.metadata);

        if !self.replace(name, &before, &table)? {
            return overtaken();
        }
        if table.metadata.properties().is_on(DELETES_OLD_METADATA) {
            built.expired_metadata_logs.iter().for_each(|old| table.storage.discard(&old.metadata_file));
        }
        Ok(Committed::Landed(Arc::unwrap_or_clone(table.metadata).into()))
    }

    fn list(&self, namespace: &str) -> Result<Vec<String>> {
        if !self.database.try_exists().within(self.database.display())? {
            return Ok(Vec::new());
        }
        Ok(self.tables()?.into_iter().map(|(name, _)| name).filter(|name| split_name(name).0 == namespace).collect())
    }

    /// A table in a namespace of the same name has its folder in this one's, and then the files stay.
    fn remove(&self, name: &str) -> Result<()> {
        let Some((table, _)) = self.find(name)? else { return Ok(()) };
        self.with_database(|database| database.execute(REMOVE, split_name(name)))?;
        let Some(folder) = local_path(table.metadata.location()) else { return Ok(()) };
        for own in ["data", "metadata"].map(|own| folder.join(own)).iter().filter(|own| own.is_dir()) {
            if self.list(name)?.is_empty() {
                std::fs::remove_dir_all(own).within(own.display())?;
            }
        }
        let _ = std::fs::remove_dir(folder);
        Ok(())
    }
}

/// A name may hold anything, and a folder that is read as part of a URI may not.
fn folder_name(level: &str) -> String {
    let escape = |c: char| {
        if c.is_ascii_alphanumeric() || "_-".contains(c) { c.to_string() } else { format!("_x{:X}", c as u32) }
    };
    level.chars().map(escape).collect()
}
