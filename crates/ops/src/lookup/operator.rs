//! One step of `enrich` at run time: its cold start, and what it does about misses.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use arrow_array::Int64Array;
use arrow_buffer::BooleanBuffer;
use tenon_core::{
    Batch, Detail, Error, JoinedStep, JoinedTable, Message, Outbox, Reshape, Result, Shape, Stop, now_millis,
};

use super::ask::Asker;
use super::join::Selected;
use super::on_miss::{OnMiss, Retry, resend};
use super::settings::ColdStart;
use super::{Against, Join, Matches, Slot, Stale};
use crate::{Lineage, LookAhead, Operator, Outcome, Pass, View};

/// A batch that is held is probed again at most this often, however busy its reference is.
const HOLD_PACE: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub struct Lookup {
    pub join: Arc<Join>,
    pub slot: Arc<Slot>,
    /// Set if the reference is asked for keys that miss.
    pub asker: Option<Arc<Mutex<Asker>>>,
    /// Whether its reference is a stream of changes.
    pub is_live: bool,
    pub cold_start: ColdStart,
    pub on_miss: OnMiss,
    /// For notifications that cannot wait for the sink's transaction, or have none to join.
    pub outbox: Option<Arc<dyn Outbox>>,
    /// When the first batch arrived.
    pub waiting_since: Arc<OnceLock<Instant>>,
}

impl Lookup {
    fn probe(&self, batch: &Batch, stop: &Stop) -> Result<Matches> {
        if let ColdStart::WaitAtMost(longest) = self.cold_start {
            self.slot.wait_for_change(0, Some(*self.waiting_since.get_or_init(Instant::now) + longest), stop)?;
        }
        if self.slot.is_ready() {
            return self.probe_and_ask(batch, false, stop);
        }
        self.slot.mark(Stale::ALL);
        self.join.probe(batch, if self.cold_start == ColdStart::Drop { Against::AllDropped } else { Against::AllMiss })
    }

    fn probe_and_ask(&self, batch: &Batch, is_settled: bool, stop: &Stop) -> Result<Matches> {
        if self.slot.window().is_some() {
            return self.slot.probe_in_window(&self.join, batch, self.on_miss.hold().is_none(), stop);
        }
        // A topic's next record may change what a search has found, and not only mend a miss.
        if let Some(asker) = self.asker.as_ref().filter(|_| self.is_live && self.join.settings().is_sorted()) {
            let all = BooleanBuffer::new_set(batch.len());
            asker.lock().unwrap_or_else(PoisonError::into_inner).ask(&self.slot, &self.join, batch, &all, stop)?;
        }
        let probe = || self.slot.with_image(is_settled, |image| self.join.probe(batch, image));
        let version = self.slot.version();
        let matches = probe()?;
        let Some(asker) = self.asker.as_ref().filter(|_| matches.unanswered.count_set_bits() > 0) else {
            return Ok(matches);
        };
        let mut asker = asker.lock().unwrap_or_else(PoisonError::into_inner);
        asker.ask(&self.slot, &self.join, batch, &matches.unanswered, stop)?;
        if self.slot.version() == version { Ok(matches) } else { probe() }
    }

    /// Probes until every event has hit or passed its deadline.
    fn hold(&self, batch: &Batch, stop: &Stop) -> Result<Matches> {
        let deadlines = batch.details.numbers(Detail::Deadline);
        loop {
            let version = self.slot.version();
            let matches = self.probe(batch, stop)?;
            let last = matches.unanswered.set_indices().filter_map(&deadlines).max();
            match last.and_then(|last| u64::try_from(last - now_millis()).ok()) {
                None | Some(0) => return Ok(matches),
                Some(left) => {
                    self.slot.wait_for_change(version, Some(Instant::now() + Duration::from_millis(left)), stop)?
                }
            }
            stop.sleep(HOLD_PACE)?;
        }
    }

    /// Returns those that are left to the sink's transaction.
    fn notify(&self, batch: &Batch, matches: &Matches) -> Result<Vec<Message>> {
        let Some(notify) = self.on_miss.notify.as_ref().filter(|_| matches.unanswered.count_set_bits() > 0) else {
            return Ok(Vec::new());
        };
        let messages = notify.messages(&self.join.key_texts(batch, &matches.unanswered)?);
        match &self.outbox {
            Some(outbox) => outbox.publish(&messages).map(|()| Vec::new()),
            None => Ok(messages),
        }
    }

    fn join_event(&self, batch: Batch, stop: &Stop) -> Result<(Batch, Outcome)> {
        if self.on_miss.hold().is_some() {
            let mut matches = self.hold(&batch, stop)?;
            // Only now may the records go that these events have needed.
            if self.slot.window().is_some() && self.slot.is_ready() {
                matches = self.slot.probe_in_window(&self.join, &batch, true, stop)?;
            }
            return self.join.merge(batch, matches, None);
        }
        let matches = self.probe(&batch, stop)?;
        let mut messages = self.notify(&batch, &matches)?;
        let resent = match self.on_miss.retry {
            Some(Retry::Resend { interval, max_wait }) => {
                Some(resend(&batch, &matches.unanswered, interval, max_wait, &mut messages))
            }
            _ => None,
        };
        let (batch, outcome) = self.join.merge(batch, matches, resent.as_ref())?;
        Ok((batch, Outcome { messages, ..outcome }))
    }
}

impl fmt::Display for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "reference {}", self.join.settings().table)
    }
}

impl Operator for Lookup {
    fn output(&self) -> Shape {
        self.join.output()
    }

    fn lineage(&self) -> Lineage {
        let settings = self.join.settings();
        let lineage = settings.lineage(self.join.written_columns().map(|column| column.name.clone()).collect());
        let origin = |column: &Selected| format!("enrich {}.{}", settings.table, column.reference.name());
        let origins = self.join.written_columns().map(origin).collect();
        // A repair keeps up with a live reference, but lags a query or a file by its `refresh`.
        Lineage { may_lag: !(self.is_live && lineage.is_repaired), origins, ..lineage }
    }

    fn apply(&self, batch: Batch, pass: Pass<'_>) -> Result<(Batch, Outcome)> {
        if pass.view == View::AsOfEvent && !pass.explains_misses {
            return self.join_event(batch, pass.stop);
        }
        if !self.slot.is_ready() {
            return Err(Error::failed("it has not been loaded"));
        }
        let is_settled = pass.view == View::Settled;
        let matches = self.probe_and_ask(&batch, is_settled, pass.stop)?;
        let explain = || self.slot.with_image(is_settled, |image| self.join.explain_misses(&batch, &matches, image));
        let misses = pass.explains_misses.then(explain).transpose()?.unwrap_or_default();
        let (batch, outcome) = self.join.merge(batch, matches, None)?;
        Ok((batch, Outcome { misses, ..outcome }))
    }

    fn reshape(&self, change: &Reshape) -> Result<Arc<dyn Operator>> {
        let mut gone = change.dropped.iter().chain(change.renamed.iter().map(|(from, _)| from));
        if let Some(name) = gone.find(|name| self.join.settings().on.iter().any(|pair| pair.event.value == **name)) {
            return Err(Error::failed(format!("`{name}`, which `on` names, was dropped or renamed")));
        }
        let join = Arc::new(self.join.with_input(&Shape::Rows(change.schema.clone()))?);
        Ok(Arc::new(Self { join, ..self.clone() }))
    }

    fn prepare(&self, stop: &Stop) -> Result<()> {
        if let Some(outbox) = &self.outbox {
            outbox.prepare()?;
        }
        if self.cold_start == ColdStart::Wait { self.slot.wait_until_ready(stop) } else { Ok(()) }
    }

    fn slot(&self) -> Option<&Arc<Slot>> {
        Some(&self.slot)
    }

    fn as_sql(&self, table: JoinedTable) -> Option<JoinedStep> {
        self.join.as_sql(table)
    }

    fn as_look_ahead(&self) -> Option<&dyn LookAhead> {
        self.on_miss.hold().map(|_| self as &dyn LookAhead)
    }
}

impl LookAhead for Lookup {
    /// Asks for the keys that miss, and gives each event its deadline.
    fn look_ahead(&self, batch: &mut Batch, stop: &Stop) -> Result<()> {
        if self.on_miss.notify.is_some() {
            self.notify(batch, &self.probe(batch, stop)?)?;
        }
        let max_wait = self.on_miss.hold().unwrap_or_default().as_millis() as i64;
        let now = now_millis();
        let times = (0..batch.len()).map(batch.details.numbers(Detail::Time));
        let deadlines: Int64Array = times.map(|time| Some(time?.min(now) + max_wait)).collect();
        batch.details.set(Detail::Deadline, Arc::new(deadlines));
        Ok(())
    }
}
