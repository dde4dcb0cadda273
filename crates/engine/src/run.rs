//! The threads of a run, and the one place that decides whether to try again.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use tenon_core::{Backoff, Context, Error, ErrorKind, Progress, Result, Sink, Start, ignore_stop};

use crate::deliver::Deliverer;
use crate::outlet::Outlet;
use crate::stage::{Inlet, join};
use crate::summary::TargetSummary;
use crate::{Pipeline, Summary, queue};

const QUEUE_BYTES: usize = 8 << 20;
/// A run that is meant to end gives up after this many retries in a row, which take about a minute.
const RETRIES_OF_A_FINITE_RUN: u32 = 8;
/// An attempt that lasts this long has got over the last fault.
const HEALTHY: Duration = Duration::from_secs(120);

impl Pipeline {
    /// Runs until the source ends or the stop is raised. `once` says that an endless source will end by itself.
    pub fn run(mut self, once: bool) -> (Summary, Result<()>) {
        let mut summary = Summary::default();
        for (target, chain) in self.targets.iter().zip(&self.chains) {
            let steps = chain.steps.iter().map(|step| step.join.settings().table.value.clone()).collect();
            summary.targets.push(TargetSummary { name: target.name.clone(), steps, ..Default::default() });
        }
        let (mut loaders, halt, reference_failure) =
            (std::mem::take(&mut self.loaders.0), self.halt.clone(), OnceLock::new());

        let outcome = thread::scope(|scope| {
            for loader in &mut loaders {
                scope.spawn(|| {
                    if let Err(error) = ignore_stop(guard(|| loader.run(&halt))) {
                        reference_failure.get_or_init(|| error);
                        halt.raise();
                    }
                });
            }
            let outcome = guard(|| self.retry(once, &mut summary.targets, &reference_failure));
            halt.raise();
            outcome
        });
        summary.references = loaders.into_iter().map(|loader| loader.demand.summary).collect();
        (summary, reference_failure.into_inner().map_or(ignore_stop(outcome), Err))
    }

    fn retry(&mut self, once: bool, targets: &mut [TargetSummary], reference_failure: &OnceLock<Error>) -> Result<()> {
        let is_finite = once || self.targets.iter().all(|target| !target.endless);
        let committed = |targets: &[TargetSummary]| targets.iter().map(|target| target.counts.read).sum::<u64>();
        let mut backoff = Backoff::default();
        loop {
            let (started, before) = (Instant::now(), committed(targets));
            let error = match self.attempt(targets, reference_failure) {
                Err(error) if error.kind() == ErrorKind::Transient => error,
                outcome => return outcome,
            };
            if committed(targets) > before || started.elapsed() > HEALTHY {
                backoff = Backoff::default();
            }
            if !self.replayable || self.halt.is_raised() || (is_finite && backoff.attempts() == RETRIES_OF_A_FINITE_RUN)
            {
                return Err(error);
            }
            let wait = backoff.next_wait();
            tracing::warn!("{error}; trying again in {wait:.1?}");
            self.halt.sleep(wait)?;
        }
    }

    fn attempt(&mut self, targets: &mut [TargetSummary], reference_failure: &OnceLock<Error>) -> Result<()> {
        self.sinks.iter_mut().zip(&self.targets).try_for_each(|(sink, target)| sink.fence().within(&target.name))?;
        let starts = self.sinks.iter_mut().zip(&self.targets).map(|(sink, target)| {
            Ok(Start { progress: recover(sink.as_mut()).within(&target.name)?, mode: target.contract.write_mode })
        });
        let starts = starts.collect::<Result<Vec<_>>>()?;

        // A stream that cannot be replayed has no next attempt, and waits for input under the run's own stop.
        let stop = &if self.replayable { self.halt.child() } else { self.halt.clone() };
        let mut outlets = Vec::new();
        let parts = self.sinks.iter_mut().zip(targets).zip(&mut self.repairers).zip(&self.chains);
        for (table, (((sink, summary), repairer), chain)) in parts.enumerate() {
            let leader = chain.feeder.as_ref().map(|feeder| feeder.leader);
            // A mirror is of no use to a target that is copied afresh.
            let held = held(&starts[table]).filter(|_| leader.is_none_or(|leader| held(&starts[leader]).is_some()));
            if let Some(feeder) = &chain.feeder {
                feeder.load(held.map(|_| sink.as_mut() as &mut dyn Sink)).within(&summary.name)?;
            }
            repairer.iter_mut().for_each(|repairer| repairer.begin(chain, held));
            outlets.push(Outlet::new(sink.as_mut(), summary, held, leader, repairer.as_mut()));
        }
        let acknowledge = self.source.acknowledger()?;
        let mut deliverer =
            Deliverer { outlets, stop, rejects: &mut self.rejects, acknowledge, interval: self.commit_interval };
        let (source, chains) = (&mut self.source, &self.chains);
        let outcomes = thread::scope(|scope| {
            let (inlet, mut queue) = queue::bounded(QUEUE_BYTES);
            let mut threads = vec![scope.spawn(move || guard(|| source.run(&starts, &mut Inlet(inlet), stop)))];
            for stage in 0..chains.iter().map(|chain| chain.stages.len()).max().unwrap_or(0) {
                let (output, next) = queue::bounded(QUEUE_BYTES);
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
        // If the sinks have taken all that was read, a stop need not get over the source's passing fault.
        let is_spared = |at: usize, error: &Error| {
            at > 0 && error.kind() == ErrorKind::Transient && self.replayable && self.halt.is_raised()
        };
        let errors = outcomes
            .into_iter()
            .enumerate()
            .filter_map(|(at, outcome)| ignore_stop(outcome).err().filter(|error| !is_spared(at, error)));
        errors.min_by_key(|error| error.kind() == ErrorKind::Transient).map_or(Ok(()), Err)?;
        drop(deliverer);
        self.sinks.iter_mut().zip(&self.targets).try_for_each(|(sink, target)| sink.maintain(true).within(&target.name))
    }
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

/// A thread that panicked must not leave the others waiting for it.
fn guard(work: impl FnOnce() -> Result<()>) -> Result<()> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(bug()))
}

fn bug() -> Error {
    Error::failed("internal error").with_help("this is a bug in Tenon; what was committed is intact")
}
