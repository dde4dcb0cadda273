use std::ops::Range;

use tenon_core::{Error, Result};
use tenon_database::Socket;

use super::{little_endian, malformed, unless_error};

/// A payload of this length goes on in the next packet.
const FULL_PACKET: usize = 0xff_ffff;
/// The server's own limit, with room for headers.
const MAX_PAYLOAD: usize = (1 << 30) + FULL_PACKET;

/// Packets over one socket. A payload is lent from the read buffer.
pub struct Packets {
    pub socket: Socket,
    /// A payload of several packets, as far as it has come, and whether that is all of it.
    joined: (Vec<u8>, bool),
    sequence: u8,
}

impl Packets {
    pub fn new(socket: Socket) -> Self {
        Self { socket, joined: (Vec::new(), false), sequence: 0 }
    }

    pub fn command(&mut self, payload: &[u8]) -> Result<()> {
        self.sequence = 0;
        self.send(payload)
    }

    pub fn send(&mut self, payload: &[u8]) -> Result<()> {
        if payload.len() >= FULL_PACKET {
            return Err(Error::failed("a statement may be at most 16 MiB"));
        }
        let header = (payload.len() as u32 | u32::from(self.sequence) << 24).to_le_bytes();
        self.sequence = self.sequence.wrapping_add(1);
        self.socket.send(&[&header, payload].concat())
    }

    /// Waits for a payload. The server's errors come back as ours.
    #[inline]
    pub fn receive(&mut self) -> Result<&[u8]> {
        loop {
            match self.advance()? {
                Some(payload) => return self.lend(payload),
                None => self.socket.stop.check()?,
            }
        }
    }

    /// Like `receive`, but gives up after a moment of silence.
    pub fn poll(&mut self) -> Result<Option<&[u8]>> {
        self.advance()?.map(|payload| self.lend(payload)).transpose()
    }

    #[inline]
    fn lend(&self, payload: Range<usize>) -> Result<&[u8]> {
        unless_error(if self.joined.1 { &self.joined.0 } else { self.socket.lend(payload) })
    }

    #[inline]
    fn advance(&mut self) -> Result<Option<Range<usize>>> {
        if self.joined.1 {
            self.joined = (Vec::new(), false);
        }
        while let Some(packet) = self.socket.take(|header: &[u8; 4]| Ok(4 + little_endian(&header[..3]) as usize))? {
            self.sequence = self.socket.lend(packet.clone())[3].wrapping_add(1);
            let payload = packet.start + 4..packet.end;
            if payload.len() == FULL_PACKET || !self.joined.0.is_empty() {
                if self.joined.0.len() > MAX_PAYLOAD {
                    return Err(malformed());
                }
                self.joined.0.extend_from_slice(self.socket.lend(payload.clone()));
                self.joined.1 = payload.len() < FULL_PACKET;
            }
            if payload.len() < FULL_PACKET {
                return Ok(Some(payload));
            }
        }
        Ok(None)
    }
}
