//! From settings to TLS options. Whatever asks for security is honoured or refused.

use std::path::{Path, PathBuf};

use simdb_models::diagnostic::Diagnostic;

use super::settings::{Setting, Settings};
use super::{Protocol, mode_and_owner};

/// How much TLS is asked for, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsMode {
    Disable,
    /// Only if the server insists.
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// libpq's spelling comes first, and then those of MySQL, MariaDB's JDBC driver and Node's.
const MODES: [(&str, TlsMode); 6] = [
    ("disable disabled", TlsMode::Disable),
    ("allow", TlsMode::Allow),
    ("prefer preferred", TlsMode::Prefer),
    ("require required trust no-verify", TlsMode::Require),
    ("verify-ca", TlsMode::VerifyCa),
    ("verify-full verify-identity", TlsMode::VerifyFull),
];

/// The minor number of each version of TLS.
const VERSIONS: [(&str, u8); 4] = [("tlsv1", 0), ("tlsv1.1", 1), ("tlsv1.2", 2), ("tlsv1.3", 3)];

/// Whom to trust to have signed the server's certificate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Authority {
    System,
    File(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tls {
    pub mode: TlsMode,
    pub authority: Authority,
    /// The client's certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// The minor numbers of the versions that may be spoken: 2, 3 or both.
    pub versions: Vec<u8>,
    pub sends_name: bool,
    /// Start with the handshake, without asking PostgreSQL first.
    pub is_direct: bool,
    /// Whether SCRAM must, or must not, be bound to the TLS connection.
    pub channel_binding: Option<bool>,
}

/// Turns the drivers' many switches into `sslmode`, within one source, so that it overrides a weaker
/// source as a whole. With `ssl_verifies`, a plain `ssl=true` asks for every check.
pub fn settle_mode(settings: &mut Settings, ssl_verifies: bool) -> Result<(), Diagnostic> {
    use TlsMode::*;
    let factories = [
        ("org.postgresql.ssl.nonvalidatingfactory", false),
        ("org.postgresql.ssl.libpqfactory org.postgresql.ssl.defaultjavasslfactory", true),
    ];
    let validates = settings.choose("sslfactory", &factories)? != Some(false);
    let on = if ssl_verifies && validates { VerifyFull } else { Require };
    let written = [
        ("sslmode", settings.choose("sslmode", &MODES)?),
        (
            "ssl",
            settings
                .choose("ssl", &[("true 1 on yes require", on), ("false 0 off no", Disable)])?,
        ),
        (
            "tls",
            settings.choose(
                "tls",
                &[
                    ("true", VerifyFull),
                    ("skip-verify", Require),
                    ("preferred", Prefer),
                    ("false", Disable),
                ],
            )?,
        ),
    ];
    let chosen = written.into_iter().find_map(|(name, mode)| Some((mode?, name)));
    let checks = [
        ("sslverify", settings.flag("sslverify")?),
        (
            "sslaccept",
            settings.choose("sslaccept", &[("strict", true), ("accept-invalid-certs", false)])?,
        ),
        ("trustservercertificate", settings.flag("trustservercertificate")?.map(|trusts| !trusts)),
    ];
    let check = checks.into_iter().find(|(_, checks)| *checks == Some(true));
    let (mode, name) = match (chosen, check) {
        (Some((Disable, name)), _) => (Disable, name),
        (_, Some((name, _))) => (VerifyFull, name),
        (Some(chosen), None) => chosen,
        (None, None) => return Ok(()),
    };
    if let Some(cause) = settings.take(name) {
        let spellings = MODES[mode as usize].0;
        let value = spellings.split(' ').next().unwrap_or(spellings).to_owned();
        settings.put("sslmode", Setting { value, ..cause });
    }
    Ok(())
}

impl Tls {
    /// `folder` is where libpq looks for the files that no setting names. `insists` is whether to name
    /// an authority is to require its check.
    pub(super) fn of(
        settings: &Settings,
        folder: Option<&Path>,
        insists: bool,
    ) -> Result<Tls, Diagnostic> {
        let usual = |name| folder.map(|folder| folder.join(name)).filter(|path| path.exists());
        let file =
            |name, default| settings.value(name).map(PathBuf::from).or_else(|| usual(default));
        let (mode, authority) =
            mode_and_authority(settings, file("sslrootcert", "root.crt"), insists)?;
        if let Some(list) = usual("root.crl").filter(|_| mode >= TlsMode::VerifyCa) {
            let origin = format!("the revocation list {}", list.display());
            return Err(Setting { value: String::new(), origin }.unsupported());
        }
        settings.allow_only("sslcertmode", "allow disable")?;
        settings.allow_only("gssencmode", "prefer disable")?;
        let sends_none =
            mode == TlsMode::Disable || settings.value("sslcertmode") == Some("disable");
        let identity = match (file("sslcert", "postgresql.crt"), file("sslkey", "postgresql.key")) {
            _ if sends_none => None,
            (Some(certificate), Some(key)) => Some((certificate, private(key, settings.protocol)?)),
            (None, _) if settings.get("sslkey").is_none() => None,
            _ => {
                return Err(Diagnostic::new("a client's `sslcert` and `sslkey` go together")
                    .with_help("the authority of the server's certificate is `sslrootcert`"));
            }
        };
        let is_direct =
            settings.choose("sslnegotiation", &[("postgres", false), ("direct", true)])?;
        if is_direct == Some(true) && mode < TlsMode::Require {
            return Err(Diagnostic::new("`sslnegotiation=direct` needs `sslmode=require` or more"));
        }
        let bindings = [("require", Some(true)), ("prefer", None), ("disable", Some(false))];
        Ok(Tls {
            mode,
            authority,
            identity,
            versions: versions(settings)?,
            sends_name: settings.flag("sslsni")? != Some(false),
            is_direct: is_direct == Some(true),
            channel_binding: settings.choose("channelbinding", &bindings)?.flatten(),
        })
    }
}

/// Sources: libpq's `pqConnectOptions2` and `initialize_SSL`.
fn mode_and_authority(
    settings: &Settings,
    file: Option<PathBuf>,
    insists: bool,
) -> Result<(TlsMode, Authority), Diagnostic> {
    let mode = settings.choose("sslmode", &MODES)?;
    let weak =
        |problem| settings.get("sslmode").map_or(Diagnostic::new(problem), |it| it.error(problem));
    match (file, mode.unwrap_or(TlsMode::Prefer)) {
        // Anyone can have a certificate from a public authority, so its name is all that counts.
        (Some(file), _) if file == Path::new("system") => match mode {
            None | Some(TlsMode::VerifyFull) => Ok((TlsMode::VerifyFull, Authority::System)),
            Some(_) => {
                Err(weak("is too weak for `sslrootcert=system`").with_help("use verify-full"))
            }
        },
        (Some(file), mode) => {
            let verifies = mode >= TlsMode::Require || insists && mode != TlsMode::Disable;
            Ok((if verifies { mode.max(TlsMode::VerifyCa) } else { mode }, Authority::File(file)))
        }
        (None, TlsMode::VerifyCa) => {
            Err(weak("is `verify-ca`, which needs an authority").with_help("add sslrootcert=FILE"))
        }
        (None, mode) => Ok((mode, Authority::System)),
    }
}

/// libpq refuses a key that others can read. Root may share one with a group.
fn private(key: PathBuf, protocol: Protocol) -> Result<PathBuf, Diagnostic> {
    let is_open = |(mode, owner)| mode & if owner == 0 { 0o037_u32 } else { 0o077 } != 0;
    if protocol == Protocol::Postgres && mode_and_owner(&key).is_some_and(is_open) {
        let message = format!("the private key {} has group or world access", key.display());
        return Err(Diagnostic::new(message).with_help("chmod 600 it"));
    }
    Ok(key)
}

fn versions(settings: &Settings) -> Result<Vec<u8>, Diagnostic> {
    let least = settings.choose("sslminprotocolversion", &VERSIONS)?.unwrap_or(0);
    let most = settings.choose("sslmaxprotocolversion", &VERSIONS)?.unwrap_or(3);
    let is_listed = |list: &str, minor: u8| {
        list.split(',').any(|name| name.trim().eq_ignore_ascii_case(VERSIONS[usize::from(minor)].0))
    };
    let mut versions = Vec::from_iter(least.max(2)..=most);
    versions
        .retain(|&minor| settings.value("tlsversion").is_none_or(|list| is_listed(list, minor)));
    let limit =
        ["tlsversion", "sslmaxprotocolversion"].into_iter().find_map(|name| settings.get(name));
    match limit {
        Some(limit) if versions.is_empty() => Err(limit.error("rules out both TLS 1.2 and 1.3")),
        _ => Ok(versions),
    }
}
