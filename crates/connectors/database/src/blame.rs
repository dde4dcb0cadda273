//! Says of an error which table it is about, so that the others can go on.

use tenon_core::{Error, ErrorKind, Result};

use crate::Table;

pub trait Blame {
    /// Names the table in the message, and confines the error to it.
    #[must_use]
    fn blame(self, table: &Table) -> Self;
}

impl Blame for Error {
    fn blame(self, table: &Table) -> Self {
        match table.settings.id.as_str() {
            "" => self.within(table),
            id => self.within(table).of_table(id),
        }
    }
}

impl<T> Blame for Result<T> {
    fn blame(self, table: &Table) -> Self {
        self.map_err(|error| error.blame(table))
    }
}

/// Fails with all the problems that someone has to act on, unless another attempt has to come first.
pub fn check_all(outcomes: impl Iterator<Item = Result<()>>) -> Result<()> {
    let mut lasting = Vec::new();
    let mut restart = None;
    for error in outcomes.filter_map(Result::err) {
        match error.kind() {
            ErrorKind::Failed | ErrorKind::Spec => lasting.push(error),
            // Each table notes by itself what it needs of that attempt, so one serves them all.
            ErrorKind::Restart => restart = restart.or(Some(error)),
            _ => return Err(error),
        }
    }
    restart.map_or_else(|| Error::all(lasting), Err)
}
