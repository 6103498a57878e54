use std::fs;

use tempfile::TempDir;

use super::*;

/// A home, a root and variables of the test's own. Nothing here connects.
struct Machine {
    folder: TempDir,
    environment: Environment,
}

impl Machine {
    fn with(variables: &[(&str, &str)]) -> Machine {
        let folder = TempDir::new().unwrap();
        let environment = Environment {
            variables: variables.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            home: Some(folder.path().to_owned()),
            root: folder.path().to_owned(),
            user: "me".into(),
        };
        Machine { folder, environment }
    }

    fn write(&self, name: &str, text: &str, mode: u32) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        #[cfg(unix)]
        fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
    }

    #[track_caller]
    fn address(&self, url: &str) -> Address {
        Address::resolve(url, &self.environment)
            .unwrap_or_else(|why| panic!("{url}: {why}"))
            .remove(0)
    }

    /// `user:password@endpoint/database`, for each host.
    #[track_caller]
    fn login(&self, url: &str) -> String {
        let show = |it: Address| {
            format!("{}:{}@{it}/{}", it.user, it.password.clone().unwrap_or_default(), it.database)
        };
        let all: Vec<_> =
            Address::resolve(url, &self.environment).unwrap().into_iter().map(show).collect();
        all.join(" ").replace(self.folder.path().to_str().unwrap(), "")
    }

    #[track_caller]
    fn refusal(&self, url: &str) -> String {
        Address::resolve(url, &self.environment).err().expect(url).to_string()
    }
}

#[test]
fn each_form_of_address_is_read() {
    let machine = Machine::with(&[]);
    for (url, login) in [
        ("postgresql+psycopg://ann:p%40ss%2F@[::1]/shop", "ann:p@ss/@[::1]:5432/shop"),
        ("postgres://db", "me:@db:5432/me"),
        ("postgres://ann@a:1,b/shop", "ann:@a:1/shop ann:@b:5432/shop"),
        ("postgres://%2Frun%2Fpg:7/shop", "me:@/run/pg/.s.PGSQL.7/shop"),
        ("postgres://ann@/shop?host=/run/pg", "ann:@/run/pg/.s.PGSQL.5432/shop"),
        (
            "jdbc:postgresql://db:7/shop?user=ann@corp&password=a+b%2B&currentSchema=x",
            "ann@corp:a b+@db:7/shop",
        ),
        ("jdbc:mysql://db/shop?user=ann&useSSL=false&serverTimezone=UTC", "ann:@db:3306/shop"),
        (
            "postgres://ann@db/shop?schema=public&connection_limit=5&pgbouncer=true",
            "ann:@db:5432/shop",
        ),
        ("trilogy://ann@db/shop?pool=5&encoding=utf8mb4&reconnect=true", "ann:@db:3306/shop"),
        ("mysql://ann@localhost/shop?socket=/run/my.sock", "ann:@/run/my.sock/shop"),
        (" host=db port = 7 dbname='my shop' password='it\\'s://'\n", "me:it's://@db:7/my shop"),
        ("host=db hostaddr=10.0.0.7", "me:@10.0.0.7:5432/me"),
    ] {
        assert_eq!(machine.login(url), login);
    }
}

#[test]
#[cfg(unix)]
fn with_no_host_it_is_the_socket_that_exists() {
    let machine = Machine::with(&[]);
    machine.write("tmp/.s.PGSQL.7", "", 0o600);
    machine.write("tmp/mysql.sock", "", 0o600);
    machine.write(".pgpass", "localhost:7:*:*:local", 0o600);
    assert_eq!(machine.login("postgres://:7"), "me:local@/tmp/.s.PGSQL.7/me");
    assert_eq!(machine.login("jdbc:postgresql:shop"), "me:@/var/run/postgresql/.s.PGSQL.5432/shop");
    assert_eq!(machine.login("mysql:///shop"), "me:@/tmp/mysql.sock/shop");
    assert_eq!(machine.login("mysql://localhost"), "me:@localhost:3306/");
}

#[test]
fn the_url_wins_over_a_service_and_that_over_variables() {
    let machine = Machine::with(&[
        ("PGHOST", "far"),
        ("PGPORT", "1"),
        ("PGUSER", "eve"),
        ("PGPASSWORD", "pw"),
    ]);
    let services = "\u{feff}[old]\r\nhost=gone\r\n\r\n[shop]\r\n# Ours\r\n\thost=db\rport=2\r\n[bad]\r\nsecret\r\n";
    machine.write(".pg_service.conf", services, 0o644);
    assert_eq!(machine.login("postgres://"), "eve:pw@far:1/eve");
    assert_eq!(machine.login("service=shop"), "eve:pw@db:2/eve");
    assert_eq!(machine.login("postgres://ann@:3?service=shop"), "ann:pw@db:3/ann");
    assert!(machine.refusal("service=other").contains("`other` is not defined"));
    let refusal = machine.refusal("service=bad");
    assert!(refusal.contains(".pg_service.conf:9: ") && !refusal.contains("secret"), "{refusal}");
}

#[test]
#[cfg(unix)]
fn the_first_matching_line_of_a_private_password_file_counts() {
    let machine = Machine::with(&[]);
    let lines = "\u{feff}db:1:*:ann:first\r\n#*:*:*:*:no\r\n\\*:*:*:*:no\r\n\r\ndb:*:a\\:b:*:x\\:\\\\y:z\r\n*:*:*:ann:last";
    machine.write(".pgpass", lines, 0o600);
    let password = |url| machine.address(url).password;
    assert_eq!(password("postgres://ann@db:1").unwrap(), "first");
    assert_eq!(password("postgres://bob@db/a:b").unwrap(), "x:\\y");
    assert_eq!(password("postgres://ann@other").unwrap(), "last");
    assert_eq!(password("postgres://ann:own@db").unwrap(), "own");
    assert_eq!(password("postgres://bob@db"), None);
    machine.write(".pgpass", lines, 0o640);
    let address = machine.address("postgres://ann@db");
    assert!(address.password.is_none() && address.unused_password.unwrap().contains("chmod 600"));
}

#[test]
#[cfg(unix)]
fn option_files_win_over_variables_and_the_later_over_the_earlier() {
    let machine = Machine::with(&[
        ("MYSQL_PWD", "old"),
        ("MYSQL_TCP_PORT", "1"),
        ("MYSQL_GROUP_SUFFIX", "_ci"),
    ]);
    let folder = machine.folder.path().join("etc/more");
    machine.write(
        "etc/my.cnf",
        &format!("[mysqld]\nport=9\nssl-crl=x\n!includedir {}", folder.display()),
        0o644,
    );
    machine.write("etc/more/a.cnf", "[client]\nhost=db\nuser=bob\nno-beep", 0o644);
    machine.write("etc/more/b.cnf", "[client]\nhost=open", 0o666);
    assert_eq!(machine.login("mysql://"), "bob:old@db:1/");
    let own = "\u{feff}[Client]\r\n; Mine\r\nuser = ann # me\r\npassword=\t\"a#b\\s\"\r\n[client_ci]\r\nloose_ssl_mode=REQUIRED";
    machine.write(".my.cnf", own, 0o600);
    assert_eq!(machine.login("mysql:///shop"), "ann:a#b @db:1/shop");
    assert_eq!(machine.login("mysql://eve@other:2"), "eve:old@other:2/");
    assert_eq!(machine.address("mysql://").tls.mode, TlsMode::Require);
    assert_eq!(machine.address("mysql://?useSSL=false").tls.mode, TlsMode::Disable);
    machine.write(".my.cnf", "[mysql]\nssl-crl=list.pem", 0o600);
    assert!(machine.refusal("mysql://").contains(".my.cnf:2 asks for"));
    assert_eq!(machine.login("mysql://?ssl-crl="), "bob:old@db:1/");
    machine.write(
        ".my.cnf",
        &format!("!include {}/.my.cnf", machine.folder.path().display()),
        0o600,
    );
    assert!(machine.refusal("mysql://").contains("include itself"));
}

#[test]
fn each_drivers_way_to_ask_for_tls_counts() {
    use TlsMode::*;
    let machine = Machine::with(&[]);
    for (url, mode) in [
        ("postgres://db", Prefer),
        ("postgres://db?ssl=true", Require),
        ("postgres://db?sslrootcert=system", VerifyFull),
        ("postgres://db?sslrootcert=ca.pem", VerifyCa),
        ("postgres://db?sslmode=require&sslaccept=strict&sslcert=ca.pem", VerifyFull),
        ("jdbc:postgresql://db/?ssl=true", VerifyFull),
        (
            "jdbc:postgresql://db/?ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory",
            Require,
        ),
        ("jdbc:mysql://db/?sslMode=VERIFY_IDENTITY", VerifyFull),
        ("jdbc:mysql://db/?useSSL=true&requireSSL=false&verifyServerCertificate=true", VerifyFull),
        ("mysql://db?ssl-mode=REQUIRED&ssl-ca=ca.pem", VerifyCa),
        ("mysql://db?tls=skip-verify", Require),
    ] {
        assert_eq!(machine.address(url).tls.mode, mode, "{url}");
    }
    assert!(
        machine.refusal("postgres://db?sslrootcert=system&sslmode=prefer").contains("too weak")
    );
    assert!(machine.refusal("postgres://db?sslmod=require").contains("`sslmod`"));
}

#[test]
#[cfg(unix)]
fn libpqs_own_files_are_found_and_checked() {
    let machine = Machine::with(&[("PGSSLMODE", "require")]);
    machine.write(".postgresql/root.crt", "", 0o644);
    machine.write(".postgresql/postgresql.crt", "", 0o644);
    machine.write(".postgresql/postgresql.key", "", 0o600);
    let tls = machine.address("postgres://db").tls;
    assert!(tls.mode == TlsMode::VerifyCa && tls.identity.is_some(), "{tls:?}");
    machine.write(".postgresql/postgresql.key", "", 0o644);
    assert!(machine.refusal("postgres://db").contains("group or world access"));
    machine.write(".postgresql/root.crl", "", 0o644);
    assert!(machine.refusal("postgres://db").contains("root.crl"));
}

#[test]
fn a_variable_that_asks_for_security_is_honoured_or_refused_by_name() {
    let tls = |name, value| Machine::with(&[(name, value)]).address("postgres://db").tls;
    assert_eq!(tls("PGSSLMODE", "verify-full").mode, TlsMode::VerifyFull);
    assert_eq!(tls("PGREQUIRESSL", "1").mode, TlsMode::Require);
    assert_eq!(tls("PGREQUIRESSL", "0").mode, TlsMode::Prefer);
    assert_eq!(tls("PGCHANNELBINDING", "require").channel_binding, Some(true));
    assert_eq!(tls("PGSSLMINPROTOCOLVERSION", "TLSv1.3").versions, [3]);
    for (name, value) in [
        ("PGSSLMODE", "verify_ful"),
        ("PGSSLMODE", "verify-ca"),
        ("PGSSLMODE", ""),
        ("PGCHANNELBINDING", ""),
        ("PGREQUIREAUTH", "off"),
        ("PGCHANNELBINDING", "required"),
        ("PGSSLCRL", "list.pem"),
        ("PGSSLCRLDIR", "lists"),
        ("PGSSLCERTMODE", "require"),
        ("PGSSLMAXPROTOCOLVERSION", "TLSv1.1"),
        ("PGGSSENCMODE", "require"),
        ("PGREQUIREAUTH", "scram-sha-256"),
        ("PGREQUIREPEER", "postgres"),
        ("PGMINPROTOCOLVERSION", "3.2"),
        ("PGTARGETSESSIONATTRS", "standby"),
    ] {
        let refusal = Machine::with(&[(name, value)]).refusal("host=/run/pg");
        assert!(refusal.starts_with(name), "{refusal}");
    }
}

#[test]
fn no_malformed_url_gives_its_password_away() {
    for url in [
        "postgres://ann:4711/secret@db/shop",
        "postgres://ann:4711?secret@db/shop",
        "postgres://ann:4711?a=secret@db/shop",
        "postgres://ann:4711#secret@db/shop",
        "postgres://ann:secret/db",
        "postgres://ann@db/shop?password=a&secret",
        "postgres://ann@db/shop?sslmode=secret",
        "jdbc:mysql://db/shop?user=ann&pwd=a&secret=4711",
        "secret:4711@db",
        "host=db password=my secret",
        "host=db password=my secret port=1",
        "host=db password='secret",
        "postgres://ann@db/shop;password=secret",
        "postgres://ann@db;password=secret/shop",
        "postgres://ann@db/shop&password=secret",
        "postgres://ann@db/shop%3Fpassword%3Dsecret",
        "postgres://db/shop?user=ann?password=secret",
        "postgres://db/shop?sslrootcert=ca.pem;PWD=secret",
        "postgres://db/shop?passfile=x?password=secret",
        "postgres://db/shop?password:secret",
        "jdbc:mysql://(host=db,password=secret)/shop",
        "Host=db;Username=ann;Password=secret",
        "secret",
    ] {
        let message = Machine::with(&[]).refusal(url);
        assert!(!message.contains("secret") && !message.contains("4711"), "{message}");
    }
}

#[test]
fn an_empty_mode_or_a_bare_name_is_refused_with_its_cause() {
    let machine = Machine::with(&[("PGHOST", ""), ("PGSSLCRL", "")]);
    for url in ["postgres://db?sslmode=", "postgres://db?ssl", "mysql://db?ssl-mode=", "sslmode=''"]
    {
        assert!(machine.refusal(url).contains("in the URL is empty"), "{url}");
    }
    assert!(machine.refusal("shop").contains("which kind of server"));
    assert_eq!(machine.login("postgres://db?password=pass=x"), "me:pass=x@db:5432/me");
}

#[test]
fn password1_is_the_password_and_require_auth_none_withholds_it() {
    let machine = Machine::with(&[]);
    machine.write(".my.cnf", "[client]\npassword1=pw", 0o600);
    assert_eq!(machine.login("mysql://db"), "me:pw@db:3306/");
    assert_eq!(machine.login("postgres://ann:pw@db?require_auth=none"), "ann:@db:5432/ann");
}
