use std::sync::Once;

use mysql_common::auth::plugins::{AuthProc, ChallengeResponsePlugin, Context};
use mysql_common::constants::CapabilityFlags as Capability;
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest};
use mysql_common::proto::MySerialize;
use tenon_core::{Error, Result};
use tenon_database::{Address, Socket, TlsMode};

use super::{Packets, malformed};

const MAX_PACKET: u32 = 1 << 30;
const UTF8MB4: u8 = 45;
const SCRAMBLE_BYTES: usize = 20;
/// How `caching_sha2_password` asks for the password itself, as it does after each restart of the server.
const FULL_AUTHENTICATION: &[u8] = &[0x04];

struct Login<'a> {
    address: &'a Address,
    encrypted: bool,
    scramble: Vec<u8>,
}

impl Context for &Login<'_> {
    fn pass(&self) -> &[u8] {
        self.address.password.expose().as_bytes()
    }

    fn is_ipc_transport(&self) -> bool {
        false
    }

    fn is_tls_transport(&self) -> bool {
        self.encrypted
    }

    fn scramble(&self) -> &[u8] {
        &self.scramble
    }

    fn server_key_pem(&self) -> Option<&[u8]> {
        None
    }
}

impl Login<'_> {
    /// Starts a method of authentication, and returns it with its first answer.
    fn start(&mut self, plugin: &AuthPlugin<'_>, scramble: &[u8]) -> Result<(AuthProc, Vec<u8>)> {
        let name = String::from_utf8_lossy(plugin.as_bytes());
        let allowed = match plugin {
            AuthPlugin::CachingSha2Password | AuthPlugin::MysqlNativePassword | AuthPlugin::Sha256Password => true,
            AuthPlugin::MysqlClearPassword => self.address.tls == TlsMode::VerifyFull,
            _ => false,
        };
        let mut method = plugin.init().ok().filter(|_| allowed).ok_or_else(|| {
            Error::failed(format!("the server asks for the login method {name}"))
                .with_help("use caching_sha2_password; a clear-text password needs sslmode=verify-full")
        })?;
        if *plugin == AuthPlugin::Sha256Password {
            self.warn_if_exposed();
        }
        self.scramble = scramble[..scramble.len().min(SCRAMBLE_BYTES)].to_vec();
        let answer = method.run(&*self, &self.scramble).map_err(Error::failed)?;
        Ok((method, answer.data().unwrap_or_default().to_vec()))
    }

    /// Whoever answers can read the password: even without TLS, the key that encrypts it is the server's word.
    /// Refusing would end `sslmode=require` for MySQL's default accounts, and the URI has asked for that mode.
    fn warn_if_exposed(&self) {
        static WARNING: Once = Once::new();
        let address = self.address;
        if !address.tls.verifies() && !address.is_loopback() && !address.password.expose().is_empty() {
            WARNING.call_once(|| {
                tracing::warn!(
                    "{address} asks for the password itself, and `sslmode` does not check who it is; \
                    write sslmode=verify-ca or verify-full, with `sslrootcert`"
                );
            });
        }
    }
}

fn send(packets: &mut Packets, packet: &impl MySerialize) -> Result<()> {
    let mut payload = Vec::new();
    packet.serialize(&mut payload);
    packets.send(&payload)
}

pub fn log_in(packets: &mut Packets, address: &Address) -> Result<()> {
    let greeting = packets.receive()?.to_vec();
    let greeting: HandshakePacket<'_> = ParseBuf(&greeting)
        .parse(())
        .map_err(|_| Error::failed("this is not a MySQL server").with_help("check the port"))?;
    let encrypted = Socket::chooses_tls(address, greeting.capabilities().contains(Capability::CLIENT_SSL))?;
    let mut login = Login { address, encrypted, scramble: Vec::new() };

    let mut capabilities = Capability::CLIENT_PROTOCOL_41
        | Capability::CLIENT_LONG_PASSWORD
        | Capability::CLIENT_LONG_FLAG
        | Capability::CLIENT_TRANSACTIONS
        | Capability::CLIENT_SECURE_CONNECTION
        | Capability::CLIENT_PLUGIN_AUTH
        | Capability::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA;
    capabilities.set(Capability::CLIENT_CONNECT_WITH_DB, address.database.is_some());
    if login.encrypted {
        capabilities |= Capability::CLIENT_SSL;
        send(packets, &SslRequest::new(capabilities, MAX_PACKET, UTF8MB4))?;
        packets.socket.start_tls(address)?;
    }

    let plugin = greeting.auth_plugin().unwrap_or(AuthPlugin::MysqlNativePassword);
    let (mut method, answer) = login.start(&plugin, &greeting.nonce())?;
    let response = HandshakeResponse::new(
        Some(answer),
        greeting.server_version_parsed().unwrap_or((8, 0, 0)),
        Some(address.user.as_bytes()),
        address.database.as_ref().map(String::as_bytes),
        Some(plugin),
        capabilities,
        Some([("program_name".to_owned(), "tenon".to_owned())].into()),
        MAX_PACKET,
    );
    send(packets, &response)?;

    loop {
        let packet = packets.receive()?;
        let answer = match packet {
            [0x00, ..] => return Ok(()),
            [0x01, challenge @ ..] => {
                if challenge == FULL_AUTHENTICATION {
                    login.warn_if_exposed();
                }
                method.run(&login, challenge).map_err(Error::failed)?.data().map(<[u8]>::to_vec)
            }
            [0xfe, ..] => {
                let switch: AuthSwitchRequest<'_> = ParseBuf(packet).parse(()).map_err(|_| malformed())?;
                let answer;
                (method, answer) = login.start(&switch.auth_plugin(), switch.plugin_data())?;
                Some(answer)
            }
            _ => return Err(malformed()),
        };
        answer.map_or(Ok(()), |answer| packets.send(&answer))?;
    }
}
