//! Judges certificates with OpenSSL, as the databases' own clients do.
//!
//! rustls holds them to the rules of the web. Those exclude what the manuals of Postgres and MySQL teach people to
//! make: version 1, an authority's certificate as the server's, and a host in the common name alone.

use std::net::IpAddr;

use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::stack::Stack;
use openssl::x509::store::{X509Store, X509StoreBuilder};
use openssl::x509::verify::{X509VerifyFlags, X509VerifyParam};
use openssl::x509::{X509, X509PurposeId, X509StoreContext};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use tenon_core::{Error, Result};

/// 112 bits: no signature with SHA-1, and no RSA key under 2,048 bits.
const SECURITY_LEVEL: i32 = 2;

pub struct Certificate(X509);

impl Certificate {
    pub fn parse(der: &[u8]) -> Result<Self> {
        X509::from_der(der).map(Self).map_err(|_| Error::failed("a certificate is damaged"))
    }

    pub fn public_key(&self) -> Result<SubjectPublicKeyInfoDer<'static>> {
        let key = self.0.public_key().and_then(|key| key.public_key_to_der());
        key.map(Into::into).map_err(|_| Error::failed("a certificate has an unknown kind of key"))
    }

    pub fn has_key(&self, public_key: &[u8]) -> bool {
        let other = PKey::public_key_from_der(public_key);
        self.0.public_key().is_ok_and(|own| other.is_ok_and(|other| own.public_eq(&other)))
    }

    /// The `tls-server-end-point` of RFC 5929. There is none if the signature's algorithm names no hash.
    pub fn end_point(&self) -> Option<Vec<u8>> {
        let hash = match self.0.signature_algorithm().object().nid().signature_algorithms()?.digest {
            Nid::MD5 | Nid::SHA1 => MessageDigest::sha256(),
            other => MessageDigest::from_nid(other)?,
        };
        self.0.digest(hash).ok().map(|digest| digest.to_vec())
    }

    /// By libpq's rule: the common name counts unless there is an alternative name of the host's kind.
    pub fn check_name(&self, host: &str) -> Result<()> {
        let alternatives = self.0.subject_alt_names();
        let alternatives = || alternatives.iter().flatten();
        let mut names: Vec<String> = alternatives().filter_map(|name| name.dnsname()).map(str::to_owned).collect();
        let ips: Vec<IpAddr> = alternatives().filter_map(|name| name.ipaddress().and_then(ip_address)).collect();
        let host_ip = host.parse::<IpAddr>().ok();
        let has_own_kind = if host_ip.is_some() { !ips.is_empty() } else { !names.is_empty() };
        if !has_own_kind {
            let common = self.0.subject_name().entries_by_nid(Nid::COMMONNAME).next();
            names.extend(common.map(|name| String::from_utf8_lossy(name.data().as_slice()).into_owned()));
        }
        if host_ip.is_some_and(|ip| ips.contains(&ip)) || names.iter().any(|name| covers(name, host)) {
            return Ok(());
        }
        names.extend(ips.iter().map(IpAddr::to_string));
        let names: Vec<String> = names.iter().map(|name| format!("`{}`", name.escape_debug())).collect();
        let names = if names.is_empty() { "no host".to_owned() } else { names.join(", ") };
        Err(Error::failed(format!("the server's certificate is for {names}, and not for `{host}`")))
    }
}

fn ip_address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

/// A leading `*` stands for one whole label of a host name.
fn covers(name: &str, host: &str) -> bool {
    match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) if host.parse::<IpAddr>().is_err() => {
            !label.is_empty() && !domain.is_empty() && domain.eq_ignore_ascii_case(rest)
        }
        _ => name.eq_ignore_ascii_case(host),
    }
}

/// The certificates at which a server's chain may end.
pub struct Authorities(X509Store);

impl Authorities {
    pub fn new(certificates: Vec<Certificate>) -> Result<Self> {
        let build = || {
            let mut rules = X509VerifyParam::new()?;
            rules.set_purpose(X509PurposeId::SSL_SERVER)?;
            rules.set_auth_level(SECURITY_LEVEL);
            // Some services hand out an intermediate authority, or the server's own certificate.
            rules.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
            let mut store = X509StoreBuilder::new()?;
            store.set_param(&rules)?;
            for certificate in certificates {
                store.add_cert(certificate.0)?;
            }
            Ok::<_, ErrorStack>(Self(store.build()))
        };
        build().map_err(Error::failed)
    }

    pub fn check(&self, certificate: &Certificate, intermediates: Vec<Certificate>) -> Result<()> {
        let find_fault = || {
            let mut chain = Stack::new()?;
            for intermediate in intermediates {
                chain.push(intermediate.0)?;
            }
            X509StoreContext::new()?.init(&self.0, &certificate.0, &chain, |context| {
                Ok(if context.verify_cert()? { None } else { Some(context.error()) })
            })
        };
        match find_fault().map_err(Error::failed)? {
            None => Ok(()),
            Some(fault) => Err(Error::failed(format!("the server's certificate is not trusted: {fault}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use openssl::x509::X509Name;
    use openssl::x509::extension::SubjectAlternativeName;

    use super::*;

    fn named(common: &str, alternatives: &[&str]) -> Certificate {
        let mut subject = X509Name::builder().unwrap();
        subject.append_entry_by_nid(Nid::COMMONNAME, common).unwrap();
        let mut certificate = X509::builder().unwrap();
        certificate.set_subject_name(&subject.build()).unwrap();
        let mut names = SubjectAlternativeName::new();
        for name in alternatives {
            match name.parse::<IpAddr>() {
                Ok(_) => names.ip(name),
                Err(_) => names.dns(name),
            };
        }
        if !alternatives.is_empty() {
            let names = names.build(&certificate.x509v3_context(None, None)).unwrap();
            certificate.append_extension(names).unwrap();
        }
        Certificate(certificate.build())
    }

    #[test]
    fn matches_names_as_libpq_does() {
        let cases: &[(&str, &[&str], &str, bool)] = &[
            ("db.example", &[], "DB.example", true),
            ("db.example", &[], "db", false),
            ("db.example\0.other", &[], "db.example", false),
            ("db.example", &["other.example"], "db.example", false),
            ("db.example", &["10.0.0.1"], "db.example", true),
            ("10.0.0.1", &["db.example"], "10.0.0.1", true),
            ("10.0.0.1", &["10.0.0.2"], "10.0.0.1", false),
            ("server", &["a.example", "fd00::1"], "fd00:0::1", true),
            ("server", &["a.example", "*.db.example"], "one.db.example", true),
            ("*.db.example", &[], "one.two.db.example", false),
            ("*.db.example", &[], "db.example", false),
            ("o*.db.example", &[], "one.db.example", false),
            ("*.", &[], "db.", false),
            ("*.0.0.1", &[], "10.0.0.1", false),
        ];
        for &(common, alternatives, host, fits) in cases {
            assert_eq!(named(common, alternatives).check_name(host).is_ok(), fits, "{common} {alternatives:?} {host}");
        }
    }
}
