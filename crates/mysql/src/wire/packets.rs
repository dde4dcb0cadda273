use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::pki_types::ServerName;
use rustls::{ClientConnection, StreamOwned};
use tenon_core::{Address, Error, Result, Stop};

use super::{little_endian, malformed, unless_error};

/// A payload of this length goes on in the next packet.
const FULL_PACKET: usize = 0xff_ffff;
/// The server's own limit, with room for headers.
const MAX_PAYLOAD: usize = (1 << 30) + FULL_PACKET;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

trait Transport: Read + Write + Send {}
impl<T: Read + Write + Send> Transport for T {}

/// Packets over one socket. A payload is lent from the read buffer.
pub struct Packets {
    socket: TcpStream,
    transport: Box<dyn Transport>,
    buffer: Vec<u8>,
    unread: Range<usize>,
    /// A payload of several packets, as far as it has come, and whether that is all of it.
    joined: (Vec<u8>, bool),
    sequence: u8,
    stop: Stop,
    /// How long the server may say nothing before the connection counts as lost.
    pub patience: Duration,
    /// When a read first found nothing.
    silent_since: Option<Instant>,
}

fn lost(error: io::Error) -> Error {
    Error::transient(format!("the connection was lost: {error}"))
}

impl Packets {
    pub fn connect(address: &Address, stop: &Stop) -> Result<Self> {
        let connect = || {
            let mut socket = Err(io::Error::other("the name has no address"));
            for candidate in (address.host.as_str(), address.port).to_socket_addrs()? {
                socket = socket.or_else(|_| TcpStream::connect_timeout(&candidate, CONNECT_TIMEOUT));
            }
            let socket = socket?;
            socket.set_nodelay(true)?;
            socket.set_read_timeout(Some(Stop::POLL))?;
            socket.set_write_timeout(Some(CONNECT_TIMEOUT))?;
            io::Result::Ok((Box::new(socket.try_clone()?), socket))
        };
        let (transport, socket) = connect().map_err(|error| {
            Error::transient(format!("cannot connect: {error}")).with_help("check the URI, and that the server is up")
        })?;
        Ok(Self {
            socket,
            transport,
            buffer: vec![0; 256 << 10],
            unread: 0..0,
            joined: (Vec::new(), false),
            sequence: 0,
            stop: stop.clone(),
            patience: CONNECT_TIMEOUT,
            silent_since: None,
        })
    }

    pub fn start_tls(&mut self, address: &Address) -> Result<()> {
        // Anything already buffered came in the clear, and must not pass for encrypted.
        self.unread = 0..0;
        let name = ServerName::try_from(address.host.clone()).map_err(Error::failed)?;
        let mut tls = ClientConnection::new(Arc::new(address.tls_config()?), name).map_err(Error::failed)?;
        self.socket.set_read_timeout(Some(CONNECT_TIMEOUT))?;
        tls.complete_io(&mut self.socket).map_err(|error| match error.kind() {
            ErrorKind::InvalidData => {
                Error::failed(format!("TLS: {error}")).with_help("check `sslmode` and `sslrootcert`")
            }
            _ => lost(error),
        })?;
        self.socket.set_read_timeout(Some(Stop::POLL))?;
        self.transport = Box::new(StreamOwned::new(tls, self.socket.try_clone()?));
        Ok(())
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
        self.transport.write_all(&[&header, payload].concat()).and_then(|()| self.transport.flush()).map_err(lost)
    }

    /// Waits for a payload. The server's errors come back as ours.
    #[inline]
    pub fn receive(&mut self) -> Result<&[u8]> {
        loop {
            match self.advance()? {
                Some(payload) => return self.lend(payload),
                None => self.stop.check()?,
            }
        }
    }

    /// Like `receive`, but gives up after a moment of silence.
    pub fn poll(&mut self) -> Result<Option<&[u8]>> {
        self.advance()?.map(|payload| self.lend(payload)).transpose()
    }

    #[inline]
    fn lend(&self, payload: Range<usize>) -> Result<&[u8]> {
        unless_error(if self.joined.1 { &self.joined.0 } else { &self.buffer[payload] })
    }

    #[inline]
    fn advance(&mut self) -> Result<Option<Range<usize>>> {
        if self.joined.1 {
            self.joined = (Vec::new(), false);
        }
        loop {
            let unread = &self.buffer[self.unread.clone()];
            let needed = 4 + unread.get(..4).map_or(0, |header| little_endian(header) as usize & FULL_PACKET);
            if unread.len() < needed {
                if self.fill(needed)? {
                    continue;
                }
                return Ok(None);
            }
            self.sequence = unread[3].wrapping_add(1);
            let payload = self.unread.start + 4..self.unread.start + needed;
            self.unread.start = payload.end;
            if payload.len() == FULL_PACKET || !self.joined.0.is_empty() {
                if self.joined.0.len() > MAX_PAYLOAD {
                    return Err(malformed());
                }
                self.joined.0.extend_from_slice(&self.buffer[payload.clone()]);
                self.joined.1 = payload.len() < FULL_PACKET;
            }
            if payload.len() < FULL_PACKET {
                return Ok(Some(payload));
            }
        }
    }

    /// Returns whether anything came.
    fn fill(&mut self, needed: usize) -> Result<bool> {
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        self.buffer.resize(self.buffer.len().max(needed), 0);
        match self.transport.read(&mut self.buffer[self.unread.end..]) {
            Ok(0) => Err(Error::transient("the server closed the connection")),
            Ok(read) => {
                self.unread.end += read;
                self.silent_since = None;
                Ok(true)
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) =>
            {
                if self.silent_since.get_or_insert_with(Instant::now).elapsed() > self.patience {
                    return Err(Error::transient(format!("the server has said nothing for {:?}", self.patience)));
                }
                Ok(false)
            }
            Err(error) => Err(lost(error)),
        }
    }
}
