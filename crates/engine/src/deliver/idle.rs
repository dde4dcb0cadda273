use tenon_core::{Boundary, Change, Commit, Error, Fenced, Holding, Opened, Result, Resync, Share, Target, Writer};

/// Stands in for a target that gets no rows, such as one whose partitions other workers have.
pub struct Idle;

impl Idle {
    pub fn opened<'a>() -> Opened<'a> {
        Opened { writer: Box::new(Self), progress: None }
    }
}

impl Target for Idle {
    fn check(&mut self) -> Result<Option<Holding>> {
        Ok(None)
    }

    fn fence(&mut self, _: Option<&Share>) -> Result<Fenced<'_>> {
        Ok(Fenced::new(|| Ok(Self::opened())))
    }

    fn request_resync(&mut self) -> Result<Resync> {
        Ok(Resync::Needless)
    }
}

impl Writer for Idle {
    fn write(&mut self, change: Change<'_>) -> Result<()> {
        match change {
            Change::Reshape(_) => Ok(()),
            _ => Err(Error::failed("it is not this run's to write")),
        }
    }

    fn commit(&mut self, boundary: Boundary<'_>) -> Result<Commit> {
        Ok(if matches!(boundary, Boundary::End) { Commit::Needless } else { Commit::Stored })
    }
}
