use arrow_schema::SchemaRef;

use crate::{OnBatch, Result};

/// The columns that joins need of a reference.
#[derive(Clone, Debug, PartialEq)]
pub enum Wanted {
    All,
    Named(Vec<String>),
}

impl Wanted {
    pub fn includes(&self, column: &str) -> bool {
        match self {
            Self::All => true,
            Self::Named(names) => names.iter().any(|name| name == column),
        }
    }

    #[must_use]
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Named(names), Self::Named(more)) => Self::Named([names, more].concat()),
            _ => Self::All,
        }
    }
}

pub trait Reference: Send {
    /// The columns that it has. `load` yields at least the wanted ones among them.
    fn describe(&mut self, wanted: &Wanted) -> Result<SchemaRef>;

    /// A rough count of its rows, if one comes cheap.
    fn estimate_rows(&mut self) -> Option<u64> {
        None
    }

    /// Reads the whole reference, and gives up as soon as `on_batch` fails. Rows past `row_limit` are not needed.
    fn load(&mut self, row_limit: usize, on_batch: OnBatch<'_>) -> Result<()>;
}
