//! On a terminal: a bar for each copy and first load, and under them one line on the whole run.

use std::collections::{HashMap, VecDeque};
use std::io::IsTerminal;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, HumanDuration, MultiProgress, ProgressBar, ProgressStyle};
use tenon_engine::{Load, Monitor, Status};
use tenon_plan::Plan;

use crate::display::{percent, printable};
use crate::{log, screen};

const FRAME: Duration = Duration::from_millis(125);
/// A rate is the mean over this many frames. A bar takes more, so that the time left is steady.
const LINE_FRAMES: usize = 12;
const BAR_FRAMES: usize = 80;

const BAR: &str = "{prefix} [{bar:12}] {percent:>2}% {human_pos} rows  {wide_msg}";
const BAR_WITHOUT_END: &str = "{prefix} {spinner} {human_pos} rows  {wide_msg}";

/// Not if rows go to the terminal too, or are typed there.
pub fn fits(plan: &Plan) -> bool {
    let writes_here = std::io::stdout().is_terminal() && plan.target_names().any(|name| name == "-");
    let reads_here =
        std::io::stdin().is_terminal() && plan.tables.iter().any(|table| table.main.source.name.value == "-");
    std::io::stderr().is_terminal() && !log::is_json() && !writes_here && !reads_here
}

/// Draws until `work` returns, and leaves nothing behind.
pub fn beside<T>(monitor: &Monitor, work: impl FnOnce() -> T) -> T {
    std::thread::scope(|scope| {
        let (_working, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            let mut view = View::new(screen::bars());
            while ended.recv_timeout(FRAME) == Err(mpsc::RecvTimeoutError::Timeout) {
                view.draw(&monitor.status());
            }
            view.bars.values().map(|(bar, _)| bar).chain([&view.line]).for_each(ProgressBar::finish_and_clear);
        });
        work()
    })
}

struct View {
    screen: &'static MultiProgress,
    /// By whether it is a copy, and the number of its target or reference.
    bars: HashMap<(bool, usize), (ProgressBar, Pace)>,
    line: ProgressBar,
    pace: Pace,
}

/// A count as it stood at each of the last frames.
struct Pace {
    counts: VecDeque<(Instant, u64)>,
    frames: usize,
}

impl Pace {
    /// For a count that was 0 at `start`.
    fn new(start: Instant, frames: usize) -> Self {
        Self { counts: VecDeque::from([(start, 0)]), frames }
    }

    /// Rows a second.
    fn at(&mut self, now: Instant, rows: u64) -> u64 {
        let (then, before) = self.counts[0];
        self.counts.push_back((now, rows));
        if self.counts.len() > self.frames {
            self.counts.pop_front();
        }
        (rows.saturating_sub(before) as f64 / (now - then).max(FRAME).as_secs_f64()) as u64
    }
}

fn style(template: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    style.progress_chars("=> ").tick_chars("|/-\\ ")
}

impl View {
    fn new(screen: &'static MultiProgress) -> Self {
        let line = screen.add(ProgressBar::no_length().with_style(style("{wide_msg}")));
        Self { screen, bars: HashMap::new(), line, pace: Pace::new(Instant::now(), LINE_FRAMES) }
    }

    fn draw(&mut self, status: &Status) {
        for (at, reference) in status.references.iter().enumerate() {
            self.draw_bar((false, at), &reference.name, reference.load);
        }
        for (at, target) in status.targets.iter().enumerate() {
            self.draw_bar((true, at), &target.source, target.copy);
        }
        let line = self.line_for(status);
        self.line.set_message(line);
    }

    fn draw_bar(&mut self, id @ (is_copy, _): (bool, usize), name: &str, load: Option<Load>) {
        let Some(Load { rows, total }) = load else {
            return self.bars.remove(&id).iter().for_each(|(bar, _)| bar.finish_and_clear());
        };
        let (bar, pace) = self.bars.entry(id).or_insert_with(|| {
            let title = printable(&format!("{} {name}", if is_copy { "snapshotting" } else { "loading" }));
            let bar = self.screen.insert_before(&self.line, ProgressBar::no_length().with_prefix(title));
            (bar, Pace::new(Instant::now(), BAR_FRAMES))
        });
        // An estimate that has been passed says nothing of what is left.
        let total = total.filter(|total| *total > rows);
        bar.set_style(style(if total.is_some() { BAR } else { BAR_WITHOUT_END }));
        bar.set_message(match (pace.at(Instant::now(), rows), total) {
            (rate @ 1.., Some(total)) => {
                let left = Duration::from_secs((total - rows) / rate).min(Duration::from_secs(u32::MAX.into()));
                format!("{}/s  {:#} left", HumanCount(rate), HumanDuration(left))
            }
            (rate, _) => format!("{}/s", HumanCount(rate)),
        });
        bar.update(|state| {
            state.set_len(total.unwrap_or(rows));
            state.set_pos(rows);
        });
    }

    fn line_for(&mut self, status: &Status) -> String {
        let targets = || status.targets.iter();
        let read = targets().map(|target| target.joined.read).sum();
        let rate = self.pace.at(Instant::now(), read);
        let mut parts = vec![
            status.phase.name().to_owned(),
            format!("{} read", HumanCount(read)),
            format!("{}/s", HumanCount(rate)),
        ];

        let tallies = || targets().flat_map(|target| &target.joined.tallies);
        let (hits, misses) = tallies().fold((0, 0), |(hits, misses), tally| (hits + tally.hits, misses + tally.misses));
        parts.extend((hits + misses > 0).then(|| format!("{} hit", percent(hits, hits + misses))));
        let waiting: u64 = targets().flat_map(|target| &target.steps).map(|step| step.waiting).sum();
        parts.extend((waiting > 0).then(|| format!("{} held", HumanCount(waiting))));
        parts.extend(targets().map(|target| target.lag()).max().map(|lag| format!("lag {:.1}s", lag.as_secs_f64())));
        let last_commit = targets().filter_map(|target| target.last_commit).max();
        parts.extend(last_commit.map(|at| format!("committed {}s ago", at.elapsed().as_secs())));
        parts.join(" | ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_counts_only_what_came_in_its_window() {
        let start = Instant::now();
        let mut pace = Pace::new(start, 4);
        let rates = [0, 1, 2, 3, 4].map(|frame| pace.at(start + FRAME * frame, 1000));
        assert_eq!(rates, [8000, 8000, 4000, 2666, 0]);
    }
}
