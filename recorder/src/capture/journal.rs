//! Writes a capture's file, in a folder that is its owner's alone and that git ignores.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use simdb_models::capture::file::{MAX_BYTES, NAME, Piece, Record};
use simdb_models::capture::{Connection, Schema, Statement};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::trace::TextRow;

/// Kept free for the last record.
const RESERVE: usize = 64 << 10;

/// A row as the server sent it. Most rows are only compared with the last reading, and never decoded.
pub type RawRow = Vec<u8>;

/// The position of each table's rows among the records.
pub type Contents = BTreeMap<Arc<str>, usize>;

/// What has been recorded.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// How many statements.
    pub statements: usize,
    /// How many sessions.
    pub connections: usize,
    /// Why some of the run was not.
    pub gaps: Vec<String>,
    /// What else the user should know.
    pub notes: Vec<String>,
}

pub struct Journal {
    /// `None` once nothing more can be written.
    file: Option<File>,
    path: PathBuf,
    bytes: usize,
    summary: Summary,
    schemas: Vec<Schema>,
    /// By database and table.
    latest_rows: HashMap<(String, Arc<str>), Rows>,
    rows_written: usize,
    /// By schema.
    latest_state: HashMap<usize, (usize, Contents)>,
    states_written: usize,
}

struct Rows {
    position: usize,
    rows: Vec<RawRow>,
    gap: Option<String>,
}

impl Journal {
    /// Replaces an earlier capture, but takes no folder that holds anything else: all in it is hidden
    /// from git.
    pub fn create(folder: &Path) -> Result<Journal, Diagnostic> {
        let path = folder.join(NAME);
        if !path.is_file() && fs::read_dir(folder).is_ok_and(|mut files| files.next().is_some()) {
            let message = format!("{} is not empty, and holds no capture", folder.display());
            return Err(Diagnostic::new(message).with_help("give --out a new folder"));
        }
        check_private_folder(folder)?;
        let file = make_private(folder, &path).map_err(|why| {
            Diagnostic::environment(format!("cannot write {}: {why}", path.display()))
        })?;
        Ok(Journal {
            file: Some(file),
            path,
            bytes: 0,
            summary: Summary::default(),
            schemas: Vec::new(),
            latest_rows: HashMap::new(),
            rows_written: 0,
            latest_state: HashMap::new(),
            states_written: 0,
        })
    }

    /// A failure ends the recording, and never the application's run.
    pub fn write(&mut self, record: &Record) {
        let Some(file) = &mut self.file else { return };
        let mut line = serde_json::to_vec(record).expect("a record's keys are strings");
        line.push(b'\n');
        self.bytes += line.len();
        if self.bytes > MAX_BYTES - RESERVE && !matches!(record, Record::End { .. }) {
            self.add_gap(format!("the recording stopped at its limit of {} GiB", MAX_BYTES >> 30));
            self.finish();
        } else if let Err(why) = file.write_all(&line) {
            self.add_gap(format!("cannot write {}: {why}", self.path.display()));
            self.file = None;
        }
    }

    pub fn is_open(&self) -> bool {
        self.file.is_some()
    }

    pub fn add_gap(&mut self, gap: String) {
        add_once(&mut self.summary.gaps, gap);
    }

    pub fn add_note(&mut self, note: String) {
        add_once(&mut self.summary.notes, note);
    }

    pub fn add_connection(&mut self, connection: Connection) -> usize {
        self.write(&Record::Connection(connection));
        self.summary.connections += 1;
        self.summary.connections - 1
    }

    pub fn add_statement(&mut self, statement: Statement, state: Option<usize>) {
        self.write(&Record::Statement { statement, state });
        self.summary.statements += usize::from(self.is_open());
    }

    pub fn add_schema(&mut self, schema: &Schema) -> usize {
        self.schemas.iter().rposition(|known| known == schema).unwrap_or_else(|| {
            self.write(&Record::Schema(schema.clone()));
            self.schemas.push(schema.clone());
            self.schemas.len() - 1
        })
    }

    pub fn add_rows(
        &mut self,
        table: (String, Arc<str>),
        rows: Vec<RawRow>,
        gap: Option<String>,
        decode: impl Fn(&[u8]) -> TextRow,
    ) -> usize {
        let base = self.latest_rows.get(&table);
        if let Some(same) = base.filter(|base| base.rows == rows && base.gap == gap) {
            return same.position;
        }
        let pieces = pieces(base.map_or(&[], |base| &base.rows), &rows, decode);
        let base = base.map(|base| base.position);
        self.write(&Record::Rows { base, pieces, gap: gap.clone() });
        self.latest_rows.insert(table, Rows { position: self.rows_written, rows, gap });
        self.rows_written += 1;
        self.rows_written - 1
    }

    pub fn add_state(&mut self, schema: usize, contents: &Contents) -> usize {
        let base = self.latest_state.get(&schema);
        // States of one schema have the same tables.
        let mut earlier = base.into_iter().flat_map(|(_, contents)| contents.values());
        let changes = contents.iter().filter(|(_, rows)| earlier.next() != Some(rows));
        let tables: BTreeMap<_, _> =
            changes.map(|(name, rows)| (name.to_string(), *rows)).collect();
        let base = base.map(|(position, _)| *position);
        if let Some(same) = base.filter(|_| tables.is_empty()) {
            return same;
        }
        self.write(&Record::State { schema, base, tables });
        self.latest_state.insert(schema, (self.states_written, contents.clone()));
        self.states_written += 1;
        self.states_written - 1
    }

    pub fn finish(&mut self) -> Summary {
        self.write(&Record::End { gaps: self.summary.gaps.clone() });
        self.file = None;
        self.summary.clone()
    }
}

fn add_once(list: &mut Vec<String>, item: String) {
    const MOST: usize = 20;
    if list.len() < MOST && !list.contains(&item) {
        list.push(item);
    }
}

/// A private folder is closed to others and hidden from git, so it must not be one of the user's own.
pub fn check_private_folder(folder: &Path) -> Result<(), Diagnostic> {
    let has_files = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
    if has_files && !fs::read(folder.join(".gitignore")).is_ok_and(|rules| rules == b"*\n") {
        return Err(Diagnostic::new(format!("the folder {} has other files", folder.display()))
            .with_help("give --out a new one, which simdb closes to others and hides from git"));
    }
    Ok(())
}

/// Makes a file that only its owner can read, in a folder that git ignores. Each file is made anew, so that nobody
/// has it open and no link leads elsewhere.
pub fn make_private(folder: &Path, path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).create_new(true);
    fs::create_dir_all(folder)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
        fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
        options.mode(0o600);
    }
    let anew = |path: &Path| {
        fs::remove_file(path).ok();
        options.open(path)
    };
    anew(&folder.join(".gitignore"))?.write_all(b"*\n")?;
    anew(path)
}

/// `rows` as runs of `base`, and what is new. No row of the base is used twice.
fn pieces(base: &[RawRow], rows: &[RawRow], decode: impl Fn(&[u8]) -> TextRow) -> Vec<Piece> {
    let shared = base.iter().zip(rows).take_while(|(old, new)| old == new).count();
    let mut pieces = Vec::from_iter((shared > 0).then_some(Piece::Same(0, shared)));
    let mut unused: BTreeMap<&RawRow, usize> = base[shared..].iter().zip(shared..).collect();
    for row in &rows[shared..] {
        match (unused.remove(row), pieces.last_mut()) {
            (Some(at), Some(Piece::Same(_, end))) if at == *end => *end += 1,
            (Some(at), _) => pieces.push(Piece::Same(at, at + 1)),
            (None, _) => pieces.push(Piece::Row(decode(row))),
        }
    }
    pieces
}

#[cfg(test)]
mod tests {
    use simdb_models::capture::file::{FORMAT, read};
    use simdb_models::capture::{Column, Spelling};
    use simdb_models::profile::Server;

    use super::*;

    #[test]
    fn each_reading_of_a_table_comes_back_from_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let mut journal = Journal::create(folder.path()).unwrap();
        journal.write(&Record::Capture {
            format: FORMAT,
            engine: Server::Mysql,
            version: String::new(),
        });
        journal.add_connection(Connection::default());
        let column = Column { name: "n".into(), spelling: Spelling::Number, is_identity: false };
        let tables = [("t".to_owned(), vec![column])].into();
        let schema = journal.add_schema(&Schema { definitions: Vec::new(), tables });
        let decode = |row: &[u8]| vec![Some(row[0].to_string())];
        let mut random = fastrand::Rng::with_seed(1);
        let readings: Vec<Vec<RawRow>> = (0..300)
            .map(|_| (0..random.usize(..6)).map(|_| vec![random.u8(..4)]).collect())
            .collect();
        for rows in &readings {
            let rows = journal.add_rows((String::new(), "t".into()), rows.clone(), None, decode);
            let state = journal.add_state(schema, &[("t".into(), rows)].into());
            journal.add_statement(Statement::default(), Some(state));
        }
        assert_eq!(journal.finish().statements, readings.len());
        let capture = read("f", &fs::read_to_string(folder.path().join(NAME)).unwrap()).unwrap();
        for (statement, rows) in capture.statements.iter().zip(&readings) {
            let table = &statement.before.as_ref().unwrap().tables["t"];
            let expected = rows.iter().map(|row| Arc::new(decode(row)));
            assert_eq!(table.rows, Vec::from_iter(expected));
        }
    }

    #[test]
    fn a_folder_with_other_files_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(".gitignore"), "target\n").unwrap();
        assert!(Journal::create(folder.path()).err().unwrap().message.contains("is not empty"));
        fs::write(folder.path().join(NAME), "").unwrap();
        assert!(Journal::create(folder.path()).err().unwrap().message.contains("has other files"));
        assert_eq!(fs::read_to_string(folder.path().join(".gitignore")).unwrap(), "target\n");
    }
}
