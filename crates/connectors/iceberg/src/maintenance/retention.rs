//! Which snapshots are due to expire.
//!
//! Those of other engines follow the retention policy of the table spec. Ours come too often for its five days, since
//! every commit and query reads the list of them, so they have a shorter default.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use iceberg::spec::{MAIN_BRANCH, Snapshot, SnapshotRetention, TableMetadata};

use crate::catalog::{References, ancestors_of};
use crate::position::is_ours;
use crate::properties::Lookup;
use crate::settings::Maintenance;

const HOUR: i64 = 3_600_000;
const OWN_AGE: i64 = 24 * HOUR;
const OTHERS_AGE: i64 = 5 * 24 * HOUR;
/// So that a table that is seldom written has a history too.
const FEWEST_OWN: usize = 100;
const FOREVER: i64 = i64::MAX;

#[derive(Default)]
pub struct Due {
    pub snapshots: BTreeSet<i64>,
    /// The names of branches and tags.
    pub references: Vec<String>,
}

impl Due {
    pub fn is_empty(&self) -> bool {
        self.snapshots.is_empty() && self.references.is_empty()
    }
}

/// What a branch or tag sets, or else its table. Ages are in milliseconds.
struct Policy {
    count: Option<usize>,
    age: Option<i64>,
    reference_age: Option<i64>,
}

impl Policy {
    fn of(retention: Option<&SnapshotRetention>, metadata: &TableMetadata) -> Self {
        let (count, age, reference_age) = match retention {
            Some(&SnapshotRetention::Branch { min_snapshots_to_keep, max_snapshot_age_ms, max_ref_age_ms }) => {
                (min_snapshots_to_keep.map(i64::from), max_snapshot_age_ms, max_ref_age_ms)
            }
            Some(&SnapshotRetention::Tag { max_ref_age_ms }) => (None, None, max_ref_age_ms),
            None => (None, None, None),
        };
        let or_table = |own: Option<i64>, name| own.or(metadata.properties().number(name)).filter(|value| *value >= 0);
        Self {
            count: or_table(count, "history.expire.min-snapshots-to-keep").map(|count| count as usize),
            age: or_table(age, "history.expire.max-snapshot-age-ms"),
            reference_age: or_table(reference_age, "history.expire.max-ref-age-ms"),
        }
    }
}

/// For each snapshot, the longest that any rule keeps it.
#[derive(Default)]
struct Lives(HashMap<i64, i64>);

impl Lives {
    fn extend(&mut self, snapshot: &Snapshot, life: i64) {
        let longest = self.0.entry(snapshot.snapshot_id()).or_insert(life);
        *longest = life.max(*longest);
    }

    fn of_branch(&mut self, metadata: &TableMetadata, head: Option<i64>, policy: &Policy, counts_ours: bool) {
        let mut newest = Vec::from_iter(ancestors_of(metadata, head).take(policy.count.unwrap_or(1).max(1)));
        // Ours stay above another's, which would otherwise be cut off and no longer count.
        while newest.pop_if(|oldest| is_ours(oldest) && !counts_ours).is_some() {}
        for (place, snapshot) in ancestors_of(metadata, head).enumerate() {
            match is_ours(snapshot) {
                _ if place < newest.len() => self.extend(snapshot, FOREVER),
                true if !counts_ours => {}
                true => self.extend(snapshot, policy.age.unwrap_or(0)),
                false => self.extend(snapshot, policy.age.unwrap_or(OTHERS_AGE)),
            }
        }
    }

    /// Any snapshot from before a gap in the history of `main` may have been on it, whichever branch has it too.
    fn of_lost_past(&mut self, metadata: &TableMetadata, main: &Policy) {
        let oldest = ancestors_of(metadata, metadata.current_snapshot_id()).last();
        let gap = oldest.filter(|oldest| oldest.parent_snapshot_id().is_some()).map(|oldest| oldest.sequence_number());
        for snapshot in metadata.snapshots().filter(|one| !is_ours(one) && Some(one.sequence_number()) < gap) {
            self.extend(snapshot, main.age.unwrap_or(OTHERS_AGE));
        }
    }

    fn of_ours(&mut self, metadata: &TableMetadata, main: &Policy, settings: &Maintenance) {
        let keep_for = settings.keep_for.map(|age| i64::try_from(age.as_millis()).unwrap_or(FOREVER));
        let age = keep_for.or(main.age);
        let count = settings.keep_snapshots.unwrap_or(match (main.count, age) {
            (Some(count), Some(_)) => count,
            (count, _) => count.unwrap_or(0).max(FEWEST_OWN),
        });
        let mut ours = Vec::from_iter(metadata.snapshots().filter(|snapshot| is_ours(snapshot)));
        ours.sort_unstable_by_key(|snapshot| Reverse(snapshot.sequence_number()));
        for (place, snapshot) in ours.into_iter().enumerate() {
            let is_usual = settings.keep_snapshots.is_none() && place < settings.most_snapshots;
            self.extend(snapshot, age.unwrap_or(if is_usual { OWN_AGE } else { 0 }));
        }
        // The spec's keys may lengthen the life of others' snapshots too.
        for (place, snapshot) in ancestors_of(metadata, metadata.current_snapshot_id()).enumerate() {
            self.extend(snapshot, if place < count.max(1) { FOREVER } else { keep_for.unwrap_or(0) });
        }
    }
}

/// Nothing is due until it is worth a commit.
pub fn due(metadata: &TableMetadata, references: &References, settings: &Maintenance, now: i64) -> Due {
    let age_of = |snapshot: &Snapshot| now.saturating_sub(snapshot.timestamp_ms());
    let main = Policy::of(references.get(MAIN_BRANCH).map(|main| &main.retention), metadata);
    let mut due = Due::default();
    let mut lives = Lives::default();
    lives.of_branch(metadata, metadata.current_snapshot_id(), &main, false);
    for (name, reference) in references.iter().filter(|(name, _)| *name != MAIN_BRANCH) {
        let Some(head) = metadata.snapshot_by_id(reference.snapshot_id) else { continue };
        let policy = Policy::of(Some(&reference.retention), metadata);
        if policy.reference_age.is_some_and(|limit| age_of(head) > limit) {
            due.references.push(name.clone());
        } else if reference.is_branch() {
            lives.of_branch(metadata, Some(reference.snapshot_id), &policy, true);
        } else {
            lives.extend(head, FOREVER);
        }
    }
    // One in no history is staged, or was cut off from `main` by the expiry of ours.
    let stray_life = Policy::of(None, metadata).age.unwrap_or(OTHERS_AGE).max(main.age.unwrap_or(0));
    for snapshot in metadata.snapshots().filter(|snapshot| !is_ours(snapshot)) {
        lives.0.entry(snapshot.snapshot_id()).or_insert(stray_life);
    }
    lives.of_lost_past(metadata, &main);
    lives.of_ours(metadata, &main, settings);

    let mut is_overdue = false;
    for snapshot in metadata.snapshots() {
        let past = age_of(snapshot).saturating_sub(lives.0.get(&snapshot.snapshot_id()).copied().unwrap_or(FOREVER));
        due.snapshots.extend((past >= 0).then_some(snapshot.snapshot_id()));
        // At the limit of their number, all that come due are old.
        is_overdue |= past >= HOUR && (!is_ours(snapshot) || lives.0.get(&snapshot.snapshot_id()) != Some(&0));
    }
    let staying =
        metadata.snapshots().filter(|one| is_ours(one) && !due.snapshots.contains(&one.snapshot_id())).count();
    let is_worth_it = is_overdue || !due.references.is_empty() || due.snapshots.len() >= staying.div_ceil(10);
    if is_worth_it { due } else { Due::default() }
}
