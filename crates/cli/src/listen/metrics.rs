//! The status in Prometheus's text format. Users' dashboards rest on these names and labels.
//!
//! A scrape prints a copy of the status, so there is no registry to keep in step with it.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use tenon_core::Count;
use tenon_engine::{Phase, ReferenceStatus, Status, TargetStatus};

use super::Site;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

const DROPS: [(Count, &str); 6] = [
    (Count::BadRecords, "bad_record"),
    (Count::CommentLines, "comment_line"),
    (Count::CopiesOfOthers, "resent_by_other"),
    (Count::EmptyRows, "empty_row"),
    (Count::LogicalMessages, "logical_message"),
    (Count::Tombstones, "tombstone"),
];

const OTHER_COUNTS: [(Count, &str, &str); 6] = [
    (Count::Conflicts, "commit_conflicts_total", "Commits that were made again on top of another writer's."),
    (Count::CutTimes, "cut_times_total", "Times that were finer than a microsecond, and were cut."),
    (Count::RepairedRows, "repaired_rows_total", "Rows rewritten because their reference changed."),
    (Count::StrayKeys, "stray_keys_total", "Changes whose primary key was also seen in another partition."),
    (Count::Truncations, "truncations_total", "Truncations of the source table."),
    (Count::UnheldValues, "nulled_values_total", "Values written as null because their type cannot hold them."),
];

pub fn render(site: &Site, status: &Status) -> String {
    let mut families = BTreeMap::new();
    let mut all = Series { families: &mut families, labels: label("pipeline", &site.pipeline) };
    all.with("version", env!("CARGO_PKG_VERSION")).add("build_info", "The release that is running.", 1.0);
    all.add("ready", "Whether /readyz answers 200.", f64::from(status.phase == Phase::Running));
    all.add("retries_total", "Transient errors after which the run started again.", status.retries as f64);
    all.add("partitions", "Source partitions that this worker reads.", status.partitions.map(|count| count as f64));
    all.add(
        "retained_wal_bytes",
        "Log that the source's server keeps for this pipeline.",
        status.retained_log_bytes.map(|bytes| bytes as f64),
    );

    let mut repeats = Repeats::default();
    for target in status.targets.iter().filter(|target| !target.is_gone) {
        let source = repeats.told_apart(Some(&target.name), &target.source);
        add_target(all.with("source", &source).with("target", &target.name), target, site.started);
    }
    for reference in &status.references {
        add_reference(all.with("reference", &repeats.told_apart(None, &reference.name)), reference);
    }
    families.into_values().collect()
}

fn add_target(mut series: Series<'_>, target: &TargetStatus, started: Instant) {
    let TargetStatus { joined, committed, .. } = target;
    let other = |count| target.others.get(&count).copied().unwrap_or(0) as f64;
    series.add(
        "read_rows_total",
        "Changes read and joined. Those that are read again count again.",
        joined.read as f64,
    );
    series.add("committed_rows_total", "Changes committed to the target.", committed.written() as f64);
    series.add("uncommitted_rows", "Changes joined since the last commit.", target.uncommitted as f64);
    series.add(
        "source_lag_seconds",
        "Age of the oldest change that is read and not committed.",
        target.lag().as_secs_f64(),
    );
    series.add("paused", "Whether its table is paused.", f64::from(target.pause.is_some()));
    series.add("commits_total", "Commits.", target.commits as f64);
    series.add("commit_seconds_total", "Time spent in commits.", target.commit_time.as_secs_f64());
    let age = target.last_commit.unwrap_or(started).elapsed();
    series.add("commit_age_seconds", "Time since the last commit, or else since the start.", age.as_secs_f64());
    OTHER_COUNTS.iter().for_each(|&(count, name, help)| series.add(name, help, other(count)));

    let (by_join, cold) =
        joined.tallies.iter().fold((0, 0), |(by_join, cold), step| (by_join + step.dropped, cold + step.dropped_cold));
    let drops = DROPS.map(|(count, reason)| (reason, other(count)));
    for (reason, count) in [("join_type", by_join as f64), ("cold_start", cold as f64)].into_iter().chain(drops) {
        series.with("reason", reason).add("drops_total", "Records that were not delivered, by reason.", count);
    }
    for step in &target.steps {
        let mut series = series.with("step", &step.name);
        let tally = joined.tally(step.operator);
        series.add("hits_total", "Lookups that found their key.", tally.hits as f64);
        series.add("misses_total", "Lookups that did not.", tally.misses as f64);
        series.add("resends_total", "Events that were sent round again.", tally.resent as f64);
        series.add("waiting_events", "Events that are held, or stand behind one that is.", step.waiting as f64);
    }
}

fn add_reference(mut series: Series<'_>, reference: &ReferenceStatus) {
    let age = reference.updated.map(|at| at.elapsed().as_secs_f64());
    series.add("reference_rows", "Rows of the reference.", reference.rows as f64);
    series.add("reference_bytes", "Memory of the reference and its indexes.", reference.bytes as f64);
    series.add("reference_age_seconds", "Time since it was last loaded or, if it is live, changed.", age);
    series.add(
        "reference_refresh_seconds",
        "Its refresh interval, unless it is live.",
        reference.refresh.map(|every| every.as_secs_f64()),
    );
    series.add(
        "reference_failed_refreshes_total",
        "Failed loads, or transient errors of a topic.",
        reference.failed_refreshes as f64,
    );
    series.add(
        "reference_bad_records_total",
        "Its records that went to the dead-letter queue.",
        reference.bad_records as f64,
    );
    series.add(
        "reference_late_records_total",
        "Its records, and the events joined to them, that came later than its lateness.",
        reference.late_records as f64,
    );
}

struct Series<'a> {
    /// The lines of each metric.
    families: &'a mut BTreeMap<&'static str, String>,
    labels: String,
}

impl Series<'_> {
    fn with(&mut self, name: &str, value: &str) -> Series<'_> {
        Series { families: self.families, labels: format!("{},{}", self.labels, label(name, value)) }
    }

    fn add(&mut self, name: &'static str, help: &str, value: impl Into<Option<f64>>) {
        let Some(value) = value.into() else { return };
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let lines = self
            .families
            .entry(name)
            .or_insert_with(|| format!("# HELP tenon_{name} {help}\n# TYPE tenon_{name} {kind}\n"));
        *lines += &format!("tenon_{name}{{{}}} {value}\n", self.labels);
    }
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

/// Two series may not have the same labels, so a name that comes again gets `#2`.
#[derive(Default)]
struct Repeats<'a>(HashMap<(Option<&'a str>, &'a str), u32>);

impl<'a> Repeats<'a> {
    fn told_apart(&mut self, beside: Option<&'a str>, name: &'a str) -> String {
        match *self.0.entry((beside, name)).and_modify(|count| *count += 1).or_insert(1) {
            1 => name.to_owned(),
            count => format!("{name}#{count}"),
        }
    }
}
