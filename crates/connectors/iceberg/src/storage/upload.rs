use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use tenon_core::{Context, Result, durable};

use super::location::local_path;
use super::s3::{S3, failure};
use crate::block_on;

/// A file that is sent a part at a time, and is durable once it is closed. Nothing is opened before the first part.
pub struct Upload {
    s3: Arc<S3>,
    location: String,
    channel: Option<Channel>,
    part: Vec<u8>,
    part_bytes: usize,
}

enum Channel {
    Local(File),
    S3(Box<opendal::Writer>),
}

impl Upload {
    pub(super) fn new(s3: Arc<S3>, location: &str) -> Self {
        let part_bytes = if local_path(location).is_some() { 1 << 20 } else { 8 << 20 };
        Self { s3, location: location.to_owned(), channel: None, part: Vec::new(), part_bytes }
    }

    fn open(&self) -> Result<Channel> {
        if let Some(path) = local_path(&self.location) {
            durable::create_folder_of(path)?;
            return Ok(Channel::Local(File::create_new(path)?));
        }
        let (bucket, key) = self.s3.open(&self.location)?;
        block_on(async { Ok(Channel::S3(bucket.writer(key).await.map_err(failure)?.into())) })
    }

    fn send_part(&mut self) -> Result<()> {
        let channel = self.channel.take().map_or_else(|| self.open(), Ok)?;
        match self.channel.insert(channel) {
            Channel::Local(file) => Ok(file.write_all(&self.part).map(|()| self.part.clear())?),
            Channel::S3(writer) => {
                block_on(async { writer.write(std::mem::take(&mut self.part)).await.map_err(failure) })
            }
        }
    }

    pub fn close(&mut self) -> Result<()> {
        let mut close = || {
            self.send_part()?;
            match (&mut self.channel, local_path(&self.location)) {
                (Some(Channel::Local(file)), Some(path)) => {
                    file.sync_all().and_then(|()| durable::sync_folder_of(path))?
                }
                (Some(Channel::S3(writer)), _) => drop(block_on(async { writer.close().await.map_err(failure) })?),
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
            Some(Channel::S3(writer)) => drop(block_on(async { writer.abort().await.map_err(failure) })),
            None => {}
        }
    }
}
