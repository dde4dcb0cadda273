use std::time::Duration;

use tenon_core::{Result, Stop};
use tenon_database::{Address, Socket};

use super::login::log_in;
use super::{Cursor, Packets, column_type};

const QUIT: u8 = 0x01;
const QUERY: u8 = 0x03;
const PING: u8 = 0x0e;
const PREPARE: u8 = 0x16;
const EXECUTE: u8 = 0x17;
const CLOSE: u8 = 0x19;

const PING_PATIENCE: Duration = Duration::from_secs(10);

/// A slow sink makes us stop reading for as long as it likes, which the server must not take for a lost client.
const SESSION: &str = "SET NAMES utf8mb4, autocommit = 1, net_write_timeout = 86400, wait_timeout = 86400";

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnDefinition {
    pub name: String,
    pub is_expression: bool,
    pub column_type: u8,
    pub length: u32,
    pub decimals: u8,
    pub unsigned: bool,
    pub binary: bool,
}

pub struct Statement {
    id: u32,
    pub columns: Vec<ColumnDefinition>,
}

/// A bound value in its wire form: two bytes of type, then the value.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter(pub Vec<u8>);

impl Parameter {
    pub fn new(column_type: u8, unsigned: bool, value: &[u8]) -> Self {
        Self([&[column_type, u8::from(unsigned) << 7], value].concat())
    }

    fn text(text: &str) -> Self {
        Self::new(
            column_type::VAR_STRING,
            false,
            &[&[0xfe], &(text.len() as u64).to_le_bytes()[..], text.as_bytes()].concat(),
        )
    }
}

pub struct Connection {
    pub packets: Packets,
    /// A statement that is closed before the next is prepared, by when its rows have been read.
    spent: Option<u32>,
}

impl Connection {
    pub fn open(address: &Address, stop: &Stop) -> Result<Self> {
        Self::open_with(address, ", time_zone = '+00:00'", stop)
    }

    /// In the time zone that any other client of the user gets.
    pub fn for_reference(address: &Address, stop: &Stop) -> Result<Self> {
        Self::open_with(address, "", stop)
    }

    fn open_with(address: &Address, settings: &str, stop: &Stop) -> Result<Self> {
        let mut packets = Packets::new(Socket::connect(address, stop)?);
        log_in(&mut packets, address)?;
        packets.socket.patience = Socket::QUERY_PATIENCE;
        let mut connection = Self { packets, spent: None };
        connection.query(&format!("{SESSION}{settings}"))?;
        Ok(connection)
    }

    pub fn ping(&mut self) -> Result<()> {
        self.packets.command(&[PING])?;
        self.packets.socket.patience = PING_PATIENCE;
        self.packets.receive()?;
        self.packets.socket.patience = Socket::QUERY_PATIENCE;
        Ok(())
    }

    /// For statements with few rows or none. Null comes back as empty text.
    pub fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        self.packets.command(&[&[QUERY], sql.as_bytes()].concat())?;
        let columns = self.result_columns()?.len();
        let mut rows = Vec::new();
        while columns > 0
            && let Some(row) = self.next_row()?
        {
            let mut row = Cursor(row);
            let cell = |_| if row.0.starts_with(&[0xfb]) { row.byte().map(|_| String::new()) } else { row.text() };
            rows.push((0..columns).map(cell).collect::<Result<_>>()?);
        }
        Ok(rows)
    }

    /// The `N` values of a query's one row.
    pub fn values<const N: usize>(&mut self, sql: &str) -> Result<[String; N]> {
        self.query(sql)?.pop().and_then(|row| row.try_into().ok()).ok_or_else(super::malformed)
    }

    /// Like `query`, with bound text, for `N` columns that are all text.
    pub fn query_with<const N: usize>(&mut self, sql: &str, values: &[&str]) -> Result<Vec<[String; N]>> {
        let statement = self.prepare(sql)?;
        self.execute(statement, &values.iter().map(|value| Parameter::text(value)).collect::<Vec<_>>())?;
        let mut rows = Vec::new();
        while let Some(row) = self.next_row()? {
            let mut row = Cursor(row);
            let nulls = row.take(1 + (N + 9) / 8)?;
            let mut cells = [const { String::new() }; N];
            for (column, cell) in cells.iter_mut().enumerate() {
                if !Self::is_null(nulls, column) {
                    *cell = row.text()?;
                }
            }
            rows.push(cells);
        }
        Ok(rows)
    }

    /// A binary row starts with a zero byte, then a bitmap whose first two bits are unused.
    #[inline(always)]
    pub fn is_null(row_start: &[u8], column: usize) -> bool {
        row_start[1 + (column + 2) / 8] >> ((column + 2) % 8) & 1 == 1
    }

    pub fn prepare(&mut self, sql: &str) -> Result<Statement> {
        if let Some(id) = self.spent.take() {
            self.packets.command(&[&[CLOSE], &id.to_le_bytes()[..]].concat())?;
        }
        self.packets.command(&[&[PREPARE], sql.as_bytes()].concat())?;
        let mut reply = Cursor(self.packets.receive()?);
        let _ = reply.byte()?;
        let id = reply.int(4)?;
        let columns = reply.int(2)?;
        let parameters = reply.int(2)?;
        self.definitions(parameters as usize)?;
        Ok(Statement { id: id as u32, columns: self.definitions(columns as usize)? })
    }

    /// Returns the result's columns. Its rows follow from `next_row`, in the binary protocol.
    pub fn execute(&mut self, statement: Statement, parameters: &[Parameter]) -> Result<Vec<ColumnDefinition>> {
        self.spent = Some(statement.id);
        // No cursor, one iteration.
        let mut request = [&[EXECUTE], &statement.id.to_le_bytes()[..], &[0, 1, 0, 0, 0]].concat();
        if !parameters.is_empty() {
            // None is null, and their types follow.
            request.resize(request.len() + parameters.len().div_ceil(8), 0);
            request.push(1);
            request.extend(parameters.iter().flat_map(|parameter| parameter.0.iter().take(2)));
            request.extend(parameters.iter().flat_map(|parameter| parameter.0.iter().skip(2)));
        }
        self.packets.command(&request)?;
        self.result_columns()
    }

    #[inline]
    pub fn next_row(&mut self) -> Result<Option<&[u8]>> {
        let packet = self.packets.receive()?;
        Ok(Some(packet).filter(|packet| !(packet.starts_with(&[0xfe]) && packet.len() < 9)))
    }

    fn result_columns(&mut self) -> Result<Vec<ColumnDefinition>> {
        let count = Cursor(self.packets.receive()?).length()?;
        self.definitions(count)
    }

    fn definitions(&mut self, count: usize) -> Result<Vec<ColumnDefinition>> {
        let mut columns = Vec::new();
        while count > 0
            && let Some(packet) = self.next_row()?
        {
            columns.push(definition(Cursor(packet))?);
        }
        Ok(columns)
    }
}

/// Saying goodbye keeps the server from counting the connection as aborted.
impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.packets.command(&[QUIT]);
    }
}

fn definition(mut packet: Cursor<'_>) -> Result<ColumnDefinition> {
    const BINARY_CHARSET: u64 = 63;
    const UNSIGNED_FLAG: u64 = 32;
    let _catalog = packet.bytes()?;
    let _database = packet.bytes()?;
    let _alias = packet.bytes()?;
    let is_expression = packet.bytes()?.is_empty();
    let name = packet.text()?;
    let _column = packet.bytes()?;
    let _ = packet.length()?;
    Ok(ColumnDefinition {
        name,
        is_expression,
        binary: packet.int(2)? == BINARY_CHARSET,
        length: packet.int(4)? as u32,
        column_type: packet.byte()?,
        unsigned: packet.int(2)? & UNSIGNED_FLAG != 0,
        decimals: packet.byte()?,
    })
}
