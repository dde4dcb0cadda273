use std::io::{self, Write};

use tenon_core::{
    Batch, Boundary, Change, Commit, Error, Fenced, Holding, Opened, Progress, Result, Resync, Share, Target,
    TargetPlan, Writer,
};

use super::encoder::{Encoder, Encoding};

/// Standard output. Rows leave as they come, and the position lasts only as long as the process.
pub struct StandardOutput {
    encoding: Encoding,
    encoder: Option<Encoder>,
    progress: Option<Progress>,
}

impl StandardOutput {
    pub fn new(encoding: Encoding, target: &TargetPlan) -> Result<Self> {
        if target.endless && encoding.is_parquet() {
            return Err(Error::failed("a Parquet stream that never ends cannot be read").with_help("write JSON or CSV"));
        }
        Ok(Self { encoding, encoder: None, progress: None })
    }

    fn encoder(&mut self, first: Option<&Batch>) -> Result<&mut Encoder> {
        let encoder = self.encoder.take().map_or_else(|| Encoder::new(&self.encoding, Box::new(Pipe), first), Ok)?;
        Ok(self.encoder.insert(encoder))
    }
}

impl Target for StandardOutput {
    fn check(&mut self) -> Result<Option<Holding>> {
        Ok(None)
    }

    fn fence(&mut self, _: Option<&Share>) -> Result<Fenced<'_>> {
        Ok(Fenced::new(|| Ok(Opened { progress: self.progress.clone(), writer: Box::new(self) })))
    }

    fn request_resync(&mut self) -> Result<Resync> {
        Ok(Resync::Needless)
    }
}

impl Writer for &mut StandardOutput {
    fn write(&mut self, change: Change<'_>) -> Result<()> {
        match change {
            Change::Rows(batch) => self.encoder(Some(batch))?.write(batch),
            Change::Truncate | Change::Replace if self.encoding.is_enveloped() => self.encoder(None)?.truncate(),
            Change::Truncate | Change::Replace => Ok(()),
            Change::Reshape(change) => {
                if self.encoding.reshape(&change.schema)? && self.encoder.is_some() {
                    return Err(Error::failed("the columns have changed, and standard output has begun with others")
                        .with_help("start again, or write JSON"));
                }
                Ok(())
            }
        }
    }

    fn commit(&mut self, boundary: Boundary<'_>) -> Result<Commit> {
        match boundary {
            Boundary::Checkpoint(progress) => self.progress = Some(progress.clone()),
            Boundary::End => {
                self.encoder(None)?;
                self.encoder.take().map_or(Ok(()), Encoder::finish)?;
            }
        }
        Ok(Commit::Stored)
    }
}

/// A reader that has seen enough, such as `head`, stops the run without failing it.
struct Pipe;

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match io::stdout().write(bytes) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Error::stopped().into()),
            written => written,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
