//! Local files that outlive a power cut: a file's name is durable only once its folder is synced.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(folder_of(path))?.sync_all()
}

pub fn create_folder_of(path: &Path) -> io::Result<()> {
    let folder = folder_of(path);
    if !folder.is_dir() {
        create_folder_of(folder)?;
        fs::create_dir_all(folder)?;
        sync_folder_of(folder)?;
    }
    Ok(())
}

/// A name beside `path` that globs and query engines pass over.
pub fn hidden_beside(path: &Path, suffix: &str) -> PathBuf {
    path.with_file_name(format!(".{}.{suffix}", path.file_name().unwrap_or_default().display()))
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    sync_folder_of(to)
}

/// Readers see the old contents or the new, never a part.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let draft = hidden_beside(path, "tmp");
    let mut file = File::create(&draft)?;
    file.write_all(contents)?;
    file.sync_all()?;
    rename(&draft, path)
}
