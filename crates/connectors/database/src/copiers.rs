//! The threads that copy. Small tables go side by side, each over one connection. Large ones go one after another, each
//! over `copyWorkers`, and so keep no small one waiting.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::Scope;

use tenon_core::{Error, Result, lock};

use crate::copy::{Copier, Member};
use crate::{Blame, CopySettings, Point, Server, Tracked};

const SIDE_BY_SIDE: usize = 4;
const SMALL_ROWS: u64 = 50_000;

type Job<P> = Vec<Member<P>>;

pub(crate) struct Copied<P: Point> {
    /// The number of the group's leader.
    pub leader: usize,
    pub outcome: Result<Vec<Tracked<P>>>,
}

pub(crate) struct Copiers<P: Point> {
    jobs: mpsc::Sender<Job<P>>,
    results: mpsc::Receiver<Copied<P>>,
    /// How many groups have been sent, and not received back. Of those, some are done.
    pub outstanding: usize,
    done: Arc<AtomicUsize>,
}

impl<P: Point> Copiers<P> {
    /// The threads end once this is dropped, and the copier's stop is raised.
    pub fn spawn<'scope, S: Server<Point = P>>(
        scope: &'scope Scope<'scope, '_>,
        copier: Copier<'scope, S>,
        groups: usize,
    ) -> Self
    where
        P: 'scope,
    {
        let (jobs, unsorted) = mpsc::channel::<Job<P>>();
        let (finished, results) = mpsc::channel();
        let done = Arc::new(AtomicUsize::new(0));
        let counter = done.clone();
        let run = move |job: Job<P>, workers: Result<usize>| {
            let leader = job[0].number();
            let copy = || {
                let settings = CopySettings { workers: workers?, ..copier.settings };
                copier.stop.check().and_then(|()| Copier { settings, ..copier }.run(job))
            };
            // The reader of the log would wait for ever for a thread that had panicked.
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(copy))
                .unwrap_or_else(|_| Err(Error::failed("the snapshot ended early")));
            counter.fetch_add(1, Ordering::SeqCst);
            drop(finished.send(Copied { leader, outcome }));
        };
        let large = if groups > 1 {
            let (passed_on, large) = mpsc::channel();
            let unsorted = Arc::new(Mutex::new(unsorted));
            for _ in 0..groups.min(SIDE_BY_SIDE) {
                let (unsorted, passed_on, run) = (unsorted.clone(), passed_on.clone(), run.clone());
                scope.spawn(move || {
                    for job in std::iter::from_fn(|| lock(&unsorted).recv().ok()) {
                        match is_large(&copier, &job) {
                            Ok(true) => drop(passed_on.send(job)),
                            small => run(job, small.map(|_| 1)),
                        }
                    }
                });
            }
            large
        } else {
            unsorted
        };
        scope.spawn(move || large.into_iter().for_each(|job| run(job, Ok(copier.settings.workers))));
        Self { jobs, results, outstanding: 0, done }
    }

    pub fn send(&mut self, job: Job<P>) {
        self.outstanding += 1;
        drop(self.jobs.send(job));
    }

    pub fn done(&self) -> usize {
        self.done.load(Ordering::SeqCst)
    }

    /// Waits for one.
    pub fn receive(&mut self) -> Result<Copied<P>> {
        let copied = self.results.recv().map_err(|_| Error::failed("the snapshot ended early"))?;
        self.outstanding -= 1;
        self.done.fetch_sub(1, Ordering::SeqCst);
        Ok(copied)
    }
}

/// The server's statistics may be far out, so the rows are counted.
fn is_large<S: Server>(copier: &Copier<'_, S>, job: &Job<S::Point>) -> Result<bool> {
    let rows = SMALL_ROWS.min(copier.settings.chunk_rows);
    for table in job.iter().map(Member::table) {
        copier.stop.check()?;
        if copier.server.has_more_rows_than(table, rows, copier.stop).blame(table)? {
            return Ok(true);
        }
    }
    Ok(false)
}
