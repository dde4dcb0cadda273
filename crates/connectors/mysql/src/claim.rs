//! Who is using a replica id. The server ends a reader when another comes with its id, so two pipelines that shared one
//! would evict each other without end.
//!
//! A reader holds two named locks: one for the id, and one for the id and its destination. A run that finds both held is
//! that reader's successor. One that finds only the first is somebody else.

use std::time::{Duration, Instant};

use tenon_core::{Context, Error, ErrorKind, Result, SourceCustody, Stop};
use tenon_database::Address;
use tenon_spec::Overview;

use crate::wire::Connection;

/// The server notices that a reader has died only when a heartbeat or two have failed.
const LINGERING: Duration = Duration::from_secs(8);

pub struct Claim {
    pub server_id: u32,
    locks: [String; 2],
}

impl Claim {
    pub fn new(server_id: Option<u32>, overview: &Overview) -> Self {
        // High in the range, away from the small numbers that people give their replicas.
        let server_id = server_id.unwrap_or_else(|| crc32fast::hash(overview.pipeline.as_bytes()) | 1 << 31);
        let destination = crc32fast::hash(overview.destination.as_bytes());
        Self { server_id, locks: [format!("'tenon/{server_id}'"), format!("'tenon/{server_id}/{destination}'")] }
    }

    /// A run that is taking a snapshot may not be reading the log, so one of its connections holds a third lock.
    pub fn shows_run(&self) -> String {
        format!("DO GET_LOCK({}, 0)", self.run_lock())
    }

    fn run_lock(&self) -> String {
        format!("'tenon/{}/run'", self.server_id)
    }

    /// Fails if somebody else has it. Returns the connection of a predecessor, if there is one.
    pub fn check(&self, connection: &mut Connection, stop: &Stop) -> Result<Option<u64>> {
        let [of_id, of_both] = &self.locks;
        let started = Instant::now();
        loop {
            let Some([holder, own]) =
                unless_refused(connection.values(&format!("SELECT IS_USED_LOCK({of_id}), IS_USED_LOCK({of_both})")))?
            else {
                return Ok(None);
            };
            let Some(other) = holder.parse::<u64>().ok().filter(|_| holder != own) else { return Ok(own.parse().ok()) };
            if started.elapsed() > LINGERING {
                let sql = format!(
                    "SELECT CONCAT(', of ', USER, ' at ', HOST) FROM information_schema.PROCESSLIST WHERE ID = {other}"
                );
                let whose = connection.query(&sql)?.concat().concat();
                let id = self.server_id;
                return Err(Error::failed(format!(
                    "a pipeline that writes elsewhere reads the log as replica {id}: the server's connection {other}{whose}"
                ))
                .with_help(format!("give this one another `pipeline` or `serverId`; if that one is dead, run: KILL {other};")));
            }
            stop.sleep(Stop::POLL * 4)?;
        }
    }

    /// For as long as the connection lasts. Returns that connection's number.
    pub fn take(&self, connection: &mut Connection, stop: &Stop) -> Result<String> {
        if let Some(predecessor) = self.check(connection, stop)? {
            unless_refused(connection.query(&format!("KILL {predecessor}")))?;
        }
        let [of_id, of_both] = &self.locks;
        unless_refused(connection.query(&format!("SELECT GET_LOCK({of_both}, 2) AND GET_LOCK({of_id}, 2)")))?;
        connection.values("SELECT CONNECTION_ID()").map(|[number]| number)
    }
}

/// A pipeline leaves nothing on the server.
pub struct MysqlCustody {
    pub address: Address,
    pub claim: Claim,
}

impl SourceCustody for MysqlCustody {
    fn is_running(&self) -> Result<bool> {
        let mut connection = Connection::open(&self.address, &Stop::default()).within(&self.address)?;
        let question = format!("SELECT IS_USED_LOCK({}), IS_USED_LOCK({})", self.claim.locks[0], self.claim.run_lock());
        Ok(unless_refused(connection.values::<2>(&question))?.is_some_and(|holders| !holders.concat().is_empty()))
    }
}

/// Galera has no named locks, and another user's connection cannot be killed. The server then evicts by itself.
pub fn unless_refused<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if error.kind() == ErrorKind::Failed => Ok(None),
        answer => answer.map(Some),
    }
}
