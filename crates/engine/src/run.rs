//! The threads of a run, and the one place that decides whether to try again.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use tenon_core::{Backoff, Context, Error, ErrorKind, Event, Feed, Result, Start, Stop};

use crate::deliver::{Deliverer, Delivery, Outlet};
use crate::enrich::Chain;
use crate::queue::{self, End, Received};
use crate::summary::{Counts, TargetSummary};
use crate::{Pipeline, Summary};

const QUEUE_BYTES: usize = 16 << 20;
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
        summary.references = loaders.into_iter().map(|loader| loader.summary).collect();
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
        let starts = self.sinks.iter_mut().zip(&self.targets).map(|(sink, target)| {
            Ok(Start { progress: sink.recover().within(&target.name)?, mode: target.contract.write_mode })
        });
        let starts = starts.collect::<Result<Vec<_>>>()?;

        // A stream that cannot be replayed has no next attempt, and waits for input under the run's own stop.
        let stop = &if self.replayable { self.halt.child() } else { self.halt.clone() };
        let ((to_join, from_source), (to_sinks, from_join)) =
            (queue::bounded(QUEUE_BYTES), queue::bounded(QUEUE_BYTES));
        let outlets =
            self.sinks.iter_mut().zip(targets).map(|(sink, summary)| Outlet::new(sink.as_mut(), summary)).collect();
        let mut deliverer = Deliverer { outlets, dead_letter: &mut self.dead_letter, interval: self.commit_interval };
        let (source, chains) = (&mut self.source, &self.chains);
        let outcomes = thread::scope(|scope| {
            let reading = scope.spawn(move || guard(|| source.run(&starts, &mut Inlet(to_join), stop)));
            let joining = scope.spawn(move || {
                guard(|| join(chains, &from_source, &to_sinks, reference_failure, stop)).inspect_err(|_| stop.raise())
            });
            let delivered = guard(|| deliverer.run(&from_join));
            // Closed before the stop is raised, so that a stop that stands for a failure reaches no sink.
            drop(from_join);
            stop.raise();
            [delivered, joining.join().unwrap_or_else(|_| Err(bug())), reading.join().unwrap_or_else(|_| Err(bug()))]
        });
        let errors = outcomes.into_iter().filter_map(|outcome| ignore_stop(outcome).err());
        errors.min_by_key(|error| error.kind() == ErrorKind::Transient).map_or(Ok(()), Err)
    }
}

struct Inlet(End<(usize, Event)>);

impl Feed for Inlet {
    fn send(&mut self, table: usize, event: Event) -> Result<()> {
        let bytes = match &event {
            Event::Changes(batch) if batch.is_empty() => return Ok(()),
            Event::Counted { count: 0, .. } => return Ok(()),
            event => event.memory_size(),
        };
        self.0.send((table, event), bytes)
    }
}

fn join(
    chains: &[Chain],
    input: &End<(usize, Event)>,
    output: &End<Delivery>,
    reference_failure: &OnceLock<Error>,
    stop: &Stop,
) -> Result<()> {
    chains.iter().try_for_each(|chain| chain.wait_for_references(stop))?;
    loop {
        let (table, event) = match input.receive(Stop::POLL) {
            _ if reference_failure.get().is_some() => return Err(Error::stopped()),
            Received::Item(item) => item,
            Received::Nothing => continue,
            Received::Closed => return Ok(()),
        };
        let (event, counts) = match event {
            Event::Changes(batch) => {
                chains[table].apply(batch, stop).map(|(batch, counts)| (Event::Changes(batch), counts))?
            }
            other => (other, Counts::default()),
        };
        let bytes = event.memory_size();
        output.send(Delivery { table, event, counts }, bytes)?;
    }
}

fn ignore_stop(outcome: Result<()>) -> Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::Stopped { Ok(()) } else { Err(error) })
}

/// A thread that panicked must not leave the others waiting for it.
fn guard(work: impl FnOnce() -> Result<()>) -> Result<()> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(bug()))
}

fn bug() -> Error {
    Error::failed("internal error").with_help("this is a bug in Tenon; what was committed is intact")
}
