//! The replication protocol: the slot's messages one way, and reports of what is committed the other.

use std::time::{Duration, Instant};

use tenon_core::{Error, Result, Stop, now_micros};

use super::pgoutput::EPOCH_MICROS;
use crate::instance::Instance;
use crate::lsn::Lsn;
use crate::slot::Slot;
use crate::wire::{Body, Connection, literal, malformed, message, quote};

const REPORT_INTERVAL: Duration = Duration::from_secs(1);

pub struct Stream {
    connection: Connection,
    /// How far the server says that it has sent.
    sent: Lsn,
    confirmed: Lsn,
    last_report: Option<Instant>,
}

pub enum Piece<'a> {
    /// Of `pgoutput`.
    Message(Body<'a>),
    /// All that committed before this has been sent, or concerned other tables.
    Sent {
        up_to: Lsn,
        wants_answer: bool,
    },
    Silence,
}

impl Stream {
    pub fn open(instance: &Instance, slot: &Slot, from: Lsn, stop: &Stop) -> Result<Self> {
        let mut connection = instance.open(true, stop)?;
        let name = quote(&slot.name);
        let options = format!("proto_version '1', publication_names {}", literal(&quote(&instance.publication)));
        let state = instance.ask(stop, |catalog| slot.state(&mut catalog.connection))?;
        slot.acquire(stop, || {
            if state.as_ref().is_some_and(|state| state.could_fail_over) {
                connection.script(&format!("ALTER_REPLICATION_SLOT {name} (FAILOVER true)"))?;
            }
            connection.start_script(&format!("START_REPLICATION SLOT {name} LOGICAL {from} ({options})"))?;
            if connection.receive()?.0 == b'W' { Ok(()) } else { Err(malformed()) }
        })?;
        Ok(Self { connection, sent: Lsn(0), confirmed: Lsn(0), last_report: None })
    }

    #[inline]
    pub fn next(&mut self) -> Result<Piece<'_>> {
        let mut body = match self.connection.poll()? {
            Some((b'd', body)) => body,
            Some(_) => return Err(Error::transient("the server ended the log")),
            None => return Ok(Piece::Silence),
        };
        match body.u8()? {
            b'w' => body.take(24).map(|_positions_and_time| Piece::Message(body)),
            b'k' => {
                self.sent = Lsn(body.u64()?);
                let _time = body.u64()?;
                Ok(Piece::Sent { up_to: self.sent, wants_answer: body.u8()? == 1 })
            }
            _ => Err(malformed()),
        }
    }

    pub fn is_report_due(&self) -> bool {
        self.last_report.is_none_or(|last| last.elapsed() >= REPORT_INTERVAL)
    }

    /// A server that shuts down waits until the flushed position reaches its end, or the received one if no
    /// flushed one is given. So that is given only when it is news.
    pub fn report(&mut self, safe: Option<Lsn>, asks_for_answer: bool) -> Result<()> {
        let flushed = safe.filter(|safe| *safe > self.confirmed).unwrap_or_default();
        self.confirmed = self.confirmed.max(flushed);
        self.last_report = Some(Instant::now());
        let numbers = [self.sent.0, flushed.0, flushed.0, (now_micros() - EPOCH_MICROS) as u64].map(u64::to_be_bytes);
        self.connection.socket.send(&message(b"d", &[b"r", numbers.as_flattened(), &[asks_for_answer.into()]]))
    }
}
