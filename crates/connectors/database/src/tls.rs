//! The handshake that an address asks for. Files are read for each connection, so renewing them needs no restart.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SigningKey, SingleCertAndKey};
use rustls::{AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, OtherError, SignatureScheme};
use tenon_core::{Context, Error, Result};
use webpki::RawPublicKeyEntity;

use crate::certificate::{Authorities, Certificate};
use crate::{Address, TlsMode};

/// Many times a system's whole bundle of authorities.
const MOST_FILE_BYTES: u64 = 8 << 20;

const UNCHECKED: &str = "sslmode=require checks nothing, so an impostor could get the login";

impl Address {
    pub(crate) fn tls_config(&self) -> Result<ClientConfig> {
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let verifier = Verifier {
            authorities: self.tls.verifies().then(|| self.authorities()).transpose()?,
            address: self.clone(),
            algorithms: provider.signature_verification_algorithms,
        };
        let identity = self.identity(&provider)?;
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(Error::failed)?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        Ok(match identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
            None => builder.with_no_client_auth(),
        })
    }

    fn authorities(&self) -> Result<Authorities> {
        if let Some(path) = &self.root_certificate {
            return load("sslrootcert", path, |file| Authorities::new(parse_all(&certificates(file)?)?));
        }
        let system = rustls_native_certs::load_native_certs().certs;
        Authorities::new(system.iter().filter_map(|der| Certificate::parse(der).ok()).collect())
    }

    fn identity(&self, provider: &CryptoProvider) -> Result<Option<CertifiedKey>> {
        let Some(path) = &self.client_certificate else { return Ok(None) };
        let (own, chain) = load("sslcert", path, |file| {
            let chain = certificates(file)?;
            Ok((parse_all(&chain)?.swap_remove(0), chain))
        })?;
        let key = match &self.client_key {
            Some(path) => load("sslkey", path, |file| private_key(file, provider))?,
            None => load("sslcert", path, |file| private_key(file, provider))?,
        };
        // rustls would check this itself, but not for a certificate of version 1.
        if key.public_key().is_some_and(|public| !own.has_key(&public)) {
            return Err(Error::failed("`sslkey` is not the key of the first certificate in `sslcert`"));
        }
        Ok(Some(CertifiedKey::new(chain, key)))
    }

    /// Adds the ways out to a refusal of the server, and the default that may have caused it.
    fn advise(&self, error: Error, help: &str) -> Error {
        if self.tls == TlsMode::VerifyFull && !self.is_loopback() {
            return error.with_help(format!("sslmode=verify-full is the default beyond loopback: {help}"));
        }
        error.with_help(help)
    }

    pub(crate) fn lacks_tls(&self) -> Error {
        let help = "turn TLS on in the server, and give its authority as `sslrootcert`; on a network that you trust, \
            sslmode=prefer or sslmode=disable goes without";
        self.advise(Error::failed("the server does not offer TLS"), help)
    }
}

fn load<T>(parameter: &str, path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let load = || {
        let mut file = Vec::new();
        File::open(path)?.take(MOST_FILE_BYTES + 1).read_to_end(&mut file)?;
        if file.len() as u64 > MOST_FILE_BYTES {
            return Err(Error::failed("the file is too large"));
        }
        parse(file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&file))
    };
    load().within(format_args!("`{parameter}` {}", path.display()))
}

/// At least one. The PEM reader's own errors are dropped, since they quote the file, which may hold a key.
fn certificates(file: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(file).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        Ok(_) => Err(Error::failed("the file holds no certificate in PEM form")),
        Err(_) => Err(Error::failed("the PEM file is damaged")),
    }
}

fn parse_all(certificates: &[CertificateDer<'_>]) -> Result<Vec<Certificate>> {
    certificates.iter().map(|der| Certificate::parse(der)).collect()
}

fn private_key(file: &[u8], provider: &CryptoProvider) -> Result<Arc<dyn SigningKey>> {
    let key = PrivateKeyDer::from_pem_slice(file).ok().or_else(|| PrivateKeyDer::try_from(file.to_vec()).ok());
    key.and_then(|key| provider.key_provider.load_private_key(key).ok()).ok_or_else(|| {
        if String::from_utf8_lossy(file).contains("ENCRYPTED") {
            return Error::failed("the key has a passphrase").with_help("make a copy without, with `openssl pkey`");
        }
        Error::failed("the file holds no usable private key")
            .with_help("set `sslkey` to a PEM or DER file with an ECDSA, Ed25519 or RSA key, of 2,048 bits or more")
    })
}

/// Our refusal of the server's certificate or its refusal of ours, if the error is one. Trying again would not help.
pub fn refusal(error: &io::Error) -> Option<Error> {
    use AlertDescription::*;
    match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidCertificate(CertificateError::Other(other)) => other.0.downcast_ref().cloned(),
        // In TLS 1.3 this comes after the handshake, in place of the first answer.
        rustls::Error::AlertReceived(
            alert @ (BadCertificate
            | CertificateExpired
            | CertificateRequired
            | CertificateRevoked
            | CertificateUnknown
            | DecryptError
            | UnknownCA
            | UnsupportedCertificate),
        ) => Some(
            Error::failed(format!("the server refuses the client certificate: {alert:?}"))
                .with_help("set `sslcert` and `sslkey` to a current one, from an authority that the server trusts"),
        ),
        _ => None,
    }
}

fn for_rustls(error: Error) -> rustls::Error {
    CertificateError::Other(OtherError(Arc::new(error))).into()
}

/// In every mode, the server must prove that it holds its certificate's key: channel binding rests on that.
struct Verifier {
    address: Address,
    authorities: Option<Authorities>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").finish_non_exhaustive()
    }
}

impl Verifier {
    fn check(&self, certificate: &[u8], intermediates: &[CertificateDer<'_>]) -> Result<()> {
        let Some(authorities) = &self.authorities else { return Ok(()) };
        let certificate = Certificate::parse(certificate)?;
        authorities.check(&certificate, parse_all(intermediates)?).map_err(|error| {
            let help = "set `sslrootcert` to the PEM file of the server's authority, and add sslmode=verify-ca if \
                the certificate names another host";
            self.address.advise(error, &format!("{help}; {UNCHECKED}"))
        })?;
        if self.address.tls != TlsMode::VerifyFull {
            return Ok(());
        }
        certificate.check_name(&self.address.host).map_err(|error| {
            let help = "connect by a name in the certificate, or check only its authority with sslmode=verify-ca \
                and `sslrootcert`";
            self.address.advise(error, &format!("{help}; {UNCHECKED}"))
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.check(certificate, intermediates).map(|()| ServerCertVerified::assertion()).map_err(for_rustls)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = Certificate::parse(certificate).and_then(|parsed| parsed.public_key()).map_err(for_rustls)?;
        let key = RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        // A scheme of TLS 1.2 does not name the curve, so it stands for several algorithms.
        let schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = schemes.flat_map(|(_, algorithms)| algorithms.iter());
        if algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signed.signature()).is_ok()) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        Err(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = Certificate::parse(certificate).and_then(|parsed| parsed.public_key()).map_err(for_rustls)?;
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use openssl::asn1::Asn1Time;
    use openssl::ec::{EcGroup, EcKey};
    use openssl::hash::MessageDigest;
    use openssl::nid::Nid;
    use openssl::pkey::{PKey, Private};
    use openssl::x509::X509;
    use rustls::version::{TLS12, TLS13};
    use rustls::{ClientConnection, Connection, ServerConfig, ServerConnection};

    use super::*;

    fn key_and_certificate() -> (PKey<Private>, X509) {
        let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
        let key = PKey::from_ec_key(EcKey::generate(&curve).unwrap()).unwrap();
        let mut certificate = X509::builder().unwrap();
        certificate.set_pubkey(&key).unwrap();
        certificate.set_not_before(&Asn1Time::days_from_now(0).unwrap()).unwrap();
        certificate.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
        certificate.sign(&key, MessageDigest::sha256()).unwrap();
        (key, certificate.build())
    }

    fn shake_hands(server: ServerConfig) -> Result<(), rustls::Error> {
        let client =
            Address::parse("sql://u@db?sslmode=require", crate::address::tests::PLAIN).unwrap().tls_config().unwrap();
        let mut from = Connection::from(ClientConnection::new(Arc::new(client), "db".try_into().unwrap())?);
        let mut to = Connection::from(ServerConnection::new(Arc::new(server))?);
        while from.is_handshaking() || to.is_handshaking() {
            let mut bytes = Vec::new();
            from.write_tls(&mut bytes).unwrap();
            let mut unread = &bytes[..];
            while !unread.is_empty() {
                to.read_tls(&mut unread).unwrap();
                to.process_new_packets()?;
            }
            std::mem::swap(&mut from, &mut to);
        }
        Ok(())
    }

    #[test]
    fn a_server_must_hold_the_key_of_its_certificate() {
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let (own, certificate) = key_and_certificate();
        let (other, _) = key_and_certificate();
        for version in [&TLS12, &TLS13] {
            for (key, expected) in [(&own, Ok(())), (&other, Err(CertificateError::BadSignature.into()))] {
                let key = private_key(&key.private_key_to_pkcs8().unwrap(), &provider).unwrap();
                let identity = CertifiedKey::new(vec![certificate.to_der().unwrap().into()], key);
                let server = ServerConfig::builder_with_provider(provider.clone()).with_protocol_versions(&[version]);
                let server = server.unwrap().with_no_client_auth();
                assert_eq!(
                    shake_hands(server.with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))),
                    expected
                );
            }
        }
    }

    #[test]
    fn files_survive_mutation() {
        let provider = crypto::aws_lc_rs::default_provider();
        let (key, certificate) = key_and_certificate();
        let keys = [key.private_key_to_pem_pkcs8().unwrap(), key.private_key_to_der().unwrap()];
        tenon_mutate::survives(&[&keys[0], &keys[1]], |file| private_key(file, &provider).is_ok());
        tenon_mutate::survives(&[&certificate.to_pem().unwrap()], |file| {
            certificates(file).and_then(|found| Authorities::new(parse_all(&found)?)).is_ok()
        });
    }
}
