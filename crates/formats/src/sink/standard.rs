use std::io::{self, Write};

use tenon_core::{Batch, Error, Progress, Reshape, Result, Sink, Target};

use super::encoder::{Encoder, Encoding};

/// Standard output. Rows leave as they come, and the position lasts only as long as the process.
pub struct StandardOutput {
    encoding: Encoding,
    encoder: Option<Encoder>,
    progress: Option<Progress>,
}

impl StandardOutput {
    pub fn new(encoding: Encoding, target: &Target) -> Result<Self> {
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

impl Sink for StandardOutput {
    fn check(&mut self) -> Result<()> {
        Ok(())
    }

    fn recover(&mut self) -> Result<Option<Progress>> {
        Ok(self.progress.clone())
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        self.encoder(Some(batch))?.write(batch)
    }

    fn truncate(&mut self) -> Result<()> {
        if self.encoding.is_enveloped() { self.encoder(None)?.truncate() } else { Ok(()) }
    }

    fn reshape(&mut self, change: &Reshape) -> Result<()> {
        if self.encoding.reshape(&change.schema)? && self.encoder.is_some() {
            return Err(Error::failed("the columns have changed, and standard output has begun with others")
                .with_help("start again, or write JSON"));
        }
        Ok(())
    }

    fn commit(&mut self, progress: &Progress) -> Result<bool> {
        self.progress = Some(progress.clone());
        Ok(true)
    }

    fn complete(&mut self) -> Result<bool> {
        self.encoder(None)?;
        self.encoder.take().map_or(Ok(()), Encoder::finish).map(|()| true)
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
