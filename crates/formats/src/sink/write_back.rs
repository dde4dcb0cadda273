//! Sends a large file to the disk while it is still being written, so that its last sync has little left to do.

use std::fs::File;
use std::io::{self, Write};
use std::thread::JoinHandle;

const STEP_BYTES: usize = 32 << 20;

pub struct WriteBack {
    file: File,
    unsynced: usize,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl WriteBack {
    pub fn new(file: File) -> Self {
        Self { file, unsynced: 0, syncing: None }
    }
}

impl Write for WriteBack {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsynced >= STEP_BYTES && self.syncing.as_ref().is_none_or(JoinHandle::is_finished) {
            self.flush()?;
            let file = self.file.try_clone()?;
            (self.unsynced, self.syncing) = (0, Some(std::thread::spawn(move || file.sync_data())));
        }
        self.file.write(bytes).inspect(|written| self.unsynced += written)
    }

    /// The system reports a failed write to one sync only, so none may go unheard.
    fn flush(&mut self) -> io::Result<()> {
        self.syncing
            .take()
            .map_or(Ok(()), |thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }
}
