//! Moves each group of tables between the copiers and this thread, which follows the log for all the rest.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use tenon_core::{Feed, Result, Stop, lock};

use crate::cascade::Cascades;
use crate::changes::{Backlog, Emit};
use crate::copiers::{Copied, Copiers};
use crate::copy::{Copier, Member};
use crate::follow::Follower;
use crate::live::Live;
use crate::{Changes, CopySettings, Server, Tracked, group};

/// The log is opened again for the tables that have been copied, so those that come in a stream join it in batches.
const BATCH_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Capture<'a, S: Server> {
    pub server: &'a S,
    pub settings: CopySettings,
    /// Whether to stop on catching up.
    pub once: bool,
    pub backlog: &'a Backlog<S::Point>,
    pub cascades: &'a mut Cascades<S::Point>,
    pub following: Vec<Tracked<S::Point>>,
    pub waiting: Vec<Vec<Member<S::Point>>>,
    pub stop: &'a Stop,
}

impl<S: Server> Capture<'_, S> {
    pub fn run(mut self, feed: &mut dyn Feed) -> Result<()> {
        let gate = feed.gate();
        let feed = &Mutex::new(feed);
        let emit = |table, event| lock(feed).send(table, event);
        let emit_copied = |table, event| {
            gate(table);
            emit(table, event)
        };
        let copy_stop = self.stop.child();
        let copier = Copier { server: self.server, settings: self.settings, emit: &emit_copied, stop: &copy_stop };
        let groups = self.waiting.len() + self.following.iter().filter(|tracked| !tracked.table.is_followed()).count();
        let outcome = thread::scope(|scope| {
            let outcome = self.alternate(Copiers::spawn(scope, copier, groups), feed, &emit);
            copy_stop.raise();
            outcome
        });
        self.server.end_copies();
        outcome
    }

    fn alternate(&mut self, mut copiers: Copiers<S::Point>, feed: &Mutex<&mut dyn Feed>, emit: Emit<'_>) -> Result<()> {
        loop {
            while let Some(due) = group::due_for_copy(&self.following) {
                let members = self.following.drain(due).map(|tracked| Member::Tracked(tracked.into()));
                self.waiting.push(members.collect());
            }
            for job in self.waiting.drain(..) {
                for member in &job {
                    self.cascades.forget(member.number());
                }
                copiers.send(job);
            }
            // A run that is to end has no hurry, and reads the log once.
            if copiers.done() > 0 || (copiers.outstanding > 0 && (self.once || self.following.is_empty())) {
                match copiers.receive()? {
                    Copied { outcome: Ok(group), .. } => {
                        self.following.extend(group.into_iter().map(Tracked::unconfirmed))
                    }
                    Copied { leader, outcome: Err(error) } => lock(feed).fail(leader, error)?,
                }
                if copiers.outstanding == 0 {
                    self.server.end_copies();
                }
                continue;
            }
            let began = Instant::now();
            let has_batch =
                || copiers.done() > 0 && (copiers.done() == copiers.outstanding || began.elapsed() > BATCH_WAIT);
            if self.follow(&has_batch, emit)? || self.stop.is_raised() {
                return Ok(());
            }
        }
    }

    /// Returns whether there is nothing more to do.
    fn follow(&mut self, is_interrupted: &dyn Fn() -> bool, emit: Emit<'_>) -> Result<bool> {
        let Self { server, stop, .. } = *self;
        // Taken after the copies, so that the replay covers whatever changed under them.
        let until = self.once.then(|| server.now(stop)).transpose()?;
        let present = Live::new(server, stop);
        if S::HIDES_CASCADES {
            self.cascades.read_graphs(&mut self.following, &present)?;
        }
        let Some(mut changes) = Changes::new(&mut self.following, emit) else { return Ok(true) };
        changes.backlog = Some(self.backlog);
        changes.present = Some(&present);
        changes.cascades = std::mem::take(self.cascades);
        let mut follower = Follower::new(server, changes, until, is_interrupted, stop);
        let is_caught_up = follower.run();
        *self.cascades = follower.changes.cascades;
        is_caught_up
    }
}
