//! Follows the log through the slot.

mod lookups;
mod pgoutput;
mod relation;
mod stream;

#[cfg(test)]
mod tests;

use tenon_core::Result;
use tenon_database::{Changes, LogReader};

pub use self::lookups::Lookups;
use self::pgoutput::Decoder;
pub use self::pgoutput::Transaction;
pub use self::stream::{Piece, Stream};
use crate::lsn::{Landmark, Lsn};
use crate::slot::Slot;

pub struct Log<'a> {
    stream: Stream,
    slot: &'a Slot,
    decoder: Decoder<'a>,
}

impl<'a> Log<'a> {
    /// `history` is any landmark of the server's.
    pub fn new(stream: Stream, slot: &'a Slot, history: Option<Landmark>, lookups: &'a dyn Lookups) -> Self {
        Self { stream, slot, decoder: Decoder::new(history, lookups) }
    }
}

impl LogReader<Lsn> for Log<'_> {
    fn read(&mut self, changes: &mut Changes<'_, Lsn>) -> Result<()> {
        match self.stream.next()? {
            Piece::Message(message) => {
                self.decoder.decode(message, changes)?;
                // Within a transaction the clock is not worth reading for each row.
                if !self.decoder.is_between_transactions() {
                    return Ok(());
                }
            }
            Piece::Sent { up_to, wants_answer } => {
                if self.decoder.is_between_transactions() && up_to > *changes.seen() {
                    changes.advance(|seen| *seen = up_to);
                }
                if wants_answer {
                    self.stream.report(self.slot.safe(), false)?;
                }
            }
            Piece::Silence => {}
        }
        if self.stream.is_report_due() { self.stream.report(self.slot.safe(), true) } else { Ok(()) }
    }

    fn is_between_transactions(&self) -> bool {
        self.decoder.is_between_transactions()
    }
}
