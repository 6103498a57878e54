//! TLS for both protocols, with the checks of libpq's modes.

mod certificate;
mod tunnel;

use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

pub use tunnel::Tunnel;

use super::Failure;
use super::address::{Authority, Tls, TlsMode};

type Chain = Vec<CertificateDer<'static>>;

pub fn client_config(tls: &Tls) -> Result<ClientConfig, Failure> {
    build(tls).map_err(|why| Failure::Lost(why.to_string()))
}

fn build(tls: &Tls) -> Result<ClientConfig, Box<dyn Error>> {
    let roots = match &tls.authority {
        _ if tls.mode < TlsMode::VerifyCa => Vec::new(),
        Authority::File(path) => certificates(path)?,
        Authority::System => rustls_native_certs::load_native_certs().certs,
    };
    #[expect(
        deprecated,
        reason = "it only lacks post-quantum key exchange, and aws-lc is a long C build"
    )]
    let provider = Arc::new(ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let versions: Vec<_> =
        tls.versions.iter().map(|&minor| if minor == 2 { &TLS12 } else { &TLS13 }).collect();
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&versions)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { mode: tls.mode, roots, algorithms }));
    let mut config = match &tls.identity {
        Some((chain, path)) => {
            let key = PrivateKeyDer::from_pem_file(path).map_err(|why| {
                format!("cannot read {} as a PEM key with no passphrase: {why}", path.display())
            })?;
            // `with_client_auth_cert` would parse the certificate, and refuse one of version 1.
            let key = CertifiedKey::new(
                certificates(chain)?,
                provider.key_provider.load_private_key(key)?,
            );
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key)))
        }
        None => builder.with_no_client_auth(),
    };
    config.enable_sni = tls.sends_name;
    Ok(config)
}

fn certificates(path: &Path) -> Result<Chain, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Chain, _>>) {
        Ok(all) if all.is_empty() => Err(format!("{} holds no PEM certificate", path.display())),
        all => all.map_err(|why| format!("cannot read the certificate {}: {why}", path.display())),
    }
}

/// Checks as much of the server's certificate as the mode asks for. The web's rules come first, and
/// then OpenSSL's, under which the servers' manuals make certificates.
#[derive(Debug)]
struct Verifier {
    mode: TlsMode,
    roots: Chain,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn check_chain(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        let (mut store, all) = (RootCertStore::empty(), self.algorithms.all);
        store.add_parsable_certificates(self.roots.iter().cloned());
        ParsedCertificate::try_from(leaf)
            .and_then(|it| {
                verify_server_cert_signed_by_trust_anchor(&it, &store, intermediates, now, all)
            })
            .or_else(|_| Ok(certificate::check_chain(leaf, intermediates, &self.roots, now, all)?))
    }

    /// For a certificate that the web's rules cannot even parse.
    fn check_by_bare_key(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let scheme = self.algorithms.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
        certificate::check_signature(
            leaf,
            scheme.map_or(&[], |it| it.1),
            message,
            signed.signature(),
        )?;
        Ok(HandshakeSignatureValid::assertion())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.mode >= TlsMode::VerifyCa {
            self.check_chain(leaf, intermediates, now)?;
        }
        if self.mode == TlsMode::VerifyFull {
            // The web's rules hold only its own kinds of name to an authority's constraints. So libpq's
            // further kinds count only in a chain that passes OpenSSL's rules here, and so has none.
            match certificate::check_chain(
                leaf,
                intermediates,
                &self.roots,
                now,
                self.algorithms.all,
            ) {
                Ok(()) => certificate::check_name(leaf, name)?,
                Err(_) => verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?,
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match ParsedCertificate::try_from(leaf) {
            Ok(_) => verify_tls12_signature(message, leaf, signed, &self.algorithms),
            Err(_) => self.check_by_bare_key(message, leaf, signed),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match ParsedCertificate::try_from(leaf) {
            Ok(_) => verify_tls13_signature(message, leaf, signed, &self.algorithms),
            Err(_) => self.check_by_bare_key(message, leaf, signed),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
