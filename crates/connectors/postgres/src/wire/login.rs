use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use tenon_core::{Error, Result};
use tenon_database::{Address, Socket, TlsMode};

use super::{Body, malformed, message};

const TLS_REQUEST: u32 = 80_877_103;
const PROTOCOL_3: u32 = 3 << 16;

const ACCEPTED: u32 = 0;
const CLEAR_TEXT: u32 = 3;
const MD5: u32 = 5;
const SASL: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_FINAL: u32 = 12;

pub fn negotiate_tls(socket: &mut Socket, address: &Address) -> Result<()> {
    if address.tls == TlsMode::Disable {
        return Ok(());
    }
    socket.send(&message(b"", &[&TLS_REQUEST.to_be_bytes()]))?;
    let answer = loop {
        match socket.take(|_: &[u8; 1]| Ok(1))? {
            Some(answer) => break socket.lend(answer)[0],
            None => socket.stop.check()?,
        }
    };
    if !b"SN".contains(&answer) {
        return Err(Error::failed("this is not a Postgres server").with_help("check the port"));
    }
    if Socket::chooses_tls(address, answer == b'S')? { socket.start_tls(address) } else { Ok(()) }
}

/// A connection, as far as a login needs it.
pub trait Exchange {
    fn send(&mut self, message: &[u8]) -> Result<()>;

    fn receive(&mut self) -> Result<(u8, Body<'_>)>;
}

pub fn log_in(connection: &mut impl Exchange, address: &Address, is_replication: bool) -> Result<()> {
    let user = &address.user;
    let password = address.password.expose().as_bytes();
    let database = address.database.as_ref().unwrap_or(user);
    let mut settings = vec!["user", user, "database", database, "application_name", "tenon", "client_encoding", "UTF8"];
    settings.extend(if is_replication { &["replication", "database"][..] } else { &[] });
    connection.send(&message(b"", &[&PROTOCOL_3.to_be_bytes(), settings.join("\0").as_bytes(), b"\0\0"]))?;

    let mut scram = ScramSha256::new(password, ChannelBinding::unsupported());
    let mut is_proof_due = false;
    loop {
        let (b'R', mut request) = connection.receive()? else { return Err(malformed()) };
        let answer = match request.u32()? {
            ACCEPTED if !is_proof_due => return Ok(()),
            CLEAR_TEXT if address.tls == TlsMode::VerifyFull => message(b"p", &[password, b"\0"]),
            MD5 => {
                message(b"p", &[md5_hash(user.as_bytes(), password, request.u32()?.to_be_bytes()).as_bytes(), b"\0"])
            }
            SASL => {
                is_proof_due = true;
                let length = (scram.message().len() as u32).to_be_bytes();
                message(b"p", &[SCRAM_SHA_256.as_bytes(), b"\0", &length, scram.message()])
            }
            SASL_CONTINUE => scram.update(request.0).map(|()| message(b"p", &[scram.message()]))?,
            SASL_FINAL => {
                scram.finish(request.0)?;
                is_proof_due = false;
                continue;
            }
            method => {
                return Err(Error::failed(format!("the server asks for the login method number {method}"))
                    .with_help("use scram-sha-256; a clear-text password needs sslmode=verify-full"));
            }
        };
        connection.send(&answer)?;
    }
}
