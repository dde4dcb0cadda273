use std::ops::Range;
use std::time::Duration;

use tenon_core::{Context, Error, Result, Stop};
use tenon_database::{Address, Socket};

use super::login::{Exchange, log_in, negotiate_tls};
use super::{Body, TOO_MANY_CONNECTIONS, malformed, message, refusal};

/// The server's own limit.
const MAX_MESSAGE: usize = 1 << 30;
/// The one form in which values are read, whatever the database's or the role's defaults.
const FORMATS: [&str; 4] =
    ["DateStyle = ISO", "IntervalStyle = iso_8601", "extra_float_digits = 3", "bytea_output = hex"];
/// A slow sink makes us stop reading for as long as it likes, so only the network may decide that we are gone.
/// A policy that would hide rows fails the query instead.
const FOR_CAPTURE: [&str; 10] = [
    "TimeZone = UTC",
    "row_security = off",
    "tcp_keepalives_idle = 30",
    "tcp_keepalives_interval = 10",
    "statement_timeout = 0",
    "transaction_timeout = 0",
    "idle_in_transaction_session_timeout = 0",
    "idle_session_timeout = 0",
    "wal_sender_timeout = 0",
    "lock_timeout = 0",
];
const IDENTITY: &str = "SELECT pg_backend_pid(), extract(epoch FROM pg_postmaster_start_time())";
const IS_WORKING: &str = "SELECT count(*) FROM pg_stat_activity WHERE pid = $1 AND wait_event_type IS DISTINCT FROM 'Client' \
    AND wait_event_type IS DISTINCT FROM 'Activity'";
/// After each such silence the server is asked, on another connection, whether it is at work for this one.
const LONG_SILENCE: Duration = Duration::from_secs(10);
/// An answer may have been on its way while it was asked.
const LAST_CHANCE: Duration = Duration::from_secs(2);

pub struct ResultColumn {
    pub name: String,
    /// The table and the column that it comes from; zeros for an expression.
    pub origin: (u32, u16),
    pub type_id: (u32, i32),
}

pub struct Connection {
    pub socket: Socket,
    /// Whether the server has yet to say that it is ready for another query.
    is_busy: bool,
    /// The server's process, or a number that a pool has made up.
    pid: u32,
    /// When the server started, which tells it from all others.
    pub server: String,
    /// Through a pool, the statement that makes our settings for one transaction.
    local_settings: Option<String>,
    watch: Option<Watch>,
}

/// Tells a server that is slow from one that is gone.
struct Watch {
    address: Address,
    /// How long the silence had lasted when the server was last asked, and whether it was at work then.
    asked_at: Duration,
    was_working: bool,
}

impl Exchange for Connection {
    fn send(&mut self, message: &[u8]) -> Result<()> {
        self.socket.send(message)
    }

    fn receive(&mut self) -> Result<(u8, Body<'_>)> {
        Connection::receive(self)
    }
}

impl Connection {
    fn open(
        address: &Address,
        is_replication: bool,
        stop: &Stop,
        setup: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Self> {
        let open = || {
            let socket = Socket::connect(address, stop)?;
            let mut connection =
                Self { socket, is_busy: true, pid: 0, server: String::new(), local_settings: None, watch: None };
            let channel = negotiate_tls(&mut connection.socket, address)?;
            log_in(&mut connection, address, &channel, is_replication)?;
            setup(&mut connection)?;
            connection.socket.patience = Socket::QUERY_PATIENCE;
            Ok::<Self, Error>(connection)
        };
        open().within(address)
    }

    /// In the role's own time zone, and in a transaction of its own, so that a pool can stand between.
    pub fn for_reference(address: &Address, stop: &Stop) -> Result<Self> {
        Self::open(address, false, stop, Self::begin_again)
    }

    /// Begins the next such transaction.
    pub fn begin_again(&mut self) -> Result<()> {
        self.script(&begin_for_reference()).map(drop)
    }

    pub fn for_capture(address: &Address, is_replication: bool, stop: &Stop) -> Result<Self> {
        Self::open(address, is_replication, stop, |connection| {
            let [pid, server] = connection.script(IDENTITY)?.try_into().map_err(|_| malformed())?;
            connection.server = server;
            // A pool lends its sessions to others, who must not get our settings with them.
            if pid != connection.pid.to_string() && !is_replication {
                connection.local_settings = Some(settings_for_capture(true));
                return Ok(());
            }
            connection.pid = pid.parse().map_err(|_| malformed())?;
            connection.script(&settings_for_capture(false))?;
            connection.watch = Some(Watch { address: address.clone(), asked_at: Duration::ZERO, was_working: true });
            Ok(())
        })
    }

    fn check_silence(&mut self) -> Result<()> {
        let silence = self.socket.silence();
        let Some(watch) = &mut self.watch else { return Ok(()) };
        if silence < watch.asked_at {
            (watch.asked_at, watch.was_working) = (Duration::ZERO, true);
        }
        if !watch.was_working && silence > watch.asked_at + LAST_CHANCE {
            return Err(Error::transient(format!("the server has said nothing for {silence:.0?}")));
        }
        if silence > watch.asked_at + LONG_SILENCE {
            let mut is_working = false;
            let asked = Self::open(&watch.address, false, &self.socket.stop, |other| {
                let is_same = other.script(IDENTITY)?.last() == Some(&self.server);
                is_working = is_same && other.values(IS_WORKING, &[&self.pid.to_string()])? != ["0"];
                Ok(())
            });
            // A server that refuses one more connection is there.
            watch.was_working = is_working || asked.is_err_and(|error| error.code() == Some(TOO_MANY_CONNECTIONS));
            watch.asked_at = self.socket.silence();
        }
        Ok(())
    }

    /// The next message's tag and the place of its body, unless the server is silent. Its errors come back as ours.
    #[inline]
    fn advance(&mut self) -> Result<Option<(u8, Range<usize>)>> {
        let measure = |&[_, length @ ..]: &[u8; 5]| match u32::from_be_bytes(length) as usize {
            length @ 4..=MAX_MESSAGE => Ok(1 + length),
            _ => Err(malformed()),
        };
        while let Some(place) = self.socket.take(measure)? {
            let tag = self.socket.lend(place.clone())[0];
            let body = place.start + 5..place.end;
            self.is_busy &= tag != b'Z';
            match tag {
                b'E' => return Err(refusal(self.socket.lend(body))),
                // Notices, settings and notifications can come at any time.
                b'N' | b'S' | b'A' => {}
                b'K' => self.pid = Body(self.socket.lend(body)).u32()?,
                _ => return Ok(Some((tag, body))),
            }
        }
        self.check_silence().map(|()| None)
    }

    #[inline]
    fn wait(&mut self) -> Result<(u8, Range<usize>)> {
        loop {
            match self.advance()? {
                Some(message) => return Ok(message),
                None => self.socket.stop.check()?,
            }
        }
    }

    pub fn receive(&mut self) -> Result<(u8, Body<'_>)> {
        self.wait().map(|(tag, body)| (tag, Body(self.socket.lend(body))))
    }

    /// Like `receive`, but gives up after a moment of silence.
    pub fn poll(&mut self) -> Result<Option<(u8, Body<'_>)>> {
        Ok(self.advance()?.map(|(tag, body)| (tag, Body(self.socket.lend(body)))))
    }

    /// Waits for the end of the last answer, even of one that failed.
    fn request(&mut self, messages: &[u8]) -> Result<()> {
        while self.is_busy {
            self.wait()?;
        }
        self.is_busy = true;
        self.socket.send(messages)
    }

    /// Sends statements without parameters, as replication commands must be.
    pub fn start_script(&mut self, sql: &str) -> Result<()> {
        self.request(&message(b"Q", &[sql.as_bytes(), b"\0"]))
    }

    /// Returns the last row of them all.
    pub fn script(&mut self, sql: &str) -> Result<Vec<String>> {
        self.start_script(sql)?;
        Ok(self.texts()?.pop().unwrap_or_default())
    }

    /// Sends a query. Its rows follow from `next_row`, but no more than `most_rows` if that is not zero.
    pub fn start(&mut self, sql: &str, parameters: &[&str], most_rows: u32) -> Result<()> {
        // Until the `S`, they share a transaction.
        let settings = self.local_settings.as_ref().map(|settings| execute(settings, &[], 0)).unwrap_or_default();
        self.request(&[settings, execute(sql, parameters, most_rows), message(b"S", &[])].concat())
    }

    /// For few rows of `N` columns. Null comes back as empty text.
    pub fn query<const N: usize>(&mut self, sql: &str, parameters: &[&str]) -> Result<Vec<[String; N]>> {
        self.start(sql, parameters, 0)?;
        self.texts()?.into_iter().map(|row| row.try_into().map_err(|_| malformed())).collect()
    }

    /// The values of a query's one row.
    pub fn values<const N: usize>(&mut self, sql: &str, parameters: &[&str]) -> Result<[String; N]> {
        self.query(sql, parameters)?.pop().ok_or_else(malformed)
    }

    pub fn texts(&mut self) -> Result<Vec<Vec<String>>> {
        let mut rows = Vec::new();
        while let Some((count, mut row)) = self.next_row()? {
            let cells = (0..count).map(|_| Ok(String::from_utf8_lossy(row.value()?.unwrap_or_default()).into_owned()));
            rows.push(cells.collect::<Result<_>>()?);
        }
        Ok(rows)
    }

    /// With the number of its values.
    #[inline]
    pub fn next_row(&mut self) -> Result<Option<(u16, Body<'_>)>> {
        while self.is_busy {
            if let (b'D', place) = self.wait()? {
                let mut row = Body(self.socket.lend(place));
                return Ok(Some((row.u16()?, row)));
            }
        }
        Ok(None)
    }

    /// The columns that a query would return.
    pub fn describe(&mut self, sql: &str) -> Result<Vec<ResultColumn>> {
        self.request(&[parse(sql), message(b"D", &[b"S\0"]), message(b"S", &[])].concat())?;
        let mut columns = Vec::new();
        while self.is_busy {
            let (b'T', mut body) = self.receive()? else { continue };
            for _ in 0..body.u16()? {
                let name = body.name()?;
                let origin = (body.u32()?, body.u16()?);
                let oid = body.u32()?;
                let _size = body.u16()?;
                let modifier = body.u32()?;
                let _format = body.u16()?;
                columns.push(ResultColumn { name, origin, type_id: (oid, modifier as i32) });
            }
        }
        Ok(columns)
    }
}

fn begin_for_reference() -> String {
    format!("BEGIN READ ONLY; SET LOCAL {}", FORMATS.join("; SET LOCAL "))
}

/// It returns no rows. A setting that this version lacks is passed over.
fn settings_for_capture(is_local: bool) -> String {
    let settings = FORMATS.iter().chain(&FOR_CAPTURE).map(|setting| format!("('{}')", setting.replace(" = ", "', '")));
    format!(
        "SELECT FROM (VALUES {}) wanted (name, value) \
         WHERE CASE WHEN current_setting(name, true) IS NOT NULL THEN set_config(name, value, {is_local}) IS NULL END",
        Vec::from_iter(settings).join(", ")
    )
}

fn execute(sql: &str, parameters: &[&str], most_rows: u32) -> Vec<u8> {
    let values = parameters.iter().flat_map(|value| [&(value.len() as u32).to_be_bytes(), value.as_bytes()].concat());
    let count = (parameters.len() as u16).to_be_bytes();
    // No names, and no formats, which means text.
    let bind = message(b"B", &[&[0; 4], &count, &Vec::from_iter(values), &[0; 2]]);
    [parse(sql), bind, message(b"E", &[b"\0", &most_rows.to_be_bytes()])].concat()
}

/// An unnamed statement, whose parameters' types the server works out.
fn parse(sql: &str) -> Vec<u8> {
    message(b"P", &[b"\0", sql.as_bytes(), &[0; 3]])
}

/// Saying goodbye keeps the server from logging a lost connection.
impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.socket.send(&message(b"X", &[]));
    }
}
