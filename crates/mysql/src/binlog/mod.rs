//! Follows the binary log. An event that is not known to be harmless stops the run before the position passes it.

mod capture;
mod decimal;
mod event;
mod json;
mod layout;
mod sql;
mod statement;
mod values;

use std::time::{Duration, Instant};

pub use capture::Capture;
use tenon_core::{Error, ErrorKind, Result, Stop};

use self::event::EventReader;
use crate::gtid::GtidSet;
use crate::wire::Connection;

const DUMP_GTID: u8 = 0x1e;
const HEARTBEAT: Duration = Duration::from_secs(2);
/// Small transactions are gathered for this long, so that a trickle still makes batches.
const LINGER: Duration = Duration::from_millis(50);
/// How long a stop waits for the end of the transaction in hand.
const GRACE: Duration = Duration::from_secs(5);

/// Asks for every transaction that is not in `held`. With no id, the server ends the stream at the log's end.
pub fn request_log(connection: &mut Connection, server_id: Option<u32>, held: &GtidSet) -> Result<()> {
    let period = HEARTBEAT.as_nanos();
    connection.query(&format!(
        "SET @master_binlog_checksum = @@GLOBAL.binlog_checksum, @source_binlog_checksum = @@GLOBAL.binlog_checksum, \
         @master_heartbeat_period = {period}, @source_heartbeat_period = {period}"
    ))?;
    let held = held.encode();
    let mut request = vec![DUMP_GTID];
    request.extend(u16::from(server_id.is_none()).to_le_bytes());
    request.extend(server_id.unwrap_or(0).to_le_bytes());
    // No file name, and the offset of a file's first event.
    request.extend(0u32.to_le_bytes());
    request.extend(4u64.to_le_bytes());
    request.extend((held.len() as u32).to_le_bytes());
    request.extend(held);
    connection.packets.patience = HEARTBEAT * 30;
    connection.packets.command(&request)
}

pub fn follow(
    mut connection: Connection,
    server_id: u32,
    mut capture: Capture<'_>,
    until: Option<GtidSet>,
    stop: &Stop,
) -> Result<()> {
    let is_done = |capture: &Capture<'_>| until.as_ref().is_some_and(|until| capture.seen().covers(until));
    if is_done(&capture) {
        return Ok(());
    }
    request_log(&mut connection, Some(server_id), capture.seen())?;
    tracing::info!("following the binary log after {}", capture.seen());

    let (mut events, mut last_flush, mut stopping) = (EventReader::default(), Instant::now(), None);
    let mut read = || loop {
        match connection.packets.poll()? {
            Some([0x00, event @ ..]) => events.read(event, &mut capture).map_err(|error| capture.locate(error))?,
            Some(_) => return Err(Error::transient("the server ended the binary log")),
            None => {}
        }
        if !capture.is_between_transactions() {
            if stop.is_raised() && stopping.get_or_insert_with(Instant::now).elapsed() > GRACE {
                return Err(Error::stopped());
            }
        } else if stop.is_raised() || is_done(&capture) {
            return Ok(());
        } else if last_flush.elapsed() >= LINGER {
            capture.flush()?;
            last_flush = Instant::now();
        }
    };
    // Whatever ends it, the transactions that are whole can still be committed.
    let outcome = read();
    match (outcome, capture.flush_whole_transactions()) {
        (Err(error), _) if error.kind() != ErrorKind::Stopped => Err(error),
        (outcome, flushed) => flushed.and(outcome),
    }
}
