//! One attempt: the sinks say what they hold, and the threads carry on from there until a stop or a fault.

use std::thread;

use tenon_core::{Context, Error, ErrorKind, Partitions, Progress, Result, Share, Sink, Start, Stop, ignore_stop};

use crate::deliver::Deliverer;
use crate::idle::Idle;
use crate::outlet::Outlet;
use crate::run::{bug, guard};
use crate::stage::{Inlet, join};
use crate::{Pipeline, queue};

/// A batch that waits behind more than this has left the cache.
const QUEUE_BYTES: usize = 2 << 20;
/// The waits of `hold` overlap only as far as the queues reach.
const HOLDING_QUEUE_BYTES: usize = 8 << 20;

impl Pipeline {
    /// With a `lease`, it reads just those partitions, as a worker of that group.
    pub(crate) fn attempt(&mut self, lease: Option<(&str, &Partitions)>, stop: &Stop) -> Result<()> {
        let starts = self.recover(lease)?;
        let totals = Vec::from_iter(starts.iter().enumerate().map(|(table, start)| {
            (self.monitor.is_watched && held(start).is_none()).then(|| self.source.estimate_rows(table, stop)).flatten()
        }));
        let mut idle = Vec::from_iter(starts.iter().map(|_| Idle));
        let mut outlets = Vec::new();
        let parts = self.sinks.iter_mut().zip(&mut idle).zip(&mut self.repairers).zip(&self.chains);
        for (table, (((sink, idle), repairer), chain)) in parts.enumerate() {
            let (start, name) = (&starts[table], self.targets[table].name.as_str());
            let sink: &mut dyn Sink = if is_idle(start.share.as_ref()) { idle } else { sink.as_mut() };
            let leader = chain.feeder.as_ref().map(|feeder| feeder.leader);
            // A mirror is of no use to a target that is copied afresh.
            let held = held(start).filter(|_| leader.is_none_or(|leader| held(&starts[leader]).is_some()));
            if let Some(feeder) = &chain.feeder {
                feeder.load(held.map(|_| &mut *sink as &mut dyn Sink)).within(name)?;
            }
            repairer.iter_mut().for_each(|repairer| repairer.begin(chain, held));
            // What a worker finds may be only the offsets of others.
            let held = held.filter(|_| start.share.is_none());
            outlets.push(Outlet::new(sink, name, self.monitor.target(table), held, leader, repairer.as_mut()));
        }
        let acknowledge = self.source.acknowledger()?;
        let mut deliverer =
            Deliverer { outlets, stop, rejects: &mut self.rejects, acknowledge, interval: self.commit_interval };
        let (source, chains, monitor, reference_failure) =
            (&mut self.source, &self.chains, &self.monitor, &*self.reference_failure);
        let stages = chains.iter().map(|chain| chain.stages.len()).max().unwrap_or(0);
        let queue_bytes = if stages > 1 { HOLDING_QUEUE_BYTES } else { QUEUE_BYTES };
        let outcomes = thread::scope(|scope| {
            let (inlet, mut queue) = queue::bounded(queue_bytes);
            let read = move || guard(|| source.run(&starts, &mut Inlet { queue: inlet, monitor, totals }, stop));
            let mut threads = vec![scope.spawn(read)];
            for stage in 0..stages {
                let (output, next) = queue::bounded(queue_bytes);
                let input = std::mem::replace(&mut queue, next);
                let work = move || {
                    guard(|| join(chains.clone(), stage, &input, &output, reference_failure, stop))
                        .inspect_err(|_| stop.raise())
                };
                threads.push(scope.spawn(work));
            }
            let delivered = guard(|| deliverer.run(&queue));
            // Closed before the stop is raised, so that a stop that stands for a failure reaches no sink.
            drop(queue);
            stop.raise();
            let earlier = threads.into_iter().rev().map(|thread| thread.join().unwrap_or_else(|_| Err(bug())));
            Vec::from_iter([delivered].into_iter().chain(earlier))
        });
        deliverer.outlets.iter_mut().for_each(Outlet::close);
        // If the sinks have taken all that was read, a stop need not get over the source's passing fault.
        let is_spared = |at: usize, error: &Error| {
            at > 0 && error.kind() == ErrorKind::Transient && self.replayable && self.halt.is_raised()
        };
        let errors = outcomes
            .into_iter()
            .enumerate()
            .filter_map(|(at, outcome)| ignore_stop(outcome).err().filter(|error| !is_spared(at, error)));
        errors.min_by_key(|error| error.kind() == ErrorKind::Transient).map_or(Ok(()), Err)
    }

    fn recover(&mut self, lease: Option<(&str, &Partitions)>) -> Result<Vec<Start>> {
        let shares = Vec::from_iter(
            self.topics.iter().map(|topics| lease.map(|(group, leased)| Share::new(group, leased, topics))),
        );
        for ((sink, target), share) in self.sinks.iter_mut().zip(&self.targets).zip(&shares) {
            sink.fence(share.as_ref()).within(&target.name)?;
        }
        let starts = self.sinks.iter_mut().zip(&self.targets).zip(shares).map(|((sink, target), share)| {
            let progress = if is_idle(share.as_ref()) { None } else { recover(sink.as_mut()).within(&target.name)? };
            Ok(Start { progress, mode: target.contract.write_mode, share })
        });
        starts.collect()
    }
}

fn is_idle(share: Option<&Share>) -> bool {
    share.is_some_and(|share| share.partitions.is_empty())
}

fn held(start: &Start) -> Option<&Progress> {
    start.progress.as_ref().filter(|held| **held != Progress::default())
}

/// To the source, a target that awaits a resync holds nothing.
fn recover(sink: &mut dyn Sink) -> Result<Option<Progress>> {
    match sink.recover()? {
        Some(progress) if progress.resync => sink.replace().map(|()| Some(Progress::default())),
        progress => Ok(progress),
    }
}
