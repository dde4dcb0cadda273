use tenon_core::{Batch, Error, Progress, Result, Sink};

/// Stands in for a target that gets no rows, such as one whose partitions other workers have.
pub struct Idle;

impl Sink for Idle {
    fn check(&mut self) -> Result<()> {
        Ok(())
    }

    fn recover(&mut self) -> Result<Option<Progress>> {
        Ok(None)
    }

    fn write(&mut self, _: &Batch) -> Result<()> {
        self.truncate()
    }

    fn truncate(&mut self) -> Result<()> {
        Err(Error::failed("it is not this run's to write"))
    }

    fn commit(&mut self, _: &Progress) -> Result<bool> {
        Ok(true)
    }
}
