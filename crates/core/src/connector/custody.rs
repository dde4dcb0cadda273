//! What a pipeline has stored at its two ends, apart from any run: for `tenon drop` and `tenon rename`.
//!
//! An end is first asked for its chores, which changes nothing. Each can be done twice, so a command that was cut short
//! is finished by running it again.

use crate::{Contract, Position, Result};

type Work = Box<dyn FnOnce() -> Result<()> + Send>;

pub struct Chore {
    /// Such as `the slot tenon_shop`.
    pub what: String,
    /// `None` for something that stays as it is.
    pub work: Option<Work>,
}

impl Chore {
    pub fn new(what: impl Into<String>, work: impl FnOnce() -> Result<()> + Send + 'static) -> Self {
        Self { what: what.into(), work: Some(Box::new(work)) }
    }

    /// For what another of the same end's chores sees to.
    pub fn part(what: impl Into<String>) -> Self {
        Self::new(what, || Ok(()))
    }

    pub fn kept(what: impl Into<String>) -> Self {
        Self { what: what.into(), work: None }
    }
}

/// Takes a database's table and a target, and says whether one of a spec's patterns would write the first to the second.
type Matcher = Box<dyn Fn(&str, &str) -> bool + Send + Sync>;

/// A pipeline's name, and what its spec writes. Another spec may have the same name, and other targets.
pub struct Estate {
    pub pipeline: String,
    pub targets: Vec<String>,
    pub mirrors: Vec<String>,
    /// The `target` of each pattern, which says where such targets are.
    pub templates: Vec<String>,
    pub matches: Matcher,
    /// Whether it writes messages back to its source, marked with its name.
    pub resends: bool,
}

impl Estate {
    /// The position's table may have been dropped.
    pub fn has_target(&self, name: &str, position: &Position) -> bool {
        let Contract { pipeline, table, .. } = &position.contract;
        *pipeline == self.pipeline
            && (self.targets.iter().any(|own| own == name)
                || table.as_ref().is_some_and(|table| (self.matches)(table, name)))
    }
}

/// Why `drop --targets` leaves a target.
pub const NOT_CREATED: &str = "since nothing shows that this pipeline created it";

pub trait SinkCustody: Send + Sync {
    /// What is stored for a table, under whatever settings.
    fn position(&self, table_id: &str, target: &str) -> Result<Option<Position>>;

    fn plan_drop(&self, estate: &Estate, with_targets: bool) -> Result<Vec<Chore>>;

    fn plan_rename(&self, estate: &Estate, to: &str) -> Result<Vec<Chore>>;
}

/// Who a pipeline is to its source.
#[derive(Clone)]
pub struct Identity {
    pub pipeline: String,
    /// Its name and where it writes.
    pub destination: String,
    /// The start of that, which stays when its tables are edited.
    pub home: String,
    /// The name of its workers' group.
    pub group: String,
}

pub trait SourceCustody {
    fn is_running(&self) -> Result<bool>;

    /// `is_held` says whether the sink has anything of the pipeline.
    fn plan_drop(&self, _is_held: bool) -> Result<Vec<Chore>> {
        Ok(Vec::new())
    }

    fn plan_rename(&self, _to: &Identity) -> Result<Vec<Chore>> {
        Ok(Vec::new())
    }
}
