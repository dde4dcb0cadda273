use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tenon_core::{BadRecord, Context, DeadLetter, Result, durable};

/// Adds one JSON line for each bad record to a file, which it creates at the first.
pub struct DeadLetterFile {
    path: PathBuf,
    file: Option<File>,
}

impl DeadLetterFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None }
    }
}

fn open(path: &Path) -> std::io::Result<File> {
    durable::create_folder_of(path)?;
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    durable::sync_folder_of(path)?;
    // A crash may have left half a line, which must not spoil the next.
    let mut last = [b'\n'];
    if file.seek(SeekFrom::End(-1)).is_ok() && file.read(&mut last)? == 1 && last != [b'\n'] {
        file.write_all(b"\n")?;
    }
    Ok(file)
}

impl DeadLetter for DeadLetterFile {
    fn write(&mut self, record: &BadRecord) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => closed.insert(open(&self.path).within(self.path.display())?),
        };
        let mut line = json!({"position": record.position, "error": record.error.to_string()});
        for (name, bytes) in record.key.iter().map(|key| ("key", key)).chain([("record", &record.bytes)]) {
            match std::str::from_utf8(bytes) {
                Ok(text) => line[name] = text.into(),
                Err(_) => line[format!("{name}Base64")] = BASE64_STANDARD.encode(bytes).into(),
            }
        }
        // In one piece, since the stream and each live reference append to the file on their own.
        file.write_all(format!("{line}\n").as_bytes()).within(self.path.display())
    }

    fn flush(&mut self) -> Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        file.sync_data().within(self.path.display())
    }
}
