use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{self, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use tenon_core::{Error, Result, ServerCode};
use tenon_database::{Address, ChannelBinding, Socket, TlsMode};

use super::{Body, malformed, message};

const TLS_REQUEST: u32 = 80_877_103;
const PROTOCOL_3: u32 = 3 << 16;

const ACCEPTED: u32 = 0;
const CLEAR_TEXT: u32 = 3;
const MD5: u32 = 5;
const SASL: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_FINAL: u32 = 12;

/// A wrong password has another code.
const BINDING_DIFFERS: ServerCode = ServerCode::SqlState(*b"28000");

pub enum Channel {
    Plain,
    /// With the hash of the server's certificate, if its kind of signature defines one.
    Encrypted(Option<Vec<u8>>),
}

pub fn negotiate_tls(socket: &mut Socket, address: &Address) -> Result<Channel> {
    if address.tls == TlsMode::Disable {
        return Ok(Channel::Plain);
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
    if Socket::chooses_tls(address, answer == b'S')? {
        socket.start_tls(address).map(Channel::Encrypted)
    } else {
        Ok(Channel::Plain)
    }
}

/// A connection, as far as a login needs it.
pub trait Exchange {
    fn send(&mut self, message: &[u8]) -> Result<()>;

    fn receive(&mut self) -> Result<(u8, Body<'_>)>;
}

pub fn log_in(
    connection: &mut impl Exchange,
    address: &Address,
    channel: &Channel,
    is_replication: bool,
) -> Result<()> {
    let user = &address.user;
    let password = address.password.expose().as_bytes();
    let database = address.database.as_ref().unwrap_or(user);
    let mut settings = vec!["user", user, "database", database, "application_name", "tenon", "client_encoding", "UTF8"];
    settings.extend(if is_replication { &["replication", "database"][..] } else { &[] });
    // Of two values for one name, the server takes the later.
    settings.extend(address.startup.iter().flat_map(|(name, value)| [name.as_str(), value]));
    connection.send(&message(b"", &[&PROTOCOL_3.to_be_bytes(), settings.join("\0").as_bytes(), b"\0\0"]))?;

    let must_bind = address.channel_binding == ChannelBinding::Require;
    match request(connection)? {
        (SASL, offers) => {
            let (mechanism, binding) = choose_mechanism(offers, address.channel_binding, channel)?;
            prove(connection, mechanism, ScramSha256::new(password, binding))?;
        }
        (ACCEPTED, _) if must_bind => return Err(unbound("the server asks for no password")),
        _ if must_bind => return Err(unbound("the server asks for another login method than scram-sha-256")),
        (ACCEPTED, _) => return Ok(()),
        (CLEAR_TEXT, _) if address.tls == TlsMode::VerifyFull => connection.send(&message(b"p", &[password, b"\0"]))?,
        (MD5, mut salt) => {
            let hash = md5_hash(user.as_bytes(), password, salt.u32()?.to_be_bytes());
            connection.send(&message(b"p", &[hash.as_bytes(), b"\0"]))?;
        }
        (method, _) => {
            return Err(Error::failed(format!("the server asks for the login method number {method}"))
                .with_help("use scram-sha-256; a clear-text password needs sslmode=verify-full"));
        }
    }
    expect(connection, ACCEPTED).map(drop)
}

fn request(connection: &mut impl Exchange) -> Result<(u32, Body<'_>)> {
    let (b'R', mut body) = connection.receive()? else { return Err(malformed()) };
    Ok((body.u32()?, body))
}

fn expect(connection: &mut impl Exchange, step: u32) -> Result<&[u8]> {
    let (found, body) = request(connection)?;
    if found == step { Ok(body.0) } else { Err(malformed()) }
}

fn unbound(reason: &str) -> Error {
    Error::failed(format!("channel_binding=require, but {reason}"))
        .with_help("log in with scram-sha-256 over TLS, or write channel_binding=prefer")
}

fn choose_mechanism(
    offers: Body<'_>,
    wish: ChannelBinding,
    channel: &Channel,
) -> Result<(&'static str, sasl::ChannelBinding)> {
    let is_offered = |mechanism: &str| offers.0.split(|&byte| byte == 0).any(|offer| offer == mechanism.as_bytes());
    let (obstacle, binding) = match channel {
        _ if wish == ChannelBinding::Disable => ("it is turned off", sasl::ChannelBinding::unsupported()),
        Channel::Plain => ("the server does not offer TLS", sasl::ChannelBinding::unsupported()),
        // This tells a server that did offer it that the offer was removed on the way.
        _ if !is_offered(SCRAM_SHA_256_PLUS) => ("the server does not offer it", sasl::ChannelBinding::unrequested()),
        Channel::Encrypted(None) => {
            ("the server's certificate is signed with EdDSA or RSA-PSS", sasl::ChannelBinding::unsupported())
        }
        Channel::Encrypted(Some(hash)) => {
            return Ok((SCRAM_SHA_256_PLUS, sasl::ChannelBinding::tls_server_end_point(hash.clone())));
        }
    };
    if wish == ChannelBinding::Require {
        return Err(unbound(obstacle));
    }
    if !is_offered(SCRAM_SHA_256) {
        return Err(Error::failed("the server offers no known login method").with_help("use scram-sha-256"));
    }
    Ok((SCRAM_SHA_256, binding))
}

/// Each side proves that it knows the password.
fn prove(connection: &mut impl Exchange, mechanism: &str, mut scram: ScramSha256) -> Result<()> {
    let length = (scram.message().len() as u32).to_be_bytes();
    connection.send(&message(b"p", &[mechanism.as_bytes(), b"\0", &length, scram.message()]))?;
    scram.update(expect(connection, SASL_CONTINUE)?)?;
    connection.send(&message(b"p", &[scram.message()]))?;
    let proof = expect(connection, SASL_FINAL).map_err(|error| {
        if mechanism == SCRAM_SHA_256_PLUS && error.code() == Some(BINDING_DIFFERS) {
            return error
                .with_help("something on the way ends TLS; if it is your proxy, write channel_binding=disable");
        }
        error
    })?;
    Ok(scram.finish(proof)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A server that makes these requests, whatever it is told.
    struct Scripted {
        requests: std::vec::IntoIter<Vec<u8>>,
        current: Vec<u8>,
        heard: Vec<String>,
    }

    impl Exchange for Scripted {
        fn send(&mut self, message: &[u8]) -> Result<()> {
            self.heard.push(String::from_utf8_lossy(message).into_owned());
            Ok(())
        }

        fn receive(&mut self) -> Result<(u8, Body<'_>)> {
            self.current = self.requests.next().ok_or_else(malformed)?;
            Ok((b'R', Body(&self.current)))
        }
    }

    const BOTH: &str = "SCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0";
    const UNBOUND: &str = "SCRAM-SHA-256\0\0";

    /// What the server hears after the first message. It then accepts without a proof, which must never do.
    fn answers(wish: &str, channel: &Channel, method: u32, body: &str) -> Vec<String> {
        let address = Address::parse(&format!("postgres://u:p@db?channel_binding={wish}"), crate::uri::SCHEME).unwrap();
        let requests = vec![[&method.to_be_bytes(), body.as_bytes()].concat(), ACCEPTED.to_be_bytes().to_vec()];
        let mut server = Scripted { requests: requests.into_iter(), current: Vec::new(), heard: Vec::new() };
        log_in(&mut server, &address, channel, false).unwrap_err();
        server.heard.split_off(1)
    }

    #[test]
    fn a_login_that_must_be_bound_gives_nothing_away_otherwise() {
        let tls = Channel::Encrypted(Some(vec![1]));
        for (method, body) in [(ACCEPTED, ""), (CLEAR_TEXT, ""), (MD5, "salt"), (SASL, UNBOUND), (SASL_FINAL, "v=")] {
            assert!(answers("require", &tls, method, body).is_empty());
        }
        for channel in [Channel::Plain, Channel::Encrypted(None)] {
            assert!(answers("require", &channel, SASL, BOTH).is_empty());
        }
    }

    #[test]
    fn tells_the_server_whether_it_binds_or_could_have() {
        let tls = Channel::Encrypted(Some(vec![1]));
        for (wish, channel, offers, header) in [
            ("require", &tls, BOTH, "p=tls-server-end-point,,"),
            ("prefer", &tls, BOTH, "p=tls-server-end-point,,"),
            ("prefer", &tls, UNBOUND, "y,,"),
            ("prefer", &Channel::Encrypted(None), BOTH, "n,,"),
            ("prefer", &Channel::Plain, UNBOUND, "n,,"),
            ("disable", &tls, BOTH, "n,,"),
        ] {
            assert!(answers(wish, channel, SASL, offers)[0].contains(header), "{wish} {header}");
        }
    }
}
