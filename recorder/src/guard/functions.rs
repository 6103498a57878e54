//! The functions that may be called, and the arguments that have to be mapped.
//!
//! PostgreSQL marks the functions that can have an effect as volatile, so its catalogue says which
//! names to refuse, and only the harmless ones among them are listed. MySQL has no such catalogue,
//! and a plug-in can add functions to every database, so all that may be called is listed.

use simdb_models::profile::Server;
use sqlparser::keywords::ALL_KEYWORDS;

use super::lexer::{self, Token, TokenKind, find_outer, is_at, is_before, listed};
use super::settings::is_postgres_setting;
use super::{Guard, Refusal};

const POSTGRES_VOLATILE: &str = "random random_normal gen_random_uuid uuidv4 uuidv7 lastval \
    clock_timestamp timeofday pg_sleep pg_advisory_unlock_all pg_blocking_pids pg_xact_status \
    txid_status array_sample array_shuffle pg_sleep_for pg_sleep_until setseed \
    pg_notification_queue_usage pg_is_in_recovery pg_relation_size pg_total_relation_size system bernoulli";

/// The MySQL functions that may be called, besides those that are keywords of SQL, such as `count`
/// and `coalesce`.
const MYSQL: &str = "acos adddate addtime any_value ascii asin atan atan2 bin bin_to_uuid \
    bit_and bit_count bit_length bit_or bit_xor concat concat_ws connection_id conv cos crc32 \
    curdate curtime date_add date_format date_sub datediff dayname dayofmonth elt field \
    find_in_set found_rows from_base64 from_unixtime greatest group_concat hex ifnull instr \
    isnull json_array json_array_append json_arrayagg json_contains json_extract json_insert \
    json_keys json_length json_merge_patch json_object json_objectagg json_remove json_replace \
    json_set json_type json_unquote json_valid json_value last_day last_insert_id lastval lcase \
    length locate log10 log2 lpad ltrim makedate md5 mid monthname nextval now oct ord pi pow \
    rand regexp_like regexp_replace regexp_substr repeat reverse round row_count rpad rtrim \
    sec_to_time setval sha1 sha2 sign sin sleep space std stddev str_to_date strcmp subdate \
    substring_index subtime sysdate tan time_format time_to_sec timediff timestampadd \
    timestampdiff to_base64 to_days ucase unhex unix_timestamp utc_date utc_time utc_timestamp \
    uuid_short uuid_to_bin variance weekday yearweek aes_decrypt aes_encrypt charset coercibility \
    compress convert_tz cot dayofweek dayofyear degrees export_set format from_days get_format \
    inet6_aton inet6_ntoa inet_aton inet_ntoa is_ipv4 is_ipv6 is_uuid least make_set maketime \
    microsecond name_const nvl nvl2 period_add period_diff point quarter quote radians random_bytes \
    regexp_instr release_all_locks sha soundex substr sys_guid to_char to_seconds truncate \
    uncompress uuid uuid_v4 uuid_v7 weekofyear weight_string";

/// Whole families of them, for JSON and for geometry.
const MYSQL_PREFIXES: [&str; 3] = ["json_", "st_", "mbr"];

const MYSQL_NAMED_LOCKS: &str = "get_lock release_lock is_free_lock is_used_lock";

impl Guard {
    /// Checks a name that is not a qualifier.
    pub(super) fn check_function(&self, tokens: &mut [Token], index: usize) -> Result<(), Refusal> {
        let name = tokens[index].value.clone();
        let allowed = match self.server.is_postgres() {
            true => self.map_postgres_call(tokens, index, &name),
            false => self.map_mysql_call(tokens, index, &name),
        };
        if allowed {
            Ok(())
        } else {
            Err(Refusal::of(&tokens[index..=index], format!("this use of `{name}`")))
        }
    }

    /// Whether PostgreSQL may be sent this name. A reserved name is refused wherever it stands, and
    /// not only before a parenthesis, since `(42).f` also calls `f`.
    fn map_postgres_call(&self, tokens: &mut [Token], index: usize, name: &str) -> bool {
        if !self.reserved.contains(name) || listed(POSTGRES_VOLATILE, name) {
            return name != "pg_listening_channels";
        } else if self.map_catalog(&mut tokens[index]) {
            return true;
        }
        let Some(argument) = first_argument(tokens, index) else { return false };
        if name == "set_config" {
            let is_allowed =
                |name: &Token| name.kind == TokenKind::Text && is_postgres_setting(&name.value);
            return matches!(argument, [_, setting, _] if is_allowed(setting));
        } else if name == "pg_notify" {
            // A name that the server rejects stays as it is.
            let after = format!(")::text, '^.{{1,63}}$', '{}')", self.scratch);
            return wrap(argument, "pg_catalog.regexp_replace((", &after);
        }
        if listed("nextval currval setval", name) {
            return self.map_sequence(argument);
        }
        let advisory = name.starts_with("pg_") && name.contains("advisory_");
        // The application's own sessions may be using the same keys, so each is XORed with the salt.
        advisory && wrap(argument, &format!("{} # (", self.salt), ")")
    }

    /// Points the name of a sequence at the scratch schema. The name must be a string literal,
    /// since one that is computed could lead anywhere.
    fn map_sequence(&self, argument: &mut [Token]) -> bool {
        let literal = match argument {
            [_, literal, _] => literal,
            [_, literal, colon, _, cast, _] if colon.is(":") && cast.is("regclass") => literal,
            [_, open, select, lookup, _, table, comma, _, _, _, _]
                if open.is("(")
                    && select.is("select")
                    && lookup.is("pg_get_serial_sequence")
                    && comma.is(",") =>
            {
                table
            }
            [_, lookup, _, table, comma, _, _, _]
                if lookup.is("pg_get_serial_sequence") && comma.is(",") =>
            {
                table
            }
            _ => return false,
        };
        let Ok(name) = self.tokenize(&literal.value) else { return false };
        if literal.kind != TokenKind::Text || !name.last().is_some_and(Token::is_name) {
            return false;
        }
        let last = name.len() - 1;
        literal.text = format!("'{}.{}'", self.scratch, name[last].text.replace('\'', "''"));
        true
    }

    fn map_mysql_call(&self, tokens: &mut [Token], index: usize, name: &str) -> bool {
        if tokens[index].is("outfile dumpfile") && is_before(tokens, index, 1, "into") {
            return false;
        }
        if !is_at(tokens, index + 1, "(") {
            return true;
        }
        listed(MYSQL, name)
            || listed(MYSQL_NAMED_LOCKS, name)
            || MYSQL_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || self.routines.contains(name)
            || ALL_KEYWORDS.binary_search(&name.to_uppercase().as_str()).is_ok()
            || !may_be_a_call(tokens, index)
    }

    /// The names of GET_LOCK are the whole server's, so each is hashed with the scratch schema's. One
    /// that the server rejects stays as it is. This repeats the argument, so it comes after all else.
    pub(super) fn map_named_locks(&self, tokens: &mut [Token]) {
        let (is_valid, fold) = match self.server {
            Server::Postgres => return,
            Server::Mysql => ("BETWEEN 1 AND 64", "LOWER"),
            Server::Mariadb => ("BETWEEN 1 AND 192", ""),
        };
        for index in (0..tokens.len()).rev() {
            if tokens[index].is_name()
                && listed(MYSQL_NAMED_LOCKS, &tokens[index].value)
                && let Some(call) = first_argument(tokens, index)
            {
                let argument = &call[1..call.len() - 1];
                let (name, hash) =
                    (lexer::write(argument), format!("SHA2(CONCAT('{}', {fold}(", self.scratch));
                match argument.iter().any(|token| token.is("?")) {
                    true => wrap(call, &hash, ")), 256)"),
                    false => wrap(
                        call,
                        &format!("IF(CHAR_LENGTH({name}) {is_valid}, {hash}"),
                        &format!(")), 256), {name})"),
                    ),
                };
            }
        }
    }
}

/// Whether `name(` could call a function. It cannot where it is a table with its columns, nor in a
/// table's definition, where MySQL allows no function of a plug-in.
fn may_be_a_call(tokens: &[Token], index: usize) -> bool {
    let defines_table = is_at(tokens, 0, "create alter")
        && find_outer(tokens, 0, "table index view trigger function procedure")
            .is_some_and(|kind| tokens[kind].is("table index"))
        && !tokens[..index].iter().any(|token| token.is("select values"));
    !defines_table
        && !is_before(
            tokens,
            index,
            1,
            ". ) into insert replace ignore as with recursive function procedure call",
        )
        && !find_outer(tokens, index + 2, ")")
            .is_some_and(|close| is_at(tokens, close + 1, "as") && is_at(tokens, close + 2, "("))
}

/// The tokens of a call's first argument, with the `(` before it and the `,` or `)` after it.
fn first_argument(tokens: &mut [Token], function: usize) -> Option<&mut [Token]> {
    let end =
        find_outer(tokens, function + 2, ", )").filter(|_| is_at(tokens, function + 1, "("))?;
    Some(&mut tokens[function + 1..=end])
}

/// Puts text round an argument. It goes into the punctuation on either side, since the argument's
/// own tokens may still be rewritten.
fn wrap(call: &mut [Token], before: &str, after: &str) -> bool {
    let [open, .., close] = call else { return false };
    open.text += before;
    close.text.insert_str(0, after);
    true
}
