//! Finding and reading files.

pub(crate) mod binary;

use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use encoding_rs_io::DecodeReaderBytesBuilder;
use simdb_models::diagnostic::{Diagnostic, SourceFile};
use simdb_models::profile::Server;

use crate::limits::MAX_BYTES;

/// `FILE.mysql` takes the place of `FILE` on MySQL, and so on. MariaDB falls back on the
/// `.mysql` file, because Monastery's scripts have one file for both.
pub(crate) fn for_server(path: &Path, server: Server) -> PathBuf {
    let drivers = [Some(server), (server == Server::Mariadb).then_some(Server::Mysql)];
    let mut overrides =
        drivers.into_iter().flatten().map(|driver| path.with_added_extension(driver.name()));
    overrides.find(|path| path.is_file()).unwrap_or_else(|| path.to_owned())
}

/// Reads a file. The text of a pipe is remembered, because a pipe gives it only once, and a command
/// may load one scenario for several servers.
pub(crate) fn read(path: &Path) -> Result<Arc<SourceFile>, Diagnostic> {
    static PIPES: Mutex<BTreeMap<PathBuf, Arc<SourceFile>>> = Mutex::new(BTreeMap::new());
    if path.is_file() {
        return read_once(path);
    }
    let mut pipes = PIPES.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(match pipes.entry(path.to_owned()) {
        Entry::Occupied(known) => known.get().clone(),
        Entry::Vacant(new) => new.insert(read_once(path)?).clone(),
    })
}

/// The same text without its byte-order mark, and as UTF-8 if that mark says that it is UTF-16, which is
/// what PowerShell's `>` writes. Every file that simdb is given is read through this.
pub fn as_utf8(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

fn read_once(path: &Path) -> Result<Arc<SourceFile>, Diagnostic> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| as_utf8(file).take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Diagnostic::environment(format!("cannot read {name}: {error}")))?;
    check_size(&name, bytes.len())?;
    let text = String::from_utf8(bytes)
        .or_else(|error| String::from_utf8(binary::in_hexadecimal(error.as_bytes())));
    let text = text.map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|byte| *byte == b'\n').count();
        Diagnostic::new(format!("{name}:{line}: this is not UTF-8 text"))
            .with_help("save the file as UTF-8")
    })?;
    source_file(&name, &text)
}

/// Drops a byte-order mark and makes all line endings `\n`. In a dump whose lines still end so, a `\r`
/// is part of a value: `pg_dump --inserts` writes it as it is.
pub(crate) fn source_file(name: &str, text: &str) -> Result<Arc<SourceFile>, Diagnostic> {
    check_size(name, text.len())?;
    let text = text.trim_start_matches('\u{feff}');
    let unified = |part: &str| part.replace("\r\n", "\n").replace('\r', "\n");
    let dump = text.find("-- PostgreSQL database dump\n");
    let text = match dump.zip(text.rfind("-- PostgreSQL database dump complete\n")) {
        Some((start, end)) if start < end => {
            unified(&text[..start]) + &text[start..end] + &unified(&text[end..])
        }
        _ => unified(text),
    };
    Ok(Arc::new(SourceFile { name: name.to_owned(), text }))
}

fn check_size(name: &str, bytes: usize) -> Result<(), Diagnostic> {
    if bytes <= MAX_BYTES {
        return Ok(());
    }
    Err(Diagnostic::new(format!("{name} is larger than the limit of {} MiB", MAX_BYTES >> 20))
        .with_help("dump only the schema, and insert the few rows that the scenario needs"))
}
