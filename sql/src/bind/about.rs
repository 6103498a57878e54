//! What a server says about itself: the settings and functions that drivers read when they connect.
//!
//! The answers are those of a server as it is installed, at the first patch of its release.

use simdb_models::profile::{Profile, Server};
use simdb_models::sql::{CastKind, Control, Effect, Expr, ExprKind, Setting, Statement};
use simdb_models::value::Type;
use sqlparser::ast;

use super::binder::{Binder, Bound, Context, refuse};
use super::local::bind_values;
use super::settings::changes_nothing;
use crate::syntax::{Cursor, ExtraClauses, INNODB, POSTGRES};
use crate::typing;

const MYSQL: &[Server] = &[Server::Mysql];
const MARIADB: &[Server] = &[Server::Mariadb];
/// The name that a scenario's database has.
const DATABASE: &str = "simdb";

/// No step can give one of these another value.
const CONSTANTS: &[(&str, &[Server], &str)] = &[
    ("client_encoding", POSTGRES, "UTF8"),
    ("server_encoding", POSTGRES, "UTF8"),
    ("datestyle", POSTGRES, "ISO, MDY"),
    ("integer_datetimes", POSTGRES, "on"),
    ("in_hot_standby", POSTGRES, "off"),
    ("max_identifier_length", POSTGRES, "63"),
    ("standard_conforming_strings", POSTGRES, "on"),
    ("synchronous_commit", POSTGRES, "on"),
    ("timezone", POSTGRES, "UTC"),
    ("search_path", POSTGRES, "\"$user\", public"),
    ("character_set_server", INNODB, "utf8mb4"),
    ("default_storage_engine", INNODB, "InnoDB"),
    ("init_connect", INNODB, ""),
    ("interactive_timeout", INNODB, "28800"),
    ("innodb_read_only", INNODB, "0"),
    ("license", INNODB, "GPL"),
    ("lower_case_table_names", INNODB, "0"),
    ("max_allowed_packet", MYSQL, "67108864"),
    ("max_allowed_packet", MARIADB, "16777216"),
    ("net_buffer_length", INNODB, "16384"),
    ("performance_schema", MYSQL, "1"),
    ("performance_schema", MARIADB, "0"),
    ("query_cache_size", MARIADB, "1048576"),
    ("query_cache_type", MARIADB, "OFF"),
    ("read_only", INNODB, "0"),
    ("sql_auto_is_null", INNODB, "0"),
    ("system_time_zone", INNODB, "UTC"),
    ("version_comment", INNODB, "simdb"),
];

/// A step can change these, so they are known only until it does.
const UNTIL_SET: &[(&str, &[Server], &str)] = &[
    ("character_set_client", INNODB, "utf8mb4"),
    ("character_set_connection", INNODB, "utf8mb4"),
    ("character_set_results", INNODB, "utf8mb4"),
    ("collation_connection", INNODB, ""),
    ("net_write_timeout", INNODB, "60"),
    ("time_zone", INNODB, "SYSTEM"),
    ("wait_timeout", INNODB, "28800"),
    ("transaction_read_only", INNODB, "0"),
    ("tx_read_only", MARIADB, "0"),
    (
        "sql_mode",
        MYSQL,
        "ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES,NO_ZERO_IN_DATE,NO_ZERO_DATE,ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION",
    ),
    (
        "sql_mode",
        MARIADB,
        "STRICT_TRANS_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_AUTO_CREATE_USER,NO_ENGINE_SUBSTITUTION",
    ),
];

/// The settings of [`UNTIL_SET`] that a session's steps have named, one bit for each.
#[derive(Clone, Copy, Debug, Default)]
pub struct Touched(u16);

/// It only makes a later read a refusal, so it does not matter whether the step that set it runs.
impl PartialEq for Touched {
    fn eq(&self, _: &Touched) -> bool {
        true
    }
}

impl Touched {
    pub fn with(self, name: &str) -> Touched {
        let is_set = |known: &str| match name {
            "names" => known.starts_with("character_set") || known == "collation_connection",
            "tx_read_only" | "transaction_read_only" => known.ends_with("read_only"),
            _ => known == name,
        };
        let positions = (0..UNTIL_SET.len()).filter(|at| is_set(UNTIL_SET[*at].0));
        Touched(positions.fold(self.0, |bits, at| bits | 1 << at))
    }
}

fn version(profile: Profile) -> String {
    let (major, minor) = profile.release().number();
    match (profile.server(), minor.unwrap_or(0)) {
        (Server::Postgres, _) => format!("{major}.0"),
        (Server::Mysql, minor) => format!("{major}.{minor}.0"),
        (Server::Mariadb, minor) => format!("{major}.{minor}.0-MariaDB"),
    }
}

/// What pools and drivers send that is neither a SET nor a query. `None` for any other statement.
pub fn session_statement(mut cursor: Cursor, context: Context) -> Bound<Option<Statement>> {
    let extra = ExtraClauses::default();
    let (binder, is_postgres) =
        (Binder::new(cursor.text, context, &extra), cursor.server().is_postgres());
    let statement = if is_postgres && cursor.eat("DISCARD") {
        Statement::Control(binder.discard(&mut cursor)?)
    } else if is_postgres && cursor.eat("CLOSE ALL") {
        // No step can open a cursor.
        Statement::Control(Control::Inert)
    } else if !is_postgres
        && cursor.eat_any(&["SHOW VARIABLES LIKE", "SHOW SESSION VARIABLES LIKE"]).is_some()
    {
        let name = cursor.string()?.to_lowercase();
        let value = typing::cast(
            binder.read_setting(&name)?,
            Type::text(binder.server),
            CastKind::Implicit,
            binder.server,
        )?;
        // SHOW writes these as ON and OFF.
        if ["autocommit", "performance_schema", "sql_auto_is_null"].contains(&&*name)
            || name.ends_with("read_only")
        {
            return refuse(format!("SHOW VARIABLES for `{name}`; write SELECT @@{name}"));
        }
        bind_values(cursor.text, context, vec![binder.text_value(&name), value])?
    } else {
        return Ok(None);
    };
    cursor.expect_end()?;
    Ok(Some(statement))
}

impl Binder<'_> {
    /// What `current_setting(name)` or `@@name` gives.
    pub fn read_setting(&self, name: &str) -> Bound<Expr> {
        if let Some(value) = self.known_setting(&name.to_lowercase())? {
            let is_number = !self.server.is_postgres() && value.parse::<u64>().is_ok();
            return Ok(if is_number {
                typing::number(&value, self.server)?
            } else {
                self.text_value(&value)
            });
        }
        let setting = self.readable_setting(name)?;
        let ty =
            if setting == Setting::Autocommit { Type::BIGINT } else { Type::text(self.server) };
        Ok(Expr { kind: ExprKind::Effect(Effect::Setting(setting), Vec::new()), ty })
    }

    /// The value, if it is known before the run.
    fn known_setting(&self, name: &str) -> Bound<Option<String>> {
        self.check_release(name)?;
        let (profile, session) = (self.text.profile, self.session.get());
        let is_it =
            |(known, on, _): &(&str, &[Server], &str)| *known == name && on.contains(&self.server);
        if let Some(at) = UNTIL_SET.iter().position(is_it) {
            let has_default =
                profile.variable(name) == profile.with_default_settings().variable(name);
            let is_known = session.touched.0 & 1 << at == 0 && has_default && self.locals.is_none();
            let value = if name == "collation_connection" {
                profile.default_collation()
            } else {
                UNTIL_SET[at].2
            };
            return Ok(is_known.then(|| value.to_owned()));
        }
        Ok(match (name, self.server.is_postgres()) {
            ("server_version", true) | ("version", false) => Some(version(profile)),
            ("server_version_num", true) => Some(format!("{}0000", profile.release().number().0)),
            (
                "auto_increment_increment"
                | "auto_increment_offset"
                | "collation_server"
                | "innodb_autoinc_lock_mode",
                false,
            ) => profile.with_settings(session.settings).variable(name),
            _ => CONSTANTS
                .iter()
                .find(|constant| is_it(constant))
                .map(|(.., value)| (*value).to_owned()),
        })
    }

    fn text_value(&self, text: &str) -> Expr {
        typing::resolved(typing::string(text, self.server))
    }

    /// What follows SHOW.
    pub fn show(&self, cursor: &mut Cursor) -> Bound<Control> {
        if !self.server.is_postgres() {
            return refuse("this SHOW; `$SHOW_ISOLATION` shows the level on every server");
        }
        let phrases =
            [("TRANSACTION ISOLATION LEVEL", "transaction_isolation"), ("TIME ZONE", "timezone")];
        let name = match cursor.choose(&phrases) {
            Some(name) => name.to_owned(),
            None => cursor.separated(".", Cursor::name)?.join(".").to_lowercase(),
        };
        Ok(match self.known_setting(&name)? {
            Some(value) => Control::ShowConstant { name: name.into(), value: value.into() },
            None => Control::Show(self.readable_setting(&name)?),
        })
    }

    /// `version()` and the like. `None` for any other function.
    pub fn about_server(&mut self, name: &str, arguments: &[&ast::Expr]) -> Bound<Option<Expr>> {
        let profile = self.text.profile;
        Ok(Some(match (name, arguments, self.server.is_postgres()) {
            ("version", [], true) => {
                self.text_value(&format!("PostgreSQL {} (simdb)", version(profile)))
            }
            ("version", [], false) => self.text_value(&version(profile)),
            ("current_schema", [], true) => self.text_value("public"),
            ("current_database" | "current_catalog", [], true)
            | ("database" | "schema", [], false) => self.text_value(DATABASE),
            ("pg_is_in_recovery", [], true) => typing::boolean(false),
            ("set_config", [name, value, _], true) => {
                let (Some(name), Some(value)) = (quoted(name), quoted(value)) else {
                    return Ok(None);
                };
                if name.contains('.') {
                    return Ok(None);
                }
                self.set_config(name, value)?
            }
            _ => return Ok(None),
        }))
    }

    /// `set_config` of one of the server's own settings. It runs inside a query, where only a setting that
    /// changes nothing is modelled.
    pub fn set_config(&self, name: &str, value: &str) -> Bound<Expr> {
        let (name, plain) =
            (name.to_lowercase(), value.to_lowercase().replace(", ", ",").replace('"', ""));
        if !changes_nothing(&name, &plain, self.text.profile)
            || name.ends_with("timeout")
            || name.contains("transaction")
        {
            return refuse(format!("`set_config` of {name} to '{value}'; write SET"));
        }
        Ok(self.text_value(value))
    }
}

fn quoted(expr: &ast::Expr) -> Option<&str> {
    match expr {
        ast::Expr::Value(ast::ValueWithSpan {
            value: ast::Value::SingleQuotedString(text),
            ..
        }) => Some(text),
        _ => None,
    }
}
