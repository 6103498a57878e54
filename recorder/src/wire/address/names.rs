//! The settings that simdb knows. Names are in lower case here, without `_` and `-`.

use super::Protocol;

/// What becomes of a setting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use<'n> {
    /// It counts, under this name.
    Honoured(&'n str),
    /// It asks for something that simdb cannot do, and that it would be unsafe to go without.
    Refused(&'n str),
    /// It tunes an application's driver or pool, or simdb's sessions have their own value for it.
    Ignored,
    Unknown,
}

/// In each list, the others are spellings of the first.
const COMMON: [&str; 17] = [
    "host",
    "port",
    "user username",
    "password",
    "dbname database",
    "sslmode",
    "sslrootcert sslca serversslcert",
    "sslcert",
    "sslkey",
    "sslminprotocolversion",
    "sslmaxprotocolversion",
    // Drivers' ways of choosing a mode.
    "ssl usessl requiressl",
    "tls",
    "sslverify verifyservercertificate sslverifyservercert sslverifyidentity",
    "sslaccept",
    "sslfactory",
    "socket unixsocket socketpath localsocket",
];

const POSTGRES: [&str; 14] = [
    "requireauth",
    "hostaddr",
    "passfile",
    "service",
    "options",
    "channelbinding",
    "sslnegotiation",
    "sslcertmode",
    "sslsni",
    "gssencmode",
    "requirepeer",
    "targetsessionattrs",
    "minprotocolversion",
    "replication",
];

const MYSQL: [&str; 6] = [
    "password password1",
    "protocol",
    "tlsversion tlsversions enabledtlsprotocols",
    "trustservercertificate",
    "enablecleartextplugin allowcleartextpasswords",
    "serverpublickeypath serverrsapublickeyfile",
];

const REFUSED: &str = "sslcrl sslcrldir sslcrlpath sslpassword sslidentity sslkeylogfile \
    sslcapath sslcipher tlsciphersuites sslfp sslfplist sslfipsmode tlssniservername sslhostnameverifier \
    oauthissuer oauthclientid oauthclientsecret oauthscope scramclientkey scramserverkey loginpath \
    password2 password3 trustcertificatekeystoreurl trustcertificatekeystorepassword \
    clientcertificatekeystoreurl clientcertificatekeystorepassword truststore keystore socketfactory";

const IGNORED: [&str; 4] = [
    // libpq
    "applicationname fallbackapplicationname clientencoding connecttimeout keepalives keepalivesidle \
     keepalivesinterval keepalivescount tcpusertimeout sslcompression krbsrvname gsslib gssdelegation \
     loadbalancehosts maxprotocolversion",
    // Prisma
    "schema connectionlimit pooltimeout sockettimeout pgbouncer statementcachesize \
     maxconnectionlifetime maxidleconnectionlifetime",
    // Rails
    "adapter pool maxconnections minconnections maxage keepalive timeout checkouttimeout idletimeout \
     reapingfrequency encoding collation preparedstatements statementlimit advisorylocks \
     schemasearchpath minmessages reconnect strict readtimeout writetimeout waittimeout \
     migrationspaths databasetasks schemadump",
    // JDBC, Go and Node
    "currentschema searchpath stringtype preparethreshold rewritebatchedinserts logintimeout \
     tcpkeepalive defaultrowfetchsize loggerlevel targetservertype assumeminserverversion \
     servertimezone connectiontimezone timezone characterencoding useunicode charset autoreconnect \
     allowpublickeyretrieval getserverpublickey allowmultiqueries rewritebatchedstatements \
     cacheprepstmts prepstmtcachesize prepstmtcachesqllimit useserverprepstmts zerodatetimebehavior \
     createdatabaseifnotexist uselegacydatetimecode usejdbccomplianttimezoneshift tinyint1isbit \
     permitmysqlscheme parsetime loc multistatements multiplestatements poolmaxconns poolminconns \
     uselibpqcompat serverversion",
];

/// libpq's variables. Those that it has besides, such as PGTZ and PGAPPNAME, have no effect.
pub const POSTGRES_VARIABLES: [(&str, &str); 26] = [
    ("PGHOST", "host"),
    ("PGHOSTADDR", "hostaddr"),
    ("PGPORT", "port"),
    ("PGDATABASE", "dbname"),
    ("PGUSER", "user"),
    ("PGPASSWORD", "password"),
    ("PGPASSFILE", "passfile"),
    ("PGOPTIONS", "options"),
    ("PGSSLMODE", "sslmode"),
    ("PGREQUIRESSL", "requiressl"),
    ("PGSSLNEGOTIATION", "sslnegotiation"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
    ("PGSSLCERTMODE", "sslcertmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCRL", "sslcrl"),
    ("PGSSLCRLDIR", "sslcrldir"),
    ("PGSSLSNI", "sslsni"),
    ("PGSSLMINPROTOCOLVERSION", "sslminprotocolversion"),
    ("PGSSLMAXPROTOCOLVERSION", "sslmaxprotocolversion"),
    ("PGCHANNELBINDING", "channelbinding"),
    ("PGREQUIREAUTH", "requireauth"),
    ("PGREQUIREPEER", "requirepeer"),
    ("PGGSSENCMODE", "gssencmode"),
    ("PGTARGETSESSIONATTRS", "targetsessionattrs"),
    ("PGMINPROTOCOLVERSION", "minprotocolversion"),
];

pub const MYSQL_VARIABLES: [(&str, &str); 5] = [
    ("MYSQL_HOST", "host"),
    ("MYSQL_TCP_PORT", "port"),
    ("MYSQL_UNIX_PORT", "socket"),
    ("MYSQL_PWD", "password"),
    ("LIBMYSQL_ENABLE_CLEARTEXT_PLUGIN", "enablecleartextplugin"),
];

pub fn use_of(written: &str, protocol: Protocol) -> Use<'static> {
    let name = written.to_lowercase().replace(['-', '_'], "");
    let has = |list: &str| list.split_whitespace().any(|entry| entry == name);
    let own: &[&str] = if protocol == Protocol::Postgres { &POSTGRES } else { &MYSQL };
    if let Some(list) = COMMON.iter().chain(own).find(|list| has(list)) {
        Use::Honoured(list.split(' ').next().unwrap_or(list))
    } else if let Some(name) = REFUSED.split_whitespace().find(|entry| *entry == name) {
        Use::Refused(name)
    } else if IGNORED.into_iter().any(has) || name.starts_with("variables[") {
        Use::Ignored
    } else {
        Use::Unknown
    }
}
