//! Whether the server's past is the one that the targets were filled from.
//!
//! A standby that was behind when it took over, or a restored server, writes other transactions at the same LSNs. Most
//! such servers have a new timeline, whose history says where it parted from the old. One that was started from a copy of
//! its disk has not. But its slot is as old as that copy, so the log up to the position can be read again, and must end
//! in the transaction that the position remembers.

use tenon_core::{Error, Result, Stop};
use tenon_database::{Standing, Table};

use crate::instance::Instance;
use crate::log::{Piece, Stream, Transaction};
use crate::lsn::{Landmark, Lsn};
use crate::slot::{Slot, gap};
use crate::sql::number;
use crate::wire::{Body, Connection, malformed};

pub struct History {
    system: u64,
    timeline: u32,
    is_standby: bool,
    /// Each earlier timeline, with where this one left it.
    forks: Vec<(u32, Lsn)>,
}

impl History {
    /// On a connection for replication.
    pub fn read(mut connection: Connection) -> Result<Self> {
        let [system, timeline, ..] = &connection.script("IDENTIFY_SYSTEM")?[..] else { return Err(malformed()) };
        let timeline = number(timeline)?;
        let file = if timeline > 1 { connection.script(&format!("TIMELINE_HISTORY {timeline}"))?.pop() } else { None };
        let forks = file.iter().flat_map(|file| file.lines()).filter_map(|line| {
            let mut fields = line.split_whitespace();
            Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
        });
        let is_standby = connection.script("SELECT pg_is_in_recovery()")? == ["t"];
        Ok(Self { system: number(system)?, timeline, is_standby, forks: forks.collect() })
    }

    /// For a point that no known transaction goes before.
    pub fn landmark(&self, after: Lsn) -> Landmark {
        Landmark {
            system: self.system,
            timeline: (!self.is_standby).then_some(self.timeline),
            after,
            committed_at: None,
        }
    }

    pub fn check(&self, tables: &[Standing<'_, Lsn>]) -> Result<()> {
        Error::all(landmarks(tables).filter_map(|(table, held, landmark)| {
            let fork = |timeline| self.forks.iter().find(|(earlier, _)| *earlier == timeline);
            let fault = match landmark.timeline.filter(|timeline| *timeline != self.timeline).map(fork) {
                _ if landmark.system != self.system => "this server is of another cluster".to_owned(),
                Some(None) => "this server is on a timeline that never had them".to_owned(),
                Some(Some((_, fork))) if *fork < held => {
                    format!("this server's timeline parted from that one at {fork}, in a failover or a restore")
                }
                _ => return None,
            };
            Some(gap(table, held, &fault))
        }))
    }

    /// Once they have been checked, they are of this timeline too.
    pub fn renew(&self, tables: &mut [Standing<'_, Lsn>]) {
        for tracked in tables.iter_mut().filter_map(|(_, tracked)| tracked.as_deref_mut()) {
            let here = self.landmark(tracked.held);
            tracked.landmark = Some(Landmark { timeline: here.timeline, ..tracked.landmark.unwrap_or(here) });
        }
    }
}

fn landmarks<'a>(tables: &'a [Standing<'_, Lsn>]) -> impl Iterator<Item = (&'a Table, Lsn, Landmark)> {
    tables.iter().filter_map(|(table, tracked)| Some((*table, tracked.as_ref()?.held, tracked.as_ref()?.landmark?)))
}

/// Reads the log between the slot and the positions, and confirms nothing, so that a later run would find the same.
pub fn check_last_transactions(
    instance: &Instance,
    slot: &Slot,
    confirmed: Lsn,
    tables: &[Standing<'_, Lsn>],
    stop: &Stop,
) -> Result<()> {
    let unconfirmed =
        Vec::from_iter(landmarks(tables).filter(|(_, held, landmark)| confirmed.max(landmark.after) < *held));
    let from = unconfirmed.iter().map(|(.., landmark)| landmark.after.max(confirmed)).min();
    let Some((from, until)) = from.zip(unconfirmed.iter().map(|(_, held, _)| *held).max()) else { return Ok(()) };
    let mut last = vec![None; unconfirmed.len()];
    let mut stream = Stream::open(instance, slot, from, stop)?;
    loop {
        stop.check()?;
        match stream.next()? {
            Piece::Message(Body([b'B', begin @ ..])) => {
                let Transaction { commit, micros, .. } = Transaction::read(Body(begin))?;
                for (last, (_, held, landmark)) in last.iter_mut().zip(&unconfirmed) {
                    *last = (landmark.after..*held).contains(&commit).then_some((commit, micros)).or(*last);
                }
                if commit >= until {
                    break;
                }
            }
            Piece::Sent { up_to, .. } if up_to >= until => break,
            Piece::Silence => stream.report(None, true)?,
            _ => {}
        }
    }
    Error::all(unconfirmed.iter().zip(last).filter_map(|((table, held, landmark), found)| {
        let expected = landmark.committed_at.filter(|_| landmark.after >= confirmed).map(|at| (landmark.after, at));
        (found != expected)
            .then(|| gap(table, *held, "this server's log has other transactions there, as after a restore"))
    }))
}
