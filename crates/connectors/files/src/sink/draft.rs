use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use tenon_core::{Batch, Error, Result, durable};

use super::direct::DirectWriter;
use super::encoder::{Encoder, Encoding};

/// A file that is being written under a hidden name. Dropping it removes it.
pub struct Draft {
    /// Holds the lock.
    file: File,
    path: PathBuf,
    encoder: Option<Encoder>,
}

impl Draft {
    pub fn path_for(target: &Path) -> PathBuf {
        durable::hidden_beside(target, "tmp")
    }

    pub fn create(target: &Path, encoding: &Encoding, first: Option<&Batch>) -> Result<Self> {
        let path = Self::path_for(target);
        let file = lock(&path)?;
        file.set_len(0)?;
        let encoder = Encoder::new(encoding, Box::new(DirectWriter::new(file.try_clone()?)), first)?;
        Ok(Self { file, path, encoder: Some(encoder) })
    }

    pub fn write(&mut self, batch: &Batch) -> Result<()> {
        self.encoder.as_mut().map_or(Ok(()), |encoder| encoder.write(batch))
    }

    pub fn truncate(&mut self) -> Result<()> {
        self.encoder.as_mut().map_or(Ok(()), Encoder::truncate)
    }

    /// Makes it durable under its hidden name, where it stays when dropped.
    pub fn seal(&mut self) -> Result<&Path> {
        self.encoder.take().map_or(Ok(()), Encoder::finish)?;
        self.file.sync_all()?;
        durable::sync_folder_of(&self.path)?;
        Ok(&self.path)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.encoder.is_some() {
            // One that stays behind is overwritten by the next run.
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Opens or creates a file, and keeps other runs from doing so until it is closed.
pub fn lock(path: &Path) -> Result<File> {
    durable::create_folder_of(path)?;
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            Err(Error::failed("another run is writing it").with_help("stop that run first").of_the_run())
        }
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// Finds a folder where the file should be, or a file where one of its folders should be.
pub fn check_place(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Err(Error::failed(format!("{} is a folder", path.display())).with_help("name a file"));
    }
    match path.ancestors().skip(1).find(|folder| folder.exists()) {
        Some(file) if !file.is_dir() => Err(Error::failed(format!("{} is not a folder", file.display()))),
        _ => Ok(()),
    }
}
