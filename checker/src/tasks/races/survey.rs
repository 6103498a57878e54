//! What the search of a recording found.

use serde::{Deserialize, Serialize};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::profile::Profile;

use crate::schedule::Run;
use crate::search::{Inputs, Limit, Shard};
use crate::tasks::advise::Advice;

/// The races of one recorded run, and all that could not be checked.
pub struct Survey {
    /// The model that stood for the server.
    pub profile: Profile,
    /// How the server may differ from that.
    pub caveats: Vec<String>,
    /// How much there was to check.
    pub totals: Totals,
    /// The gravest first.
    pub races: Vec<Race>,
    /// If there is any, the run is not known to be clean.
    pub unchecked: Vec<Unchecked>,
    /// One for each deadlock that a server reported.
    pub explanations: Vec<Explanation>,
    /// The share of the pairs that was searched.
    pub shard: Shard,
    /// What all the shards of one whole have in common.
    pub inputs: Inputs,
}

/// The requests of a run, by what became of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// All that were looked at.
    pub requests: usize,
    /// Those that neither write nor lock, and so take part in no race.
    pub read_only: usize,
    /// Those that the model repeats, or that take the same path as one that it does.
    pub checked: usize,
    /// The paths that those take.
    pub units: usize,
    /// The pairs of paths that were searched to the end.
    pub pairs: usize,
    /// Those without a tag, whose beginning and end are guessed.
    pub guessed: usize,
    /// The statements that were taken for migrations and fixtures.
    pub setup_statements: usize,
    /// The statements that were left out because they have no tag, where others do.
    pub untagged_statements: usize,
}

/// How sure it is that a race does harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    /// Little code that sends this SQL is right.
    Likely,
    /// Right and wrong code both send this SQL.
    Possible,
    /// A write fails or finds no row, and the recording does not show what the application does then.
    Untested,
    /// The run is not serializable, but leaves nothing that looks wrong.
    Harmless,
}

/// Something that can happen when two requests run at once.
pub struct Race {
    /// Such as `cancel+ship@deadlock` or `pay+pay@account.possible`. It can name a file.
    pub id: String,
    /// The requests' names, in the order of the scenario's clients.
    pub units: [String; 2],
    /// Where each begins in the recording.
    pub lines: [usize; 2],
    /// That of its first reason.
    pub grade: Grade,
    /// Where the second client comes from.
    pub second: Second,
    /// The clients read back a number that they have updated, and are taken to go on whatever it is.
    pub reads_back: bool,
    /// At least one, and the gravest first.
    pub reasons: Vec<Reason>,
    /// A run of the scenario that shows the first reason.
    pub witness: Run,
    /// The text of a scenario file.
    pub scenario: String,
    /// `None` for the milder grades, and where it was not wanted or there was no time for it.
    pub advice: Option<Advice>,
}

/// How the second client of a race relates to the recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Second {
    /// It is the first client's request once more.
    Copy,
    /// It is another request, exactly as it was recorded.
    Recorded,
    /// It is the same request from another user, whose rows are copies of the first's.
    OtherUser,
    /// It is another request, moved onto the first's rows. It reads other values there than it was recorded to.
    Rebased,
    /// It is the same request with two keys exchanged.
    Swapped,
}

/// Why a run is graded as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reason {
    /// What happened.
    pub cause: Cause,
    /// The client that acts on a stale read, fails, or is a deadlock's victim: 0 or 1.
    pub client: usize,
    /// The table in which it happened.
    pub table: String,
    /// The column, if it is about one.
    pub column: Option<Change>,
}

/// A column that one client read, and that the other then changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// Its name.
    pub name: String,
    /// The value that was read. `None` is NULL.
    pub read: Option<String>,
    /// What the other client made of it.
    pub changed: Option<String>,
    /// What the reader then made of it.
    pub last: Option<String>,
}

/// The ways in which two requests go wrong, the gravest first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// Each waits for the other.
    Deadlock {
        /// The table that the survivor waits in.
        other_table: String,
        /// The numbers of the two steps that wait, the victim's first.
        steps: [usize; 2],
    },
    /// After a stale read, a relative update takes a number past a bound that one request alone keeps to.
    Overdrawn {
        /// The other column of the row that is the bound, with its value. Without one, it is zero.
        bound: Option<(String, String)>,
    },
    /// A number is read, and overwritten with a constant.
    Overwritten,
    /// The old value of a column is written back over the other client's change.
    WrittenBack,
    /// Both set a flag that they found unset, and both go on to have an effect.
    FlagAndEffect {
        /// The table that the effect is in.
        effect: String,
    },
    /// Each one's search misses what the other writes.
    Searches {
        /// The table that the other client searches.
        other_table: String,
    },
    /// A relative update follows a stale read of its column.
    StaleBeforeUpdate {
        /// The number falls, or rises towards another in its row.
        has_bound: bool,
    },
    /// A write finds that the other has taken its row, but only after the client has committed an insert.
    ClaimsLate {
        /// The table of that insert.
        effect: String,
    },
    /// Both move a row on from the state that they found it in.
    Transition,
    /// A document or a long text is read, and overwritten.
    Document,
    /// A write follows a read that has gone stale.
    Stale,
    /// A transaction writes, reads what then goes stale, and commits.
    StaleCommit,
    /// No serial order gives the run, and no other cause says whether that matters.
    Unexplained,
    /// A DELETE, or an UPDATE by no key, finds fewer rows than it did alone, and further writes follow.
    ClearsNothing,
    /// A write fails with this code.
    Fails(String),
    /// A write finds fewer rows than it did alone.
    FindsNoRow,
    /// Both write only constants.
    Constants,
}

/// A part of the run about which nothing is known.
#[derive(Clone, Debug)]
pub struct Unchecked {
    /// The request's name. `None` if it is about the recording as a whole.
    pub unit: Option<String>,
    /// Where the request begins in the recording.
    pub line: Option<usize>,
    /// What was in the way.
    pub why: Why,
}

/// Why something could not be checked.
#[derive(Clone, Debug)]
pub enum Why {
    /// The recording says this of itself, of a statement or of a table.
    Gap(String),
    /// It holds no request at all.
    Empty,
    /// Only statements without a tag write, and those were left out.
    Untagged,
    /// It has a tag, and sends DDL beside its writes.
    Ddl,
    /// All its writes are rolled back, though nothing fails.
    RolledBack,
    /// The model does not take its SQL.
    Refused(Diagnostic),
    /// The rows that it started from are not known.
    NoRows,
    /// Alone on the model, this statement does not give what was recorded.
    Differs {
        /// The statement.
        sql: String,
        /// How the two differ.
        mismatch: Mismatch,
    },
    /// It goes otherwise when the server generates other keys or tells another time.
    LostKey,
    /// No rows were found on which both it and one of these go as recorded.
    NoCommonRows(Vec<String>),
    /// A table was changed between its recording and that of one of these.
    OtherSchema(Vec<String>),
    /// Beside one of these, a step can wait for ever.
    Stuck(Vec<String>),
    /// Beside one of these it can deadlock, and no statement fails of that.
    SilentDeadlock(Vec<String>),
    /// A limit stopped its calibration, or its searches with these.
    Stopped(Limit, Vec<String>),
}

/// How the model's answer differs from the recorded one.
#[derive(Clone, Debug)]
pub enum Mismatch {
    /// In whether it fails, or how.
    Error {
        /// The server's code.
        recorded: Option<String>,
        /// The model's code and message.
        model: Option<String>,
    },
    /// In the number of rows.
    Count {
        /// The server's.
        recorded: u64,
        /// The model's.
        model: u64,
    },
    /// In a value.
    Value {
        /// The heading of its column.
        column: String,
        /// The server's and the model's, unless they may be passwords.
        values: Option<[Option<String>; 2]>,
    },
}

/// What a server's report of a deadlock points to.
#[derive(Clone, Debug)]
pub struct Explanation {
    /// Where the deadlock is in the report.
    pub line: usize,
    /// The id of the race in which the same statements wait for each other.
    pub race: Option<String>,
    /// For each statement of the report, the requests that send it.
    pub senders: Vec<Vec<String>>,
}

impl From<Diagnostic> for Why {
    fn from(diagnostic: Diagnostic) -> Why {
        Why::Refused(diagnostic)
    }
}

impl Cause {
    /// Its grade, when the second client is such.
    pub fn grade(&self, second: Second) -> Grade {
        use Cause::*;
        match self {
            // The application may sort the two keys before it locks them.
            Deadlock { .. } if second == Second::Swapped => Grade::Possible,
            Deadlock { .. }
            | Overdrawn { .. }
            | Overwritten
            | WrittenBack
            | FlagAndEffect { .. }
            | Searches { .. } => Grade::Likely,
            StaleBeforeUpdate { .. }
            | ClaimsLate { .. }
            | Transition
            | Document
            | Stale
            | StaleCommit
            | Unexplained
            | ClearsNothing => Grade::Possible,
            Fails(_) | FindsNoRow => Grade::Untested,
            Constants => Grade::Harmless,
        }
    }
}

pub(super) const LONGEST_SLUG: usize = 60;

/// A name with only the characters that are safe in a file's name and in a shell.
pub(super) fn slug(name: &str) -> String {
    let words =
        name.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_-".contains(letter));
    let slug = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
    let slug = slug[slug.len().saturating_sub(LONGEST_SLUG)..].trim_start_matches('-');
    if slug.is_empty() { "request".to_owned() } else { slug.to_owned() }
}
