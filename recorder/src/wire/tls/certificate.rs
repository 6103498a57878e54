//! Certificates as OpenSSL judges them, and so as `psql` and `mysql` do.
//!
//! The recipes in the servers' manuals give three things that the web no longer allows: X.509 version 1,
//! a name that is only in the Common Name, and a server's certificate that is its own authority.

use std::net::IpAddr;

use ring::digest;
use rustls::CertificateError;
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::{rfc4519, rfc5280, rfc5912};
use x509_cert::der::{Decode, Encode, EncodeValue};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{
    BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName,
};
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::{Certificate, Version};

type Algorithms<'a> = &'a [&'static dyn SignatureVerificationAlgorithm];

const MAX_INTERMEDIATES: u8 = 8;

fn parse(der: &CertificateDer<'_>) -> Result<Certificate, CertificateError> {
    Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)
}

fn extension<'c, T: Decode<'c> + AssociatedOid>(
    certificate: &'c Certificate,
) -> Result<Option<T>, CertificateError> {
    let found = certificate.tbs_certificate.get().map_err(|_| CertificateError::BadEncoding)?;
    Ok(found.map(|(_, extension)| extension))
}

/// The hash that binds a login to this certificate. Source: RFC 5929, `tls-server-end-point`.
pub fn end_point(der: &CertificateDer<'_>) -> Option<Vec<u8>> {
    use rfc5912::*;
    let algorithm = match parse(der).ok()?.signature_algorithm.oid {
        SHA_1_WITH_RSA_ENCRYPTION | SHA_256_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_256 => {
            &digest::SHA256
        }
        SHA_384_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_384 => &digest::SHA384,
        SHA_512_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_512 => &digest::SHA512,
        _ => return None,
    };
    Some(digest::digest(algorithm, der).as_ref().to_vec())
}

/// Follows the issuers from `leaf` to one of `roots`, which may be the leaf itself.
pub fn check_chain(
    leaf: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
    roots: &[CertificateDer<'_>],
    now: UnixTime,
    algorithms: Algorithms,
) -> Result<(), CertificateError> {
    let [intermediates, roots]: [Vec<_>; 2] =
        [intermediates, roots].map(|all| all.iter().flat_map(parse).collect());
    let mut subject = &parse(leaf)?;
    for below in 0..=MAX_INTERMEDIATES + 1 {
        check_alone(subject, now)?;
        if roots.contains(subject) {
            return Ok(());
        }
        // Version 1 cannot say that it is an authority, so only the user can.
        let may_issue = |issuer: &Certificate| {
            is_authority(issuer, below)
                || issuer.tbs_certificate.version == Version::V1
                    && issuer.tbs_certificate.subject == issuer.tbs_certificate.issuer
                    && roots.contains(issuer)
        };
        let mut issuers = roots.iter().chain(&intermediates);
        subject = issuers
            .find(|issuer| may_issue(issuer) && has_issued(issuer, subject, algorithms))
            .ok_or(CertificateError::UnknownIssuer)?;
    }
    Err(CertificateError::UnknownIssuer)
}

/// Name constraints are checked only by the web's rules, so here they fail, critical or not.
fn check_alone(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let body = &certificate.tbs_certificate;
    let understood =
        [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];
    let is_unchecked = body.extensions.iter().flatten().any(|it| {
        it.critical && !understood.contains(&it.extn_id) || it.extn_id == NameConstraints::OID
    });
    let purposes = extension::<ExtendedKeyUsage>(certificate)?;
    if now.as_secs() < body.validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet)
    } else if now.as_secs() > body.validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else if is_unchecked {
        Err(CertificateError::UnhandledCriticalExtension)
    } else if purposes.is_some_and(|purposes| !purposes.0.contains(&rfc5280::ID_KP_SERVER_AUTH)) {
        Err(CertificateError::InvalidPurpose)
    } else {
        Ok(())
    }
}

/// Whether it may sign, with so many other authorities between it and the leaf.
fn is_authority(certificate: &Certificate, below: u8) -> bool {
    let signs =
        extension::<KeyUsage>(certificate).is_ok_and(|it| it.is_none_or(|it| it.key_cert_sign()));
    let constraints = extension::<BasicConstraints>(certificate).ok().flatten();
    signs
        && constraints
            .is_some_and(|it| it.ca && it.path_len_constraint.is_none_or(|most| below <= most))
}

fn has_issued(issuer: &Certificate, subject: &Certificate, algorithms: Algorithms) -> bool {
    let used = contents(&subject.signature_algorithm);
    let mut algorithms = algorithms.iter().filter(|it| *it.signature_alg_id() == *used);
    issuer.tbs_certificate.subject == subject.tbs_certificate.issuer
        && subject.tbs_certificate.to_der().is_ok_and(|body| {
            algorithms.any(|it| has_signed(issuer, *it, &body, subject.signature.raw_bytes()))
        })
}

/// Checks that the holder of the certificate's key has signed the handshake.
pub fn check_signature(
    signer: &CertificateDer<'_>,
    algorithms: Algorithms,
    message: &[u8],
    signature: &[u8],
) -> Result<(), CertificateError> {
    let signer = parse(signer)?;
    let is_signed = algorithms.iter().any(|it| has_signed(&signer, *it, message, signature));
    is_signed.then_some(()).ok_or(CertificateError::BadSignature)
}

fn has_signed(
    signer: &Certificate,
    algorithm: &dyn SignatureVerificationAlgorithm,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = &signer.tbs_certificate.subject_public_key_info;
    *algorithm.public_key_alg_id() == *contents(&key.algorithm)
        && algorithm
            .verify_signature(key.subject_public_key.raw_bytes(), message, signature)
            .is_ok()
}

/// rustls names an algorithm by its encoding, without the outer tag and length.
fn contents(algorithm: &AlgorithmIdentifierOwned) -> Vec<u8> {
    let mut bytes = Vec::new();
    algorithm.encode_value(&mut bytes).map_or_else(|_| Vec::new(), |()| bytes)
}

/// The Common Name counts unless there is an alternative name of the host's own kind, address or DNS.
/// Source: libpq, `pgtls_verify_peer_name_matches_certificate_guts`.
pub fn check_name(
    leaf: &CertificateDer<'_>,
    server: &ServerName<'_>,
) -> Result<(), CertificateError> {
    let (leaf, host) = (parse(leaf)?, &server.to_str());
    let address = host.parse::<IpAddr>().ok();
    let (mut names, mut has_own_kind) = (Vec::new(), false);
    for name in extension::<SubjectAltName>(&leaf)?.map_or(Vec::new(), |all| all.0) {
        match name {
            GeneralName::DnsName(name) => {
                names.push(name.to_string());
                has_own_kind |= address.is_none();
            }
            GeneralName::IpAddress(bytes) => {
                let v4 = <[u8; 4]>::try_from(bytes.as_bytes()).map(IpAddr::from);
                let any = v4.or_else(|_| <[u8; 16]>::try_from(bytes.as_bytes()).map(IpAddr::from));
                names.extend(any.map(|address| address.to_string()));
                has_own_kind |= address.is_some();
            }
            _ => {}
        }
    }
    let mut attributes = leaf.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
    let common = attributes.find(|it| it.oid == rfc4519::CN).filter(|_| !has_own_kind);
    names.extend(common.map(|name| String::from_utf8_lossy(name.value.value()).into_owned()));
    if names.iter().any(|name| covers(name, host)) {
        return Ok(());
    }
    Err(CertificateError::NotValidForNameContext { expected: server.to_owned(), presented: names })
}

/// A `*` stands for the first label, and for no more.
fn covers(name: &str, host: &str) -> bool {
    let domains = name.strip_prefix("*.").zip(host.split_once('.'));
    name.eq_ignore_ascii_case(host)
        || host.parse::<IpAddr>().is_err()
            && domains.is_some_and(|(domain, (_, own))| {
                !own.is_empty() && domain.eq_ignore_ascii_case(own)
            })
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn a_wildcard_covers_one_label_of_a_name() {
        assert!(covers("*.db.example", "One.DB.example") && covers("db.example", "DB.example"));
        for host in ["db.example", "a.b.db.example", "one.db.example.evil"] {
            assert!(!covers("*.db.example", host), "{host}");
        }
        assert!(!covers("*.0.0.1", "127.0.0.1"));
    }
}
