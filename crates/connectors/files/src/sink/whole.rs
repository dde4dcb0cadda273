use std::path::PathBuf;

use tenon_core::{
    Batch, Boundary, Change, Commit, Fenced, Holding, Opened, Result, Resync, Share, Target, Writer, durable,
};

use super::draft::{Draft, check_place};
use super::encoder::Encoding;

/// The target of a finite source. It replaces the file once the source has been read to its end.
pub struct WholeFile {
    path: PathBuf,
    encoding: Encoding,
    draft: Option<Draft>,
}

impl WholeFile {
    pub fn new(path: PathBuf, encoding: Encoding) -> Self {
        Self { path, encoding, draft: None }
    }

    fn draft(&mut self, first: Option<&Batch>) -> Result<&mut Draft> {
        let draft = self.draft.take().map_or_else(|| Draft::create(&self.path, &self.encoding, first), Ok)?;
        Ok(self.draft.insert(draft))
    }
}

impl Target for WholeFile {
    fn check(&mut self) -> Result<Option<Holding>> {
        check_place(&self.path).map(|()| None)
    }

    fn fence(&mut self, _: Option<&Share>) -> Result<Fenced<'_>> {
        self.draft = None;
        Ok(Fenced::new(|| Ok(Opened { writer: Box::new(self), progress: None })))
    }

    fn request_resync(&mut self) -> Result<Resync> {
        Ok(Resync::Needless)
    }
}

impl Writer for &mut WholeFile {
    fn write(&mut self, change: Change<'_>) -> Result<()> {
        match change {
            Change::Rows(batch) => self.draft(Some(batch))?.write(batch),
            Change::Truncate | Change::Replace if self.encoding.is_enveloped() => self.draft(None)?.truncate(),
            Change::Truncate | Change::Replace | Change::Reshape(_) => Ok(()),
        }
    }

    fn commit(&mut self, boundary: Boundary<'_>) -> Result<Commit> {
        let Boundary::End = boundary else { return Ok(Commit::HeldBack) };
        let path = self.path.clone();
        durable::rename(self.draft(None)?.seal()?, &path)?;
        self.draft = None;
        Ok(Commit::Stored)
    }
}
