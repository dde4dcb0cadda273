//! The replication stream: `pgoutput` messages one way, and reports of what is committed the other.

mod lookups;
mod pgoutput;

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use tenon_core::{Error, Result, now_micros};
use tenon_database::{Changes, LogReader};

pub use self::lookups::Lookups;
use self::pgoutput::{Decoder, EPOCH_MICROS};
use crate::lsn::Lsn;
use crate::slot::{Slot, once_released};
use crate::wire::{Body, Connection, literal, malformed, message, quote};

const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// Each report asks for an answer, but the server may be busy with one large transaction.
const PATIENCE: Duration = Duration::from_secs(10 * 60);

pub struct Log<'a> {
    connection: Connection,
    slot: &'a Slot,
    decoder: Decoder<'a>,
    /// How far the server says that it has sent.
    sent: Lsn,
    confirmed: Lsn,
    last_report: Option<Instant>,
}

impl<'a> Log<'a> {
    pub fn open(
        mut connection: Connection,
        slot: &'a Slot,
        publication: &str,
        from: Lsn,
        lookups: &'a dyn Lookups,
    ) -> Result<Self> {
        let options = format!("proto_version '1', publication_names {}", literal(&quote(publication)));
        once_released(&connection.socket.stop.clone(), || {
            connection
                .start_script(&format!("START_REPLICATION SLOT {} LOGICAL {from} ({options})", quote(&slot.name)))?;
            if connection.receive()?.0 == b'W' { Ok(()) } else { Err(malformed()) }
        })?;
        connection.socket.patience = PATIENCE;
        Ok(Self {
            connection,
            slot,
            decoder: Decoder::new(lookups),
            sent: Lsn(0),
            confirmed: Lsn(0),
            last_report: None,
        })
    }

    /// A server that shuts down waits until the flushed position reaches its end, or the received one if no
    /// flushed one is given. So that is given only when it is news.
    fn report(&mut self, asks_for_answer: bool) -> Result<()> {
        let flushed = self.slot.safe().filter(|safe| *safe > self.confirmed).unwrap_or_default();
        (self.confirmed, self.last_report) = (self.confirmed.max(flushed), Some(Instant::now()));
        let numbers = [self.sent.0, flushed.0, flushed.0, (now_micros() - EPOCH_MICROS) as u64].map(u64::to_be_bytes);
        self.connection.socket.send(&message(b"d", &[b"r", numbers.as_flattened(), &[asks_for_answer.into()]]))
    }
}

impl LogReader<Lsn> for Log<'_> {
    fn read(&mut self, changes: &mut Changes<'_, Lsn>) -> Result<()> {
        let (tag, mut body) = match self.connection.poll()? {
            Some((b'd', mut body)) => (body.u8()?, body),
            Some(_) => return Err(Error::transient("the server ended the log")),
            None => (0, Body(&[])),
        };
        match tag {
            b'w' => {
                let _positions_and_time = body.take(24)?;
                self.decoder.decode(body, changes)?;
            }
            b'k' => {
                let sent = Lsn(body.u64()?);
                let _time = body.u64()?;
                let wants_answer = body.u8()? == 1;
                self.sent = sent;
                // All that committed before this has been sent, or concerned other tables.
                if self.decoder.is_between_transactions() && sent > *changes.seen() {
                    changes.advance(|seen| *seen = sent);
                }
                if wants_answer {
                    self.report(false)?;
                }
            }
            0 => {}
            _ => return Err(malformed()),
        }
        // Within a transaction the clock is not worth reading for each row.
        let is_due = |last: Instant| {
            (tag != b'w' || self.decoder.is_between_transactions()) && last.elapsed() >= REPORT_INTERVAL
        };
        if self.last_report.is_none_or(is_due) { self.report(true) } else { Ok(()) }
    }

    fn is_between_transactions(&self) -> bool {
        self.decoder.is_between_transactions()
    }
}
