//! Writes a large file past the page cache, on a thread of its own. It has to reach the disk anyway, and filling the
//! cache first takes a third of the CPU time of a join between JSON files.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

/// Of the memory, the offset and the length of a direct write.
const ALIGNMENT: usize = 4096;
const BLOCK_BYTES: usize = if cfg!(test) { ALIGNMENT } else { 2 << 20 };
const BLOCKS: usize = 3;
/// A file's start takes the usual way, so that a small one needs no blocks and no thread.
const CACHED_BYTES: u64 = 4 * BLOCK_BYTES as u64;

/// From the start of the file. What was written is there only after `flush`.
pub struct DirectWriter {
    file: File,
    written: u64,
    block: Option<Block>,
    courier: Option<Courier>,
}

impl DirectWriter {
    pub fn new(file: File) -> Self {
        Self { file, written: 0, block: None, courier: None }
    }

    /// Returns an empty block in exchange.
    fn send(&mut self, full: Block) -> io::Result<Block> {
        let courier = self.courier.take().map_or_else(|| self.file.try_clone().map(Courier::start), Ok)?;
        match courier.full.send(full).ok().and_then(|()| courier.empty.recv().ok()) {
            Some(empty) => {
                self.courier = Some(courier);
                Ok(empty)
            }
            None => courier.finish().and(Err(ErrorKind::BrokenPipe.into())),
        }
    }
}

impl Write for DirectWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = if self.written < CACHED_BYTES {
            let room = (CACHED_BYTES - self.written) as usize;
            self.file.write_at(&bytes[..bytes.len().min(room)], self.written)?
        } else {
            let mut block = match self.block.take() {
                Some(full) if full.is_full() => self.send(full)?.at(self.written),
                Some(block) => block,
                None => Block::new().at(self.written),
            };
            let taken = block.fill(bytes);
            self.block = Some(block);
            taken
        };
        self.written += taken as u64;
        Ok(taken)
    }

    /// The open block stays, since the next direct write must start where it does.
    fn flush(&mut self) -> io::Result<()> {
        self.courier.take().map_or(Ok(()), Courier::finish)?;
        self.block.iter().try_for_each(|block| block.write_to(&self.file))
    }
}

/// The file must not be written after its lock is given up.
impl Drop for DirectWriter {
    fn drop(&mut self) {
        drop(self.courier.take().map(Courier::finish));
    }
}

struct Block {
    /// Its contents start after `padding` bytes, which align them.
    memory: Vec<u8>,
    padding: usize,
    offset: u64,
}

impl Block {
    fn new() -> Self {
        let mut memory = Vec::<u8>::with_capacity(BLOCK_BYTES + ALIGNMENT);
        let padding = memory.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        memory.resize(padding, 0);
        Self { memory, padding, offset: 0 }
    }

    fn at(mut self, offset: u64) -> Self {
        self.memory.truncate(self.padding);
        Self { offset, ..self }
    }

    fn is_full(&self) -> bool {
        self.memory.len() == self.padding + BLOCK_BYTES
    }

    fn fill(&mut self, bytes: &[u8]) -> usize {
        let taken = bytes.len().min(self.padding + BLOCK_BYTES - self.memory.len());
        self.memory.extend_from_slice(&bytes[..taken]);
        taken
    }

    fn write_to(&self, file: &File) -> io::Result<()> {
        file.write_all_at(&self.memory[self.padding..], self.offset)
    }
}

/// The thread. The file is in direct mode only while it runs.
struct Courier {
    full: Sender<Block>,
    empty: Receiver<Block>,
    thread: JoinHandle<io::Result<()>>,
}

impl Courier {
    fn start(file: File) -> Self {
        let (full, to_write) = mpsc::channel::<Block>();
        let (written, empty) = mpsc::channel();
        (1..BLOCKS).for_each(|_| drop(written.send(Block::new())));
        let thread = std::thread::spawn(move || {
            // Some file systems refuse the mode, and others the alignment.
            let _ = set_direct(&file, true);
            for block in to_write {
                block.write_to(&file).or_else(|error| match error.kind() {
                    ErrorKind::InvalidInput => set_direct(&file, false).and_then(|()| block.write_to(&file)),
                    _ => Err(error),
                })?;
                drop(written.send(block));
            }
            set_direct(&file, false)
        });
        Self { full, empty, thread }
    }

    fn finish(self) -> io::Result<()> {
        drop(self.full);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

#[cfg(target_os = "linux")]
fn set_direct(file: &File, is_direct: bool) -> io::Result<()> {
    let mut flags = rustix::fs::fcntl_getfl(file)?;
    flags.set(rustix::fs::OFlags::DIRECT, is_direct);
    Ok(rustix::fs::fcntl_setfl(file, flags)?)
}

#[cfg(not(target_os = "linux"))]
fn set_direct(_: &File, _: bool) -> io::Result<()> {
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn after_a_flush_the_file_holds_all_that_was_written(
            pieces in prop::collection::vec((prop_oneof![0..3 * BLOCK_BYTES, Just(BLOCK_BYTES)], prop::bool::weighted(0.2)), 0..20),
        ) {
            let file = tempfile::NamedTempFile::new()?;
            let mut writer = DirectWriter::new(file.reopen()?);
            let mut expected = Vec::new();
            for (length, flushes) in pieces.into_iter().chain([(0, true)]) {
                let piece = Vec::from_iter((expected.len()..).take(length).map(|at| (at % 251) as u8));
                writer.write_all(&piece)?;
                expected.extend(piece);
                if flushes {
                    writer.flush()?;
                    prop_assert!(std::fs::read(file.path())? == expected);
                }
            }
        }
    }

    #[test]
    fn a_block_that_cannot_be_written_is_reported() {
        for blocks in [2, 2 * BLOCKS] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let mut writer = DirectWriter::new(File::open(file.path()).unwrap());
            writer.written = CACHED_BYTES;
            let outcome = writer.write_all(&vec![0; blocks * BLOCK_BYTES]).and_then(|()| {
                writer.block = None;
                writer.flush()
            });
            assert_eq!(outcome.unwrap_err().raw_os_error(), Some(rustix::io::Errno::BADF.raw_os_error()));
        }
    }
}
