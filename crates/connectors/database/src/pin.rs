//! Keeps all the connections of an attempt on one server, where an address can lead to several.
//!
//! A position is checked against the server that an attempt begins with. A replica behind the same balancer, or the same
//! server after a restore, need not have what that one has.

use std::sync::{Mutex, PoisonError};

use tenon_core::{Error, Result};

/// More than a balancer has servers, as a rule.
const TRIES: usize = 16;

#[derive(Default)]
pub struct Pin(Mutex<Option<String>>);

impl Pin {
    /// `connect` returns a connection with what tells its server from all others. The first server is kept to.
    pub fn reach<C>(&self, mut connect: impl FnMut() -> Result<(C, String)>) -> Result<C> {
        for _ in 0..TRIES {
            let (connection, server) = connect()?;
            if *self.0.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(|| server.clone()) == server {
                return Ok(connection);
            }
        }
        Err(Error::transient("the address now leads to another server, or to one that has restarted"))
    }

    pub fn server(&self) -> Option<String> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn release(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}
