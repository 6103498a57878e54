//! From the name of a type, in a column's definition or in a cast, to the type.

use std::collections::HashMap;

use simdb_models::diagnostic::{Diagnostic, DiagnosticKind, Span, did_you_mean};
use simdb_models::profile::{Locale, Profile, Server};
use simdb_models::script::Sql;
use simdb_models::value::{Alphabet, Collation, Decimal, EnumType, Type};
use sqlparser::ast::DataType;

use crate::syntax::{Cursor, Grammar, Parsed, Text, tokenize};

/// The types that a server has, and those that the setup has added.
#[derive(Clone)]
pub struct Types {
    pub profile: Profile,
    /// From CREATE TYPE and CREATE DOMAIN. An error is the refusal of a type that is not modelled.
    pub declared: HashMap<String, Parsed<Type>>,
    /// False if the script is known to name neither `varchar` nor `citext`, which can pass for `text`.
    pub may_pass_for_text: bool,
}

/// A type as it was written.
#[derive(Clone)]
pub struct TypeName {
    /// In lower case, unless it is a quoted name on PostgreSQL.
    pub name: String,
    sizes: Vec<i64>,
    labels: Vec<String>,
    pub unsigned: bool,
    /// It has something that the model lacks, such as ZEROFILL.
    has_unmodelled_part: bool,
    is_array: bool,
    pub collation: Option<String>,
    pub span: Span,
}

/// Names of several words, and the one word for each.
const PHRASES: [(&str, &str); 7] = [
    ("double precision", "double"),
    ("character varying", "varchar"),
    ("char varying", "varchar"),
    ("bit varying", "varbit"),
    ("signed integer", "signed"),
    ("unsigned integer", "unsigned"),
    ("national char", "nchar"),
];

const INTERVAL_FIELDS: [&str; 7] = ["year", "month", "day", "hour", "minute", "second", "to"];

/// An unknown name that is close to one of these is taken for a slip, and any other for a type that
/// an extension adds.
const USUAL_TYPES: [&str; 13] = [
    "integer",
    "bigint",
    "smallint",
    "boolean",
    "varchar",
    "numeric",
    "decimal",
    "timestamp",
    "timestamptz",
    "datetime",
    "serial",
    "bigserial",
    "text",
];

impl TypeName {
    pub fn parse(cursor: &mut Cursor) -> Parsed<TypeName> {
        let start = *cursor;
        let name = match cursor.choose(&PHRASES) {
            Some(word) => word.to_owned(),
            None if cursor.server().is_postgres() => {
                cursor.object_name().map_err(|_| start.expected("a type"))?
            }
            None => cursor.name().map_err(|_| start.expected("a type"))?.to_lowercase(),
        };
        let mut ty = TypeName {
            name,
            sizes: Vec::new(),
            labels: Vec::new(),
            unsigned: false,
            has_unmodelled_part: false,
            is_array: false,
            collation: None,
            span: start.up_to(cursor).span(),
        };
        while ty.parse_modifier(cursor)? {}
        Ok(ty)
    }

    fn parse_modifier(&mut self, cursor: &mut Cursor) -> Parsed<bool> {
        if cursor.sees(&["("]) {
            for mut item in cursor.bracket()?.items() {
                match (item.clone().number(), item.string()) {
                    (Ok(size), _) => self.sizes.push(size),
                    (_, Ok(label)) => self.labels.push(label),
                    _ => self.has_unmodelled_part = true,
                }
            }
        } else if cursor.sees(&["[", "array"]) {
            self.is_array = true;
            cursor.skip();
        } else if cursor.eat("with time zone") {
            self.name += "tz";
        } else if cursor.eat("unsigned") {
            self.unsigned = true;
        } else if cursor.eat("zerofill")
            || self.name == "interval" && cursor.eat_any(&INTERVAL_FIELDS).is_some()
        {
            self.has_unmodelled_part = true;
        } else if cursor.eat_any(&["character set", "charset"]).is_some() {
            self.collation = Some(default_collation(&cursor.setting()?, cursor.text.profile));
        } else if cursor.eat("binary") {
            self.collation = Some("utf8mb4_bin".to_owned());
        } else if cursor.eat("collate") {
            self.collation = Some(cursor.setting()?);
        } else {
            return Ok(cursor.eat_any(&["without time zone", "signed"]).is_some());
        }
        Ok(true)
    }

    /// The width of the integers behind a `serial` type.
    pub fn serial_bits(&self, server: Server) -> Option<u8> {
        match self.name.as_str() {
            "serial" if !server.is_postgres() => Some(64),
            "smallserial" | "serial2" => Some(16),
            "serial" | "serial4" => Some(32),
            "bigserial" | "serial8" => Some(64),
            _ => None,
        }
    }

    /// The size at a position, or `otherwise` if none was written. `None` if it is out of range.
    fn size<T: TryFrom<i64>>(&self, position: usize, otherwise: i64, most: i64) -> Option<T> {
        let size = self.sizes.get(position).copied().unwrap_or(otherwise);
        (0..=most).contains(&size).then(|| size.try_into().ok())?
    }

    fn decimal(&self, default_precision: i64, most: i64) -> Option<Type> {
        let precision: u16 = self.size(0, default_precision, most).filter(|digits| *digits > 0)?;
        Some(Type::Decimal {
            precision: Some(precision),
            scale: Some(self.size(1, 0, precision.into())?),
        })
    }

    fn float(&self, default_precision: i64) -> Option<Type> {
        let precision: u8 = self.size(0, default_precision, 53).filter(|_| self.sizes.len() < 2)?;
        Some(Type::Float { bits: if precision <= 24 { 32 } else { 64 } })
    }
}

/// The collation that MySQL or MariaDB gives a character set.
pub fn default_collation(charset: &str, profile: Profile) -> String {
    match (charset, profile.server()) {
        ("binary", _) => charset.to_owned(),
        ("latin1", _) => "latin1_swedish_ci".to_owned(),
        ("utf8mb4", _) | ("utf8mb3" | "utf8", Server::Mariadb) => {
            profile.default_collation().replace("utf8mb4", charset)
        }
        _ => format!("{charset}_general_ci"),
    }
}

/// The collation with this name, or the server's default. `None` if it is not modelled.
pub fn named_collation(name: Option<&str>, profile: Profile) -> Option<Collation> {
    let server = profile.server();
    let name = match name {
        None if server.is_postgres() => return Some(Collation::default()),
        None => profile.default_collation(),
        Some(name) if server.is_postgres() => {
            let locale = match name.strip_suffix("-x-icu") {
                Some(name) => Locale::named(name, true)?,
                None if name == "default" => return Some(Collation::default()),
                None if name == "ucs_basic" => Locale::C,
                None if name == "pg_c_utf8" => Locale::CUtf8,
                None if name == "unicode" => Locale::IcuEnglish,
                None => Locale::named(name, false)?,
            };
            return Some(Collation { alphabet: Alphabet::Locale(locale), ..Collation::default() });
        }
        Some(name) => name,
    };
    let charsets = ["utf8mb4_", "utf8mb3_", "utf8_", "latin1_", "ascii_"];
    let rules = charsets.iter().find_map(|charset| name.strip_prefix(charset)).unwrap_or(name);
    let pads = !rules.contains("0900") && !rules.contains("nopad");
    let unicode = Collation { ignores_trailing_spaces: pads, ..Collation::of(server) };
    let is_foreign = rules.contains("0900") && profile.is_before(Server::Mariadb, 11)
        || rules.contains("uca1400") && server == Server::Mysql;
    match rules.replace("nopad_", "").as_str() {
        _ if is_foreign => None,
        "bin" | "0900_bin" => {
            Some(Collation { ignores_trailing_spaces: pads, ..Collation::default() })
        }
        "general_ci" => Some(Collation::insensitive(Alphabet::Capitals, pads)),
        "swedish_ci" if name.starts_with("latin1") => {
            Some(Collation::insensitive(Alphabet::Swedish, pads))
        }
        "unicode_ci" => Some(Collation::insensitive(Alphabet::Unicode4, pads)),
        "unicode_520_ci" => Some(Collation::insensitive(Alphabet::Unicode5, pads)),
        "0900_ai_ci" | "uca1400_ai_ci" => Some(unicode),
        "0900_as_ci" | "uca1400_as_ci" => Some(Collation { ignores_accents: false, ..unicode }),
        "0900_as_cs" | "uca1400_as_cs" => {
            Some(Collation { ignores_accents: false, ignores_case: false, ..unicode })
        }
        _ => None,
    }
}

impl Types {
    /// A type that is not modelled is [`Type::Unmodelled`], and a misspelt one is an error.
    pub fn column_type(&self, written: &TypeName) -> Parsed<Type> {
        let name = written.name.as_str();
        let known = match self.profile.server() {
            _ if written.has_unmodelled_part => None,
            Server::Postgres => self.postgres_type(written),
            _ => mysql_type(written, self.profile),
        };
        let is_declared = self.declared.contains_key(name) || USUAL_TYPES.contains(&name);
        let unknown_collation = written
            .collation
            .as_deref()
            .filter(|name| named_collation(Some(name), self.profile).is_none());
        let may_be_misspelt = known.is_none()
            && !is_declared
            && name.len() > 4
            && unknown_collation.is_none()
            && !written.has_unmodelled_part;
        match (known, may_be_misspelt.then(|| did_you_mean(name, USUAL_TYPES)).flatten()) {
            (Some(ty), _) if written.is_array => Ok(Type::Array(ty.into())),
            (Some(ty), _) => Ok(ty),
            (None, Some(help)) => {
                Err(Diagnostic::at(&written.span, format!("there is no type `{name}`"))
                    .with_help(help))
            }
            (None, _) => {
                let collate = unknown_collation.map(|collation| format!(" COLLATE {collation}"));
                Ok(Type::Unmodelled(format!("{name}{}", collate.unwrap_or_default()).into()))
            }
        }
    }

    /// The type that a cast names.
    pub fn of_cast(&self, text: &Text, data_type: &DataType) -> Parsed<Type> {
        self.read_again(text, data_type, Types::cast_type)
    }

    /// The type of a column that a query defines.
    pub fn of_column(&self, text: &Text, data_type: &DataType) -> Parsed<Type> {
        self.read_again(text, data_type, Types::column_type)
    }

    /// sqlparser's node is printed and read again, so that queries and DDL share one grammar of types.
    fn read_again(
        &self,
        text: &Text,
        data_type: &DataType,
        meaning: fn(&Types, &TypeName) -> Parsed<Type>,
    ) -> Parsed<Type> {
        let span = text.statement.clone();
        let sql = Sql { text: data_type.to_string(), span, variables: Vec::new() };
        let (text, tokens) = (Text::new(&sql, self.profile), tokenize(&sql, self.profile)?);
        let mut cursor = Cursor { text, tokens: &tokens, grammar: Grammar::Ddl };
        let ty = TypeName::parse(&mut cursor).and_then(|written| meaning(self, &written));
        // The tokens were printed, so their places are not those in the file.
        ty.map_err(|error| Diagnostic { span: Some(sql.span.clone()), ..error })
    }

    /// In a cast, MySQL's CHAR and BINARY have no length unless they are given one.
    fn cast_type(&self, written: &TypeName) -> Parsed<Type> {
        match (self.profile.server(), written.name.as_str(), &written.sizes[..]) {
            (Server::Postgres, ..) => self.column_type(written),
            (_, "signed", _) | (Server::Mariadb, "int" | "integer", _) => Ok(Type::BIGINT),
            (_, "unsigned", _) => Ok(Type::UNSIGNED),
            (_, "char", []) => {
                self.column_type(&TypeName { name: "longtext".to_owned(), ..written.clone() })
            }
            (_, "binary", []) => Ok(Type::BYTES),
            (Server::Mariadb, "json", _) => {
                Err(Diagnostic::at(&written.span, "MariaDB cannot cast to `json`")
                    .with_help("its JSON is text, so write JSON_EXTRACT(…, '$')"))
            }
            (
                _,
                "char" | "decimal" | "date" | "datetime" | "timestamp" | "time" | "double"
                | "float" | "json" | "uuid",
                _,
            ) => self.column_type(written),
            (server, name, _) => {
                let kind = match (server, name) {
                    (_, "binary" | "nchar")
                    | (Server::Mysql, "real" | "year")
                    | (Server::Mariadb, "varchar" | "inet6") => DiagnosticKind::Unmodelled,
                    _ => DiagnosticKind::BadInput,
                };
                let message = format!("{} cannot cast to `{name}`", server.product());
                let help =
                    "use SIGNED, UNSIGNED, DECIMAL, DOUBLE, CHAR, BINARY, DATE, TIME or DATETIME";
                Err(Diagnostic { kind, ..Diagnostic::at(&written.span, message).with_help(help) })
            }
        }
    }

    fn postgres_type(&self, written: &TypeName) -> Option<Type> {
        const LONGEST: i64 = 10 << 20;
        let collation = named_collation(written.collation.as_deref(), self.profile)?;
        let integer = |bits| Type::Int { bits, unsigned: false };
        let is_sized = !written.sizes.is_empty();
        Some(match written.name.as_str() {
            "bool" | "boolean" => Type::Bool,
            "smallint" | "int2" => integer(16),
            "int" | "integer" | "int4" => integer(32),
            "bigint" | "int8" => integer(64),
            "numeric" | "decimal" | "dec" if is_sized => {
                written.decimal(0, Decimal::MAX_DIGITS.into())?
            }
            "numeric" | "decimal" | "dec" => Type::NUMERIC,
            "real" | "float4" => Type::Float { bits: 32 },
            "double" | "float8" | "float" => written.float(53)?,
            "varchar" if is_sized => {
                Type::Text { limit: Some(written.size(0, 0, LONGEST)?), padded: false, collation }
            }
            "text" | "varchar" => Type::collated(collation),
            "citext" => Type::collated(Collation { ignores_case: true, ..collation }),
            name @ ("char" | "character" | "bpchar") => Type::Text {
                limit: Some(written.size(0, 1, LONGEST)?).filter(|_| is_sized || name != "bpchar"),
                padded: true,
                collation: Collation { ignores_trailing_spaces: true, ..collation },
            },
            "bytea" => Type::BYTES,
            "date" => Type::Date,
            "time" => Type::Time { digits: written.size(0, 6, 6)? },
            name @ ("timestamp" | "timestamptz") => {
                Type::Timestamp { digits: written.size(0, 6, 6)?, zoned: name == "timestamptz" }
            }
            "interval" if !is_sized => Type::Interval,
            "uuid" => Type::Uuid,
            name @ ("json" | "jsonb") => Type::Json { normalized: name == "jsonb" },
            name @ ("bit" | "varbit") => Type::BitString {
                length: Some(written.size(0, 1, LONGEST)?).filter(|_| is_sized || name == "bit"),
                varying: name == "varbit",
            },
            name @ ("inet" | "cidr") => Type::Inet { network: name == "cidr" },
            "tsvector" => Type::TsVector,
            name => match (written.serial_bits(Server::Postgres), self.declared.get(name)) {
                (Some(bits), _) => integer(bits),
                (None, Some(declared)) => declared.as_ref().ok()?.clone(),
                (None, None) if name == "ltree" => Type::Ltree,
                (None, None) if name == "lquery" => Type::Lquery,
                (None, None) if name == "vector" => Type::Vector {
                    dimensions: Some(written.size(0, 1, 16_000)?).filter(|_| is_sized),
                },
                (None, None) if name == "name" => {
                    Type::collated(named_collation(Some("c"), self.profile)?)
                }
                (None, None) => Type::range_named(name)?,
            },
        })
    }
}

fn mysql_type(written: &TypeName, profile: Profile) -> Option<Type> {
    let server = profile.server();
    let integer = |bits| Type::Int { bits, unsigned: written.unsigned };
    let collation = || named_collation(written.collation.as_deref(), profile);
    let text = |limit, padded| Some(Type::Text { limit, padded, collation: collation()? });
    let bytes = |limit, padded| Type::Bytes { limit, padded };
    let labels = |name: &str| {
        let labels =
            written.labels.iter().map(|label| label.trim_end_matches(' ').into()).collect();
        Some(EnumType { name: name.to_owned(), labels, collation: collation()? }.into())
    };
    Some(match written.name.as_str() {
        "bool" | "boolean" | "tinyint" | "int1" => integer(8),
        "smallint" | "int2" => integer(16),
        "mediumint" | "int3" => integer(24),
        "int" | "integer" | "int4" => integer(32),
        "bigint" | "int8" => integer(64),
        "serial" => Type::UNSIGNED,
        "decimal" | "numeric" | "dec" | "fixed" => written.decimal(10, 65)?,
        "float" => written.float(24)?,
        "double" | "real" => written.float(53)?,
        "char" | "character" => text(Some(written.size(0, 1, 255)?), true)?,
        "varchar" => text(Some(written.size(0, -1, 65_535)?), false)?,
        "tinytext" => text(Some(255), false)?,
        "text" => text(Some(65_535), false)?,
        "mediumtext" | "longtext" => text(None, false)?,
        "binary" => bytes(Some(written.size(0, 1, 255)?), true),
        "varbinary" => bytes(Some(written.size(0, -1, 65_535)?), false),
        "tinyblob" => bytes(Some(255), false),
        "blob" => bytes(Some(65_535), false),
        "mediumblob" | "longblob" => Type::BYTES,
        "bit" => Type::Bit { width: written.size(0, 1, 64).filter(|width| *width > 0)? },
        "date" => Type::Date,
        "time" => Type::Time { digits: written.size(0, 0, 6)? },
        name @ ("datetime" | "timestamp") => {
            Type::Timestamp { digits: written.size(0, 0, 6)?, zoned: name == "timestamp" }
        }
        "enum" => Type::Enum(labels("enum")?),
        // A value has a bit for each member.
        "set" if written.labels.len() <= u16::BITS as usize => Type::Set(labels("set")?),
        "year" => Type::Year,
        "json" => Type::Json { normalized: server == Server::Mysql },
        "uuid" if server == Server::Mariadb => Type::Uuid,
        _ => return None,
    })
}
