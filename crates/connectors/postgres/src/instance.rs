//! The one server that an attempt talks to.

use std::sync::{Arc, Mutex, OnceLock};

use tenon_core::{Error, Result, Stop, lock};
use tenon_database::{Address, Pin, Pool};

use crate::catalog::Catalog;
use crate::wire::Connection;

/// The slot shows a run only while that follows the log, so each of its connections has this lock too.
const SHOW_RUN: &str = "SELECT pg_try_advisory_lock_shared(hashtext('tenon'), hashtext($1))";
const HAS_RUN: &str = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2 \
    AND classid = hashtext('tenon')::oid AND objid = hashtext($1)::oid";

pub struct Instance {
    pub address: Address,
    pub publication: String,
    /// Set to the slot's name once a run has begun.
    pub run: OnceLock<String>,
    pin: Pin,
    /// Kept between questions, since the catalog is read every few seconds.
    catalogs: Pool<Catalog>,
    /// Kept from one snapshot to the next. One at a time has the exporter, so all of them need one further slot.
    pub readers: Pool<Catalog>,
    pub exporter: Mutex<Option<Connection>>,
}

fn check_version(connection: &mut Connection) -> Result<()> {
    match connection.values("SELECT current_setting('server_version_num')::int >= 150000", &[])? == ["t"] {
        true => Ok(()),
        false => Err(Error::failed("a Postgres source needs version 15 or later").with_help("upgrade the server")),
    }
}

impl Instance {
    pub fn connect(
        address: Address,
        stop: &Stop,
        publication: impl FnOnce(&mut Connection) -> Result<String>,
    ) -> Result<Arc<Self>> {
        let mut instance = Self {
            address,
            publication: String::new(),
            run: OnceLock::new(),
            pin: Pin::default(),
            catalogs: Pool::default(),
            readers: Pool::default(),
            exporter: Mutex::default(),
        };
        let mut connection = instance.open(false, stop)?;
        check_version(&mut connection)?;
        instance.publication = publication(&mut connection)?;
        instance.catalogs.put(Catalog::new(connection, &instance.publication));
        Ok(Arc::new(instance))
    }

    /// The next connection may be to any server.
    pub fn start_afresh(&self) {
        self.end_copies();
        self.catalogs.shrink_to(0);
        self.pin.release();
    }

    pub fn end_copies(&self) {
        self.catalogs.shrink_to(1);
        self.readers.shrink_to(0);
        *lock(&self.exporter) = None;
    }

    pub fn open(&self, is_replication: bool, stop: &Stop) -> Result<Connection> {
        self.pin.reach(|| {
            let connection = Connection::for_capture(&self.address, is_replication, stop)?;
            let server = connection.server.clone();
            Ok((connection, server))
        })
    }

    pub fn open_catalog(&self, stop: &Stop) -> Result<Catalog> {
        let mut connection = self.open(false, stop)?;
        if let Some(slot) = self.run.get() {
            connection.query::<1>(SHOW_RUN, &[slot])?;
        }
        Ok(Catalog::new(connection, &self.publication))
    }

    pub fn has_run(&self, connection: &mut Connection, slot: &str) -> Result<bool> {
        Ok(connection.values(HAS_RUN, &[slot])? != ["0"])
    }

    /// The connection is let go after any failure, since an answer may be left unread.
    pub fn ask<T>(&self, stop: &Stop, question: impl FnOnce(&mut Catalog) -> Result<T>) -> Result<T> {
        let mut catalog = self.catalogs.take().map_or_else(|| self.open_catalog(stop), Ok)?;
        catalog.connection.socket.stop = stop.clone();
        question(&mut catalog).inspect(|_| self.catalogs.put(catalog))
    }
}
