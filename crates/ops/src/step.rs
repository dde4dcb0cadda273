//! What a spec asks of a table, before any schema is known.

use std::sync::Arc;
use std::time::Duration;

use arrow_schema::SchemaRef;
use tenon_core::collation::Collation;
use tenon_core::settings::Override;
use tenon_core::{EndGauge, Error, Finder, Located, Name, Result, Shape, Stop, Wanted};
use tenon_spec::{Ends, Key, Overview, ReferenceSpec, Section};

use crate::deriver::Deriver;
use crate::needs::Needs;
use crate::{Lineage, Operator};

pub struct StepKind {
    /// The keys that it adds to each entry of `tables`.
    pub keys: &'static [Key],
    pub read: ReadSteps,
}

/// It returns `None` only once it has reported why.
type ReadSteps = fn(&Section<'_>, Ends<'_>) -> Option<Vec<Arc<dyn Step>>>;

pub trait Step: Send + Sync {
    fn lineage(&self) -> Lineage;

    /// Fails with every problem that it finds.
    fn bind(&self, input: &Shape, binding: &Binding<'_>) -> Result<Arc<dyn Operator>>;

    /// What would follow it if it had no problems, so that the steps after it can still be checked.
    fn guess_output(&self, input: &Shape, _binding: &Binding<'_>) -> Shape {
        input.clone()
    }

    /// What a stored position remembers of it. A target whose rows were written under another needs a resync.
    fn signature(&self) -> Option<String> {
        None
    }

    fn reference(&self) -> Option<&ReferenceUse> {
        None
    }

    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// Why it cannot stand in a table that is repaired, beyond what its lineage shows. `is_reached` says whether a repair would apply it again.
    fn obstacle_to_repair(&self, _is_reached: bool, _ends: Ends<'_>) -> Option<Error> {
        None
    }
}

#[derive(Clone)]
pub struct ReferenceUse {
    /// What this step calls it.
    pub name: Name,
    pub origin: Located<Origin>,
    /// `None` if it needs all of them.
    pub columns: Option<Vec<Name>>,
    /// The columns in which a row is looked up.
    pub key: Vec<Name>,
    /// Whether those compare as the reference's database has them do.
    pub is_collated: bool,
    /// Set if only records near the event's time can match. It then has a reader to itself, which goes at its pace.
    pub window: Option<Arc<WindowUse>>,
    pub loading: Loading,
    /// Set if the step holds other rows and columns than the reference has.
    pub deriver: Option<Arc<Deriver>>,
}

pub struct WindowUse {
    pub lateness: Duration,
    /// Otherwise it is of `within`.
    pub is_history: bool,
    pub is_by_message_time: bool,
}

impl ReferenceUse {
    /// Whether one loader can serve both.
    pub fn shares_with(&self, other: &Self) -> bool {
        self.origin.external() == other.origin.external()
            && self.window.as_ref().map(Arc::as_ptr) == other.window.as_ref().map(Arc::as_ptr)
    }

    pub fn wanted(&self) -> Wanted {
        let names = |columns: &Vec<Name>| Wanted::Named(columns.iter().map(|name| name.value.clone()).collect());
        self.columns.as_ref().map_or(Wanted::All, names)
    }
}

#[derive(Clone)]
pub enum Origin {
    /// A table of the pipeline's own source.
    Followed(Name, Vec<Override>),
    External(Arc<dyn ReferenceSpec>),
}

impl Origin {
    pub fn is_topic(&self) -> bool {
        self.external().is_some_and(|reference| reference.topic().is_some())
    }

    pub fn external(&self) -> Option<&dyn ReferenceSpec> {
        if let Self::External(spec) = self { Some(spec.as_ref()) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loading {
    pub min_rows: usize,
    pub max_rows: usize,
    pub refresh: Duration,
}

/// What is known of a reference before any of its rows.
#[derive(Clone)]
pub enum ReferenceShape {
    Refreshed(SchemaRef),
    Live(Shape),
    Followed { columns: SchemaRef, key: Vec<String> },
}

impl ReferenceShape {
    #[must_use]
    pub fn with_columns(&self, columns: SchemaRef) -> Self {
        match self {
            Self::Refreshed(_) => Self::Refreshed(columns),
            Self::Live(_) => Self::Live(Shape::Rows(columns)),
            Self::Followed { key, .. } => Self::Followed { columns, key: key.clone() },
        }
    }
}

/// How a reference can be asked.
pub enum Line {
    Query(Box<dyn Finder>),
    Topic(EndGauge),
}

/// All that a step is bound to besides its input.
#[derive(Clone, Copy)]
pub struct Binding<'a> {
    pub source_table: &'a Name,
    /// Set for a step that has a reference.
    pub reference: Option<&'a ReferenceShape>,
    /// For each column of that reference's key.
    pub collations: &'a [Option<Arc<Collation>>],
    /// Gives a way to ask that reference for rows, if it has one.
    pub line: &'a dyn Fn() -> Option<Line>,
    /// Whether each row has to say what happened to it.
    pub marks_ops: bool,
    /// Whether its output is only looked at. It then sends nothing, and waits for nothing but its reference.
    pub is_dry_run: bool,
    pub ends: Ends<'a>,
    pub overview: &'a Overview,
    pub stop: &'a Stop,
}
