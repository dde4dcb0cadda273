//! How MySQL's own clients, and hosted services, spell a URI.

use tenon_database::{Parameter, Scheme, TlsMode};

const MODES: &[(&str, TlsMode)] = &[
    ("DISABLED", TlsMode::Disable),
    ("PREFERRED", TlsMode::Prefer),
    ("REQUIRED", TlsMode::Require),
    ("VERIFY_CA", TlsMode::VerifyCa),
    ("VERIFY_IDENTITY", TlsMode::VerifyFull),
];

pub const SCHEME: &Scheme = &Scheme {
    prefixes: &["mysql://"],
    port: 3306,
    parameters: &[
        ("ssl-mode", Parameter::Mode(MODES)),
        ("ssl-ca", Parameter::RootCertificate),
        ("ssl-cert", Parameter::ClientCertificate),
        ("ssl-key", Parameter::ClientKey),
        ("sslaccept", Parameter::Mode(&[("strict", TlsMode::VerifyFull)])),
    ],
};

#[cfg(test)]
mod tests {
    use tenon_database::Address;

    use super::*;

    #[test]
    fn its_own_parameters_decide_the_mode() {
        let mode = |place: &str| Address::parse(&format!("mysql://u@{place}"), SCHEME).ok().map(|address| address.tls);
        assert_eq!(mode("db?ssl-mode=REQUIRED"), Some(TlsMode::Require));
        assert_eq!(mode("db?ssl-mode=required&ssl-ca=ca.pem"), Some(TlsMode::VerifyCa));
        assert_eq!(mode("localhost?sslaccept=strict"), Some(TlsMode::VerifyFull));
        assert_eq!(mode("db?channel_binding=require"), None);
    }
}
