use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use tenon_core::{Error, Result, Secret, suggest};
use url::Url;

/// How one kind of database spells its URIs.
pub struct Scheme {
    pub prefixes: &'static [&'static str],
    pub port: u16,
    /// Besides those that all have.
    pub parameters: &'static [(&'static str, Parameter)],
}

#[derive(Clone, Copy)]
pub enum Parameter {
    Mode(&'static [(&'static str, TlsMode)]),
    RootCertificate,
    ClientCertificate,
    ClientKey,
    ChannelBinding,
    /// It is sent to the server.
    Startup,
    /// Only these values ask for no more than Tenon does.
    OneOf(&'static [(&'static str, ())]),
    /// Hosted services print it for other clients, and it guards nothing.
    Ignored,
}

const PARAMETERS: &[(&str, Parameter)] = &[
    ("sslmode", Parameter::Mode(MODES)),
    ("sslrootcert", Parameter::RootCertificate),
    ("sslcert", Parameter::ClientCertificate),
    ("sslkey", Parameter::ClientKey),
];
const MODES: &[(&str, TlsMode)] = &[
    ("disable", TlsMode::Disable),
    ("prefer", TlsMode::Prefer),
    ("require", TlsMode::Require),
    ("verify-ca", TlsMode::VerifyCa),
    ("verify-full", TlsMode::VerifyFull),
];
const BINDINGS: &[(&str, ChannelBinding)] =
    &[("disable", ChannelBinding::Disable), ("prefer", ChannelBinding::Prefer), ("require", ChannelBinding::Require)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsMode {
    Disable,
    /// Encrypts if the server offers it, and trusts any certificate.
    Prefer,
    /// Always encrypts, and trusts any certificate.
    Require,
    /// Always encrypts, and checks the certificate's chain.
    VerifyCa,
    /// Always encrypts, and checks the certificate's chain and name.
    VerifyFull,
}

impl TlsMode {
    /// Whether the server must show who it is.
    pub fn verifies(self) -> bool {
        matches!(self, Self::VerifyCa | Self::VerifyFull)
    }
}

/// Whether a Postgres login is tied to the server's certificate, so that nobody in between can relay it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelBinding {
    Disable,
    Prefer,
    Require,
}

/// A database server and the login for it. It displays as `host:port`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Secret,
    pub database: Option<String>,
    pub tls: TlsMode,
    /// Without it, the system's authorities are trusted.
    pub root_certificate: Option<PathBuf>,
    pub client_certificate: Option<PathBuf>,
    /// Without it, the key is in the certificate's file.
    pub client_key: Option<PathBuf>,
    pub channel_binding: ChannelBinding,
    /// Names and values for the first message of a Postgres session.
    pub startup: Vec<(String, String)>,
}

impl Address {
    /// Errors never quote the URI: in a malformed one, any part may be the password.
    pub fn parse(uri: &str, spelling: &Scheme) -> Result<Self> {
        let malformed = || {
            Error::failed("this is not a valid database URI").with_help(
                "write scheme://user:password@host:port/database, or give the password in the key `password`",
            )
        };
        let decode = |text: &str| percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| malformed());
        // The login ends at the last `@`, so that a password needs no encoding but that of `%`.
        let (scheme, rest) = uri.split_once("://").ok_or_else(malformed)?;
        let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let url = Url::parse(&format!("{scheme}://{place}")).map_err(|_| malformed())?;
        let known = [PARAMETERS, spelling.parameters].concat();
        // An `@` in a parameter must not make a host of what follows it.
        let has_parameter =
            login.contains("?ssl") || known.iter().any(|(name, _)| login.contains(&format!("?{name}=")));
        if url.fragment().is_some() || has_parameter {
            return Err(malformed());
        }
        let mut address = Self {
            host: url.host_str().ok_or_else(malformed)?.trim_matches(['[', ']']).to_owned(),
            port: url.port().unwrap_or(spelling.port),
            user: decode(user)?,
            password: Secret::new(decode(password)?),
            database: Some(decode(url.path().trim_start_matches('/'))?).filter(|name| !name.is_empty()),
            tls: TlsMode::VerifyFull,
            root_certificate: None,
            client_certificate: None,
            client_key: None,
            channel_binding: ChannelBinding::Prefer,
            startup: Vec::new(),
        };
        if address.user.is_empty() {
            return Err(Error::failed("the URI names no user").with_help("write user:password@ before the host"));
        }
        address.read_parameters(&url, &known)?;
        address.refuse_contradictions()?;
        Ok(address)
    }

    /// By the host's text alone: whoever answers for a name can make it resolve to anything.
    pub fn is_loopback(&self) -> bool {
        self.host.eq_ignore_ascii_case("localhost")
            || self.host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
    }

    fn read_parameters(&mut self, url: &Url, known: &[(&str, Parameter)]) -> Result<()> {
        let mut mode = None;
        for (name, value) in url.query_pairs() {
            let Some(&(_, parameter)) = known.iter().find(|(known, _)| *known == name) else {
                let help = suggest(&name, known.iter().map(|&(known, _)| known));
                return Err(Error::failed("the URI has an unknown parameter").with_help(help));
            };
            if value.contains('\0') {
                return Err(Error::failed(format!("the URI's `{name}` holds a zero byte")));
            }
            match parameter {
                Parameter::Mode(spellings) => mode = Some(choose(&name, &value, spellings)?),
                Parameter::RootCertificate => self.root_certificate = path(&name, &value)?,
                Parameter::ClientCertificate => self.client_certificate = path(&name, &value)?,
                Parameter::ClientKey => self.client_key = path(&name, &value)?,
                Parameter::ChannelBinding => self.channel_binding = choose(&name, &value, BINDINGS)?,
                Parameter::Startup => self.startup.push((name.into_owned(), value.into_owned())),
                Parameter::OneOf(values) => choose(&name, &value, values)?,
                Parameter::Ignored => {}
            }
        }
        self.tls = match (mode, self.root_certificate.is_some()) {
            (Some(TlsMode::Require), true) => TlsMode::VerifyCa,
            (Some(mode), _) => mode,
            (None, false) if self.is_loopback() => TlsMode::Prefer,
            (None, _) => TlsMode::VerifyFull,
        };
        let trusts_system = self.root_certificate.take_if(|path| path.as_os_str() == "system").is_some();
        if trusts_system && self.tls != TlsMode::VerifyFull {
            return Err(Error::failed("`sslrootcert=system` needs sslmode=verify-full")
                .with_help("remove `sslmode`: anyone can get a certificate for some name from a public authority"));
        }
        Ok(())
    }

    fn refuse_contradictions(&self) -> Result<()> {
        let is_plain = self.tls == TlsMode::Disable;
        let (problem, help) = if self.root_certificate.is_some() && !self.tls.verifies() {
            ("`sslrootcert` would go unused", "write sslmode=verify-full")
        } else if self.client_key.is_some() && self.client_certificate.is_none() {
            ("`sslkey` would go unused", "add `sslcert`")
        } else if is_plain && self.client_certificate.is_some() {
            ("`sslcert` needs TLS", "remove sslmode=disable")
        } else if is_plain && self.channel_binding == ChannelBinding::Require {
            ("channel_binding=require needs TLS", "remove sslmode=disable")
        } else {
            return Ok(());
        };
        Err(Error::failed(problem).with_help(help))
    }
}

fn choose<T: Copy>(name: &str, value: &str, choices: &[(&str, T)]) -> Result<T> {
    let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value));
    chosen.map(|&(_, choice)| choice).ok_or_else(|| {
        let help = suggest(value, choices.iter().map(|&(word, _)| word));
        Error::failed(format!("the URI has an unknown `{name}`")).with_help(help)
    })
}

/// An empty one is none, as in libpq.
fn path(name: &str, value: &str) -> Result<Option<PathBuf>> {
    // Errors print paths, so a key must not pass for one.
    if value.contains("-----") {
        return Err(Error::failed(format!("`{name}` takes the path of a file, and not its content")));
    }
    Ok((!value.is_empty()).then(|| value.into()))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub const PLAIN: &Scheme = &Scheme { prefixes: &["sql://"], port: 3306, parameters: &[] };

    #[test]
    fn decodes_the_login() {
        let address = Address::parse("sql://repl:p%2Fw@d@[::1]/shop?sslmode=require", PLAIN).unwrap();
        assert_eq!((address.host.as_str(), address.port, address.password.expose()), ("::1", 3306, "p/w@d"));
        assert_eq!((address.database.as_deref(), address.tls), (Some("shop"), TlsMode::Require));
        assert!(!format!("{address} {address:?}").contains("p/w"));
    }

    #[test]
    fn never_takes_part_of_a_password_for_an_address() {
        for password in ["12/hunter", "12#hunter", "a@b?hunter", "p:q %zz"] {
            let address = Address::parse(&format!("sql://u:{password}@db/x"), PLAIN).unwrap();
            assert_eq!((address.host.as_str(), address.port, address.password.expose()), ("db", 3306, password));
        }
        for uri in ["sql://u:hunter/x", "sql://u:hunter@db/x?sslmode=verify-full&sslrootcert=/a@b"] {
            assert!(!Address::parse(uri, PLAIN).unwrap_err().to_string().contains("hunter"));
        }
    }

    fn mode(place: &str) -> TlsMode {
        Address::parse(&format!("sql://u:p@{place}"), PLAIN).unwrap().tls
    }

    #[test]
    fn only_loopback_goes_unverified_by_default() {
        for host in ["localhost", "LocalHost:1", "127.0.0.1", "127.8.9.10", "[::1]", "[0::1]", "[::ffff:127.0.0.1]"] {
            assert_eq!(mode(host), TlsMode::Prefer, "{host}");
        }
        for host in ["db", "10.0.0.1", "0.0.0.0", "[::]", "127.1", "localhost.", "a.localhost", "127.0.0.1.example"] {
            assert_eq!(mode(host), TlsMode::VerifyFull, "{host}");
        }
    }

    #[test]
    fn the_parameters_decide_the_mode() {
        for (place, expected) in [
            ("db?sslmode=prefer", TlsMode::Prefer),
            ("db?sslmode=require&sslrootcert=", TlsMode::Require),
            ("db?sslmode=require&sslrootcert=ca.pem", TlsMode::VerifyCa),
            ("localhost?sslrootcert=ca.pem", TlsMode::VerifyFull),
            ("localhost?sslrootcert=system", TlsMode::VerifyFull),
        ] {
            assert_eq!(mode(place), expected, "{place}");
        }
    }

    #[test]
    fn refuses_what_it_would_not_honour() {
        for uri in [
            "sql://u@db?sslmode=prefer&sslrootcert=ca.pem",
            "sql://u@db?sslmode=require&sslrootcert=system",
            "sql://u@db?sslmode=verify-ca&sslrootcert=system",
            "sql://u@db?sslmode=disable&sslcert=me.pem",
            "sql://u@db?sslkey=me.key",
            "sql://u@db?sslcert=me.pem&sslkey=-----BEGIN PRIVATE KEY-----hunter",
            "sql://u@db?sslpassword=hunter",
        ] {
            assert!(!Address::parse(uri, PLAIN).unwrap_err().to_string().contains("hunter"), "{uri}");
        }
    }
}
