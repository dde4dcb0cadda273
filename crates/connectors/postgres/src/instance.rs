//! The one server that an attempt talks to.

use std::sync::{Mutex, PoisonError};

use tenon_core::{Result, Stop};
use tenon_database::{Address, Pin};

use crate::catalog::Catalog;
use crate::wire::Connection;

pub struct Instance {
    pub address: Address,
    pub publication: String,
    pin: Pin,
    /// Kept between questions, since the catalog is read every few seconds.
    catalog: Mutex<Option<Catalog>>,
}

impl Instance {
    pub fn new(address: Address, publication: String) -> Self {
        Self { address, publication, pin: Pin::default(), catalog: Mutex::default() }
    }

    /// The next connection may be to any server.
    pub fn start_afresh(&self) {
        self.keep(None);
        self.pin.release();
    }

    pub fn open(&self, is_replication: bool, stop: &Stop) -> Result<Connection> {
        self.pin.reach(|| {
            let connection = Connection::for_capture(&self.address, is_replication, stop)?;
            let server = connection.server.clone();
            Ok((connection, server))
        })
    }

    pub fn open_catalog(&self, stop: &Stop) -> Result<Catalog> {
        Ok(Catalog::new(self.open(false, stop)?, &self.publication))
    }

    /// The connection is let go after any failure, since an answer may be left unread.
    pub fn ask<T>(&self, stop: &Stop, question: impl FnOnce(&mut Catalog) -> Result<T>) -> Result<T> {
        let mut catalog = self.keep(None).map_or_else(|| self.open_catalog(stop), Ok)?;
        catalog.connection.socket.stop = stop.clone();
        question(&mut catalog).inspect(|_| drop(self.keep(Some(catalog))))
    }

    /// Returns the one that was kept.
    fn keep(&self, catalog: Option<Catalog>) -> Option<Catalog> {
        std::mem::replace(&mut self.catalog.lock().unwrap_or_else(PoisonError::into_inner), catalog)
    }
}
