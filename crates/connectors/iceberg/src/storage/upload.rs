use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use tenon_core::{Context, Result, durable};

use super::buckets::Buckets;
use super::location::local_path;
use crate::block_on;

/// A file that is sent a part at a time, and is durable once it is closed. Nothing is opened before the first part.
pub struct Upload {
    buckets: Result<Arc<Buckets>>,
    location: String,
    channel: Option<Channel>,
    part: Vec<u8>,
    part_bytes: usize,
}

enum Channel {
    Local(File),
    Object(Arc<Buckets>, Box<opendal::Writer>),
}

impl Upload {
    pub(super) fn new(buckets: Result<Arc<Buckets>>, location: &str) -> Self {
        let part_bytes = if local_path(location).is_some() { 1 << 20 } else { 8 << 20 };
        Self { buckets, location: location.to_owned(), channel: None, part: Vec::new(), part_bytes }
    }

    fn open(&self) -> Result<Channel> {
        if let Some(path) = local_path(&self.location) {
            durable::create_folder_of(path)?;
            return Ok(Channel::Local(File::create_new(path)?));
        }
        let buckets = self.buckets.clone()?;
        let writer = block_on(async {
            let (bucket, key) = buckets.open(&self.location).await?;
            buckets.wait(bucket.writer_with(key).content_type("application/octet-stream")).await
        })?;
        Ok(Channel::Object(buckets, writer.into()))
    }

    fn send_part(&mut self) -> Result<()> {
        let channel = self.channel.take().map_or_else(|| self.open(), Ok)?;
        match self.channel.insert(channel) {
            Channel::Local(file) => Ok(file.write_all(&self.part).map(|()| self.part.clear())?),
            Channel::Object(buckets, writer) => block_on(buckets.wait(writer.write(std::mem::take(&mut self.part)))),
        }
    }

    pub fn close(&mut self) -> Result<()> {
        let mut close = || {
            self.send_part()?;
            match (&mut self.channel, local_path(&self.location)) {
                (Some(Channel::Local(file)), Some(path)) => {
                    file.sync_all().and_then(|()| durable::sync_folder_of(path))?
                }
                (Some(Channel::Object(buckets, writer)), _) => drop(block_on(buckets.wait(writer.close()))?),
                _ => {}
            }
            Ok::<(), tenon_core::Error>(())
        };
        close().map(|()| self.channel = None).within(&self.location)
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.part.len() == self.part_bytes {
            self.send_part().within(&self.location)?;
            self.part.reserve_exact(self.part_bytes);
        }
        let taken = bytes.len().min(self.part_bytes - self.part.len());
        self.part.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    /// A short part may only be the last.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What was never closed is removed, so that a full disk does not stay full of it.
impl Drop for Upload {
    fn drop(&mut self) {
        match &mut self.channel {
            Some(Channel::Local(_)) => drop(local_path(&self.location).map(std::fs::remove_file)),
            Some(Channel::Object(buckets, writer)) => drop(block_on(buckets.wait(writer.abort()))),
            None => {}
        }
    }
}
