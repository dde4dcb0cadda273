use std::fmt;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use tenon_core::{Error, Result, Secret, suggest};
use url::Url;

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

/// A database server and the login for it. It displays as `host:port`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Secret,
    pub database: Option<String>,
    pub tls: TlsMode,
    pub root_certificate: Option<PathBuf>,
}

impl Address {
    /// Errors never quote the URI: in a malformed one, any part may be the password.
    pub fn parse(uri: &str, default_port: u16) -> Result<Self> {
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
        // An `@` in a parameter must not make a host of what follows it.
        if url.fragment().is_some() || login.contains("?ssl") {
            return Err(malformed());
        }
        let mut address = Self {
            host: url.host_str().ok_or_else(malformed)?.trim_matches(['[', ']']).to_owned(),
            port: url.port().unwrap_or(default_port),
            user: decode(user)?,
            password: Secret::new(decode(password)?),
            database: Some(decode(url.path().trim_start_matches('/'))?).filter(|name| !name.is_empty()),
            tls: TlsMode::Prefer,
            root_certificate: None,
        };
        if address.user.is_empty() {
            return Err(Error::failed("the URI names no user").with_help("write user:password@ before the host"));
        }
        for (name, value) in url.query_pairs() {
            match (&*name, &*value) {
                ("sslmode", "disable") => address.tls = TlsMode::Disable,
                ("sslmode", "prefer") => address.tls = TlsMode::Prefer,
                ("sslmode", "require") => address.tls = TlsMode::Require,
                ("sslmode", "verify-ca") => address.tls = TlsMode::VerifyCa,
                ("sslmode", "verify-full") => address.tls = TlsMode::VerifyFull,
                ("sslmode", other) => {
                    let help = suggest(other, ["disable", "prefer", "require", "verify-ca", "verify-full"]);
                    return Err(Error::failed("the URI has an unknown `sslmode`").with_help(help));
                }
                ("sslrootcert", path) => address.root_certificate = Some(path.into()),
                (other, _) => {
                    let help = suggest(other, ["sslmode", "sslrootcert"]);
                    return Err(Error::failed("the URI has an unknown parameter").with_help(help));
                }
            }
        }
        if address.root_certificate.is_some() && !matches!(address.tls, TlsMode::VerifyCa | TlsMode::VerifyFull) {
            return Err(Error::failed("`sslrootcert` would go unused").with_help("add sslmode=verify-full"));
        }
        Ok(address)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decodes_the_login() {
        let address = Address::parse("sql://repl:p%2Fw@d@[::1]/shop?sslmode=require", 3306).unwrap();
        assert_eq!((address.host.as_str(), address.port, address.password.expose()), ("::1", 3306, "p/w@d"));
        assert_eq!((address.database.as_deref(), address.tls), (Some("shop"), TlsMode::Require));
        assert!(!format!("{address} {address:?}").contains("p/w"));
    }

    #[test]
    fn never_takes_part_of_a_password_for_an_address() {
        for password in ["12/hunter", "12#hunter", "a@b?hunter", "p:q %zz"] {
            let address = Address::parse(&format!("sql://u:{password}@db/x"), 3306).unwrap();
            assert_eq!((address.host.as_str(), address.port, address.password.expose()), ("db", 3306, password));
        }
        for uri in ["sql://u:hunter/x", "sql://u:hunter@db/x?sslmode=verify-full&sslrootcert=/a@b"] {
            assert!(!Address::parse(uri, 3306).unwrap_err().to_string().contains("hunter"));
        }
    }
}
