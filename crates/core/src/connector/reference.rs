use std::sync::Arc;

use arrow_schema::SchemaRef;

use crate::collation::Collation;
use crate::sql::Among;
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
    fn describe(&mut self, wanted: &Wanted, row_limit: usize) -> Result<SchemaRef>;

    /// How a described column compares, unless that is by its type alone.
    fn collation(&mut self, _column: &str) -> Result<Option<Arc<Collation>>> {
        Ok(None)
    }

    /// Set if it can be asked for rows between its loads, once it is described.
    fn finder(&self) -> Option<Box<dyn Finder>> {
        None
    }

    /// A rough count of its rows, if one comes cheap.
    fn estimate_rows(&mut self) -> Option<u64> {
        None
    }

    /// Reads the whole reference, and gives up as soon as `on_batch` fails. Rows past `row_limit` are not needed.
    fn load(&mut self, row_limit: usize, on_batch: OnBatch<'_>) -> Result<()>;
}

/// Reads a reference as it is now.
pub trait Finder: Send {
    /// Hands over the rows that meet all the conditions, and perhaps others. Returns false, having read nothing, if it
    /// can search by none of them.
    fn find(&mut self, among: &[Among], on_batch: OnBatch<'_>) -> Result<bool>;

    /// In the order of a load.
    fn read_all(&mut self, on_batch: OnBatch<'_>) -> Result<()>;
}
