use std::time::{Duration, Instant};

use tenon_engine::Monitor;
use tenon_plan::Plan;

/// What the pages and the metrics are about.
pub struct Site {
    pub pipeline: String,
    /// What kind of system the source and the sink are. Their addresses stay unsaid.
    pub ends: [String; 2],
    pub commit_interval: Duration,
    pub monitor: Monitor,
    pub started: Instant,
}

impl Site {
    pub fn new(plan: &Plan, monitor: &Monitor) -> Self {
        let ends = [plan.source.kind.about.title, plan.sink.kind.about.title].map(capitalised);
        Self {
            pipeline: plan.name.clone(),
            ends,
            commit_interval: plan.commit_interval,
            monitor: monitor.clone(),
            started: Instant::now(),
        }
    }
}

fn capitalised(title: &str) -> String {
    let mut letters = title.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
