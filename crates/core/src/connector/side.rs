//! Where things go that are no rows of a target.

use crate::{BadRecord, Message, Result};

pub trait DeadLetter: Send {
    fn write(&mut self, record: &BadRecord) -> Result<()>;

    /// Makes what was written durable.
    fn flush(&mut self) -> Result<()>;
}

/// A topic that is written outside any transaction, and so at least once.
pub trait Outbox: Send + Sync {
    /// Creates the topic if it is missing.
    fn prepare(&self) -> Result<()>;

    /// Returns once they are durable.
    fn publish(&self, messages: &[Message]) -> Result<()>;
}
