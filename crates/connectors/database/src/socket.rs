use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::pki_types::ServerName;
use rustls::{ClientConnection, StreamOwned};
use tenon_core::{Error, Result, Stop};

use crate::{Address, TlsMode};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

trait Transport: Read + Write + Send {}
impl<T: Read + Write + Send> Transport for T {}

/// A connection whose reads never wait for longer than a stop may. Messages are lent from its buffer.
pub struct Socket {
    socket: TcpStream,
    transport: Box<dyn Transport>,
    buffer: Vec<u8>,
    unread: Range<usize>,
    pub stop: Stop,
    /// How long the server may say nothing before the connection counts as lost.
    pub patience: Duration,
    /// When a read first found nothing.
    silent_since: Option<Instant>,
}

fn lost(error: io::Error) -> Error {
    if error.kind() == ErrorKind::UnexpectedEof {
        return Error::transient("the server closed the connection");
    }
    Error::transient(format!("the connection was lost: {error}"))
}

impl Socket {
    /// A query may work this long before its first row.
    pub const QUERY_PATIENCE: Duration = Duration::from_secs(30 * 60);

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
        let buffer = vec![0; 256 << 10];
        let stop = stop.clone();
        Ok(Self { socket, transport, buffer, unread: 0..0, stop, patience: CONNECT_TIMEOUT, silent_since: None })
    }

    /// Whether to encrypt. Fails if `sslmode` demands it and the server cannot.
    pub fn chooses_tls(address: &Address, is_offered: bool) -> Result<bool> {
        match address.tls {
            TlsMode::Disable => Ok(false),
            TlsMode::Prefer => Ok(is_offered),
            _ if is_offered => Ok(true),
            _ => Err(Error::failed("the server does not offer TLS").with_help("turn it on, or lower `sslmode`")),
        }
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

    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        self.transport.write_all(bytes).and_then(|()| self.transport.flush()).map_err(lost)
    }

    /// Takes the next message, whose length `measure` works out from its first `HEADER` bytes. Returns its place
    /// for `lend`, or `None` after a moment of silence.
    #[inline]
    pub fn take<const HEADER: usize>(
        &mut self,
        measure: impl Fn(&[u8; HEADER]) -> Result<usize>,
    ) -> Result<Option<Range<usize>>> {
        loop {
            let needed = self.buffer[self.unread.clone()].first_chunk().map_or(Ok(HEADER), &measure)?;
            if self.unread.len() >= needed {
                self.unread.start += needed;
                return Ok(Some(self.unread.start - needed..self.unread.start));
            }
            if !self.fill()? {
                return Ok(None);
            }
        }
    }

    /// Valid until the next `take`.
    #[inline]
    pub fn lend(&self, place: Range<usize>) -> &[u8] {
        &self.buffer[place]
    }

    /// Returns whether anything came. The buffer grows with what arrives, not with what a header claims.
    fn fill(&mut self) -> Result<bool> {
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        if self.unread.end == self.buffer.len() {
            self.buffer.resize(self.buffer.len() * 2, 0);
        }
        match self.transport.read(&mut self.buffer[self.unread.end..]) {
            Ok(0) => Err(lost(ErrorKind::UnexpectedEof.into())),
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
