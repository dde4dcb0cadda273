//! One attempt: the targets say what they hold, and the threads carry on from there until a stop or a fault.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use tenon_core::{Error, ErrorKind, Result, Stop, ignore_stop};

use super::watch::{Watcher, tables_have_changed};
use crate::deliver::{
    Closing, Commons, Deliverer, Lease, Mailroom, Pace, deliver_all, offer_rows, open_all, wait_for_fills,
};
use crate::guard::{bug, guard};
use crate::lane::{Inlet, Stage};
use crate::message::Parcel;
use crate::status::Trouble;
use crate::table::Table;
use crate::{Pipeline, per_table, queue};

/// A batch that waits behind more than this has left the cache.
const QUEUE_BYTES: usize = 2 << 20;
/// The waits of `hold` overlap only as far as the queues reach.
const HOLDING_QUEUE_BYTES: usize = 8 << 20;
/// How far one of several tables may fall behind the log before the others wait for it.
const SHARED_QUEUE_BYTES: usize = 64 << 20;

fn is_passing(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Transient | ErrorKind::Restart | ErrorKind::Replan)
}

impl Pipeline {
    /// With a `lease`, it reads just those partitions.
    pub(super) fn attempt(&mut self, lease: Option<Lease<'_>>, stop: &Stop) -> Result<()> {
        let began = Instant::now();
        let routes = &self.routes();
        let is_endless = self.targets().any(|target| target.endless);
        let places = self.tables.iter().flat_map(Table::outputs).map(|output| output.meter.number).collect();
        let ids = &Vec::from_iter(self.tables.iter().map(|table| table.output.id.clone()));
        let pauses = self.monitor.lock().pauses_tables;
        let mut stages = Stage::all_of(&self.tables, pauses);
        let Self { source, tables, rejects, monitor, reference_failure, plan, .. } = self;
        monitor.lock().is_flowing = false;
        let (mut tables, starts) = open_all(tables, source.as_mut(), lease)?;
        wait_for_fills(&mut tables, &starts, stop)?;
        offer_rows(&mut tables, &starts, source.as_mut(), stop)?;
        let totals = Vec::from_iter(starts.iter().enumerate().map(|(table, start)| {
            (monitor.is_watched && start.held().is_none()).then(|| source.estimate_rows(table, stop)).flatten()
        }));

        let commons = Commons { rejects, acknowledge: source.acknowledger()?.into(), stop };
        let deliverer = |(at, table)| Deliverer::new(table, &commons, Pace::of(at, ids.len(), plan.commit_interval));
        let mut deliverers = Vec::from_iter(tables.into_iter().enumerate().map(deliverer));
        let queue_bytes = if stages.len() > 1 { HOLDING_QUEUE_BYTES } else { QUEUE_BYTES };
        let is_shared = is_endless && ids.len() > 1;
        let mailroom = &Arc::new(Mailroom::new(ids.len(), if is_shared { SHARED_QUEUE_BYTES } else { queue_bytes }));
        let gate = is_shared.then(|| (mailroom.clone(), queue_bytes));
        let watcher = (pauses && !self.once).then(|| Watcher::new(plan, ids, monitor));
        let reference_failure = &**reference_failure;
        let monitor = &*monitor;

        let (delivered, earlier) = thread::scope(|scope| {
            let (first, mut queue) = queue::bounded(queue_bytes);
            let send = move |parcel: Parcel| first.send(parcel.memory_size(), parcel);
            let mut inlet = Inlet { send, routes, monitor, places, totals, is_endless, gate };
            let mut threads =
                Vec::from_iter(watcher.map(|watcher| scope.spawn(move || guard(|| watcher.run(began, stop)))));
            threads.push(scope.spawn(move || {
                let outcome = guard(|| source.run(&starts, &mut inlet, stop));
                // The first stage waits for loads that wait for the source to begin.
                if outcome.is_err() && !monitor.lock().has_source_begun {
                    stop.raise();
                }
                outcome.or_else(|error| monitor.confine(error, Trouble::Source))
            }));
            let last = stages.pop();
            for stage in stages {
                let (output, next) = queue::bounded(queue_bytes);
                let input = std::mem::replace(&mut queue, next);
                threads.push(scope.spawn(move || {
                    let forward = &mut |parcel: Parcel| output.send(parcel.memory_size(), parcel);
                    guard(|| stage.run(&input, forward, reference_failure, stop)).inspect_err(|_| stop.raise())
                }));
            }
            threads.push(scope.spawn(move || {
                let forward = &mut |parcel| mailroom.send(parcel);
                let outcome =
                    guard(|| last.map_or(Ok(()), |stage| stage.run(&queue, forward, reference_failure, stop)));
                mailroom.close(Closing::Orderly);
                outcome.inspect_err(|_| stop.raise())
            }));
            // It closes the mailroom before the stop is raised, so that a stop that stands for a failure reaches no target.
            let delivered = deliver_all(&mut deliverers, mailroom, monitor);
            stop.raise();
            let earlier = threads.into_iter().rev().map(|thread| thread.join().unwrap_or_else(|_| Err(bug())));
            (delivered, Vec::from_iter(earlier))
        });
        for deliverer in &mut deliverers {
            deliverer.close();
        }
        // If the targets have taken all that was read, a stop need not get over the source's passing fault.
        let is_spared = |error: &Error| is_passing(error) && self.replayable && self.halt.is_raised();
        let earlier =
            earlier.into_iter().filter_map(|outcome| ignore_stop(outcome).err().filter(|error| !is_spared(error)));
        let has_paused = monitor.lock().paused().any(|(target, _)| ids.contains(&target.id));
        match delivered.into_iter().chain(earlier).min_by_key(is_passing) {
            Some(error) => Err(error),
            None if has_paused => Err(tables_have_changed()),
            // A worker's attempt is followed by another, or by another worker's.
            None if lease.is_some() => Ok(()),
            None => per_table::for_each(deliverers, |mut deliverer| deliverer.finish_maintenance()).map(drop),
        }
    }
}
