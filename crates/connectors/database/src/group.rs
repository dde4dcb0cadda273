//! A table and those that it follows. They lie side by side, the leader first, and go from thread to thread together,
//! so that no row of the leader is sent while a followed table stands elsewhere in the log.

use std::ops::Range;

use crate::{Point, Table, Tracked};

pub fn ranges<'a>(tables: impl Iterator<Item = &'a Table>) -> Vec<Range<usize>> {
    let mut groups: Vec<Range<usize>> = Vec::new();
    for (at, table) in tables.enumerate() {
        match groups.last_mut().filter(|_| table.is_followed()) {
            Some(group) => group.end += 1,
            None => groups.push(at..at + 1),
        }
    }
    groups
}

/// A mirror is committed after its target, so a run may have to read the log for it alone at first.
pub fn is_in_step<P: Point>(group: &[Tracked<P>]) -> bool {
    group[1..].iter().all(|followed| followed.held.covers(&group[0].held))
}

/// The first that should go to the copier.
pub fn due_for_copy<P: Point>(tables: &[Tracked<P>]) -> Option<Range<usize>> {
    let is_due = |group: &[Tracked<P>]| {
        group.iter().any(Tracked::is_outdated) || (group[0].is_ready_to_copy() && is_in_step(group))
    };
    ranges(tables.iter().map(|tracked| &tracked.table)).into_iter().find(|group| is_due(&tables[group.clone()]))
}
