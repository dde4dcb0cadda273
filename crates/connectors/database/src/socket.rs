use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream, ToSocketAddrs};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::pki_types::ServerName;
use rustls::{ClientConnection, StreamOwned};
use tenon_core::{Error, Result, Stop};

use crate::certificate::Certificate;
use crate::{Address, TlsMode, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

trait Transport: Read + Write + Send {
    /// After a failed write: a server that refuses our certificate says so, and hangs up at once.
    fn refusal(&mut self) -> Option<Error> {
        None
    }
}

impl Transport for TcpStream {}

impl Transport for StreamOwned<ClientConnection, TcpStream> {
    fn refusal(&mut self) -> Option<Error> {
        self.conn.read_tls(&mut self.sock).ok()?;
        tls::refusal(&io::Error::other(self.conn.process_new_packets().err()?))
    }
}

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
    tls::refusal(&error).unwrap_or_else(|| Error::transient(format!("the connection was lost: {error}")))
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
            _ => Err(address.lacks_tls()),
        }
    }

    /// Returns the hash of the server's certificate that a login can be bound to, if it has one.
    pub fn start_tls(&mut self, address: &Address) -> Result<Option<Vec<u8>>> {
        // Anything already buffered came in the clear, and must not pass for encrypted.
        self.unread = 0..0;
        // This name is only announced, and an IP address stands for none. The verifier has the host as written.
        let name = ServerName::try_from(address.host.clone()).unwrap_or(Ipv4Addr::UNSPECIFIED.into());
        let mut tls = ClientConnection::new(Arc::new(address.tls_config()?), name).map_err(Error::failed)?;
        self.socket.set_read_timeout(Some(CONNECT_TIMEOUT))?;
        tls.complete_io(&mut self.socket).map_err(|error| match error.kind() {
            ErrorKind::InvalidData => tls::refusal(&error).unwrap_or_else(|| {
                Error::failed(format!("TLS: {error}"))
                    .with_help("the server needs TLS 1.2 or later with ECDHE, and an RSA key needs 2,048 bits")
            }),
            _ => lost(error),
        })?;
        self.socket.set_read_timeout(Some(Stop::POLL))?;
        let certificate = tls.peer_certificates().and_then(|chain| Certificate::parse(chain.first()?).ok());
        self.transport = Box::new(StreamOwned::new(tls, self.socket.try_clone()?));
        Ok(certificate.and_then(|certificate| certificate.end_point()))
    }

    pub fn silence(&self) -> Duration {
        self.silent_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        let sent = self.transport.write_all(bytes).and_then(|()| self.transport.flush());
        sent.map_err(|error| self.transport.refusal().unwrap_or_else(|| lost(error)))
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
