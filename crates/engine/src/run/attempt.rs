//! One attempt: the targets say what they hold, and the threads carry on from there until a stop or a fault.

use std::thread;

use tenon_core::{Error, ErrorKind, Result, Stop, ignore_stop};

use super::guard::{bug, guard};
use crate::deliver::{Deliverer, Lease, offer_rows, open_all, wait_for_fills};
use crate::lane::{Inlet, Stage};
use crate::message::Parcel;
use crate::{Pipeline, queue};

/// A batch that waits behind more than this has left the cache.
const QUEUE_BYTES: usize = 2 << 20;
/// The waits of `hold` overlap only as far as the queues reach.
const HOLDING_QUEUE_BYTES: usize = 8 << 20;

fn is_passing(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Transient | ErrorKind::Restart | ErrorKind::Replan)
}

impl Pipeline {
    /// With a `lease`, it reads just those partitions.
    pub(super) fn attempt(&mut self, lease: Option<Lease<'_>>, stop: &Stop) -> Result<()> {
        let routes = &self.routes();
        let is_endless = self.targets().any(|target| target.endless);
        let stages = Stage::all_of(&self.tables);
        let Self { source, tables, rejects, monitor, reference_failure, .. } = self;
        let (mut tables, starts) = open_all(tables, source.as_ref(), lease)?;
        wait_for_fills(&mut tables, &starts, stop)?;
        offer_rows(&mut tables, &starts, source.as_mut(), stop)?;
        let totals = Vec::from_iter(starts.iter().enumerate().map(|(table, start)| {
            (monitor.is_watched && start.held().is_none()).then(|| source.estimate_rows(table, stop)).flatten()
        }));
        let acknowledge = source.acknowledger()?;
        let mut deliverer = Deliverer { tables, routes, rejects, acknowledge, interval: self.commit_interval, stop };
        let queue_bytes = if stages.len() > 1 { HOLDING_QUEUE_BYTES } else { QUEUE_BYTES };
        let reference_failure = &**reference_failure;
        let outcomes = thread::scope(|scope| {
            let (first, mut queue) = queue::bounded(queue_bytes);
            let send = move |parcel: Parcel| first.send(parcel.memory_size(), parcel);
            let mut inlet = Inlet { send, routes, monitor, totals, is_endless };
            let mut threads = vec![scope.spawn(move || {
                let outcome = guard(|| source.run(&starts, &mut inlet, stop));
                // The first stage waits for loads that wait for the source to begin.
                if outcome.is_err() && !inlet.monitor.lock().has_source_begun {
                    stop.raise();
                }
                outcome
            })];
            for stage in stages {
                let (output, next) = queue::bounded(queue_bytes);
                let input = std::mem::replace(&mut queue, next);
                threads.push(scope.spawn(move || {
                    guard(|| stage.run(&input, &output, reference_failure, stop)).inspect_err(|_| stop.raise())
                }));
            }
            let delivered = guard(|| deliverer.run(&queue));
            // Closed before the stop is raised, so that a stop that stands for a failure reaches no target.
            drop(queue);
            stop.raise();
            let earlier = threads.into_iter().rev().map(|thread| thread.join().unwrap_or_else(|_| Err(bug())));
            Vec::from_iter([delivered].into_iter().chain(earlier))
        });
        deliverer.close();
        // If the targets have taken all that was read, a stop need not get over the source's passing fault.
        let is_spared =
            |at: usize, error: &Error| at > 0 && is_passing(error) && self.replayable && self.halt.is_raised();
        let errors = outcomes
            .into_iter()
            .enumerate()
            .filter_map(|(at, outcome)| ignore_stop(outcome).err().filter(|error| !is_spared(at, error)));
        match errors.min_by_key(is_passing) {
            Some(error) => Err(error),
            // A worker's attempt is followed by another, or by another worker's.
            None if lease.is_some() => Ok(()),
            None => deliverer.finish_maintenance(),
        }
    }
}
