use std::path::PathBuf;

use tenon_core::{Batch, Progress, Result, Sink};

use super::draft::{Draft, check_place};
use super::encoder::Encoding;
use crate::durable;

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

impl Sink for WholeFile {
    fn check(&mut self) -> Result<()> {
        check_place(&self.path)
    }

    fn recover(&mut self) -> Result<Option<Progress>> {
        self.draft = None;
        Ok(None)
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        self.draft(Some(batch))?.write(batch)
    }

    fn truncate(&mut self) -> Result<()> {
        if self.encoding.is_enveloped() { self.draft(None)?.truncate() } else { Ok(()) }
    }

    fn commit(&mut self, _: &Progress) -> Result<bool> {
        Ok(false)
    }

    fn complete(&mut self) -> Result<bool> {
        let path = self.path.clone();
        durable::rename(self.draft(None)?.seal()?, &path)?;
        self.draft = None;
        Ok(true)
    }
}
