//! A database's definitions: which of them a request needs, and what they say about each table's keys.
//!
//! A schema may have hundreds of tables, and is bound again for each scenario. So a scenario gets only the
//! definitions that its statements name, and those that these name in turn.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use itertools::Itertools;
use simdb_models::capture::{Column, Definition, Schema, State, Table};
use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::ColumnId;
use simdb_models::profile::{Profile, Server};
use simdb_models::sql::{Effect, Expr, ExprKind};
use simdb_models::{schema, sort};
use simdb_scenarios::file::{self, Word, words};

use super::definition::{named_by_table, names, starts, subject, terminated};
use crate::tasks::naming::parent_names;
use crate::tasks::races::recording::{name_of, table_at};

/// A table's name, as the binder has it.
pub type Name = Arc<str>;

/// A stored column, by its position in a captured row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnRef {
    pub table: Name,
    pub at: usize,
}

/// One catalog for each schema of a capture.
#[derive(Default)]
pub struct Catalogs(Mutex<Vec<Arc<Catalog>>>);

pub struct Catalog {
    pub schema: Arc<Schema>,
    profile: Profile,
    /// For each definition, what it defines or belongs to.
    subjects: Vec<Option<String>>,
    /// For each subject, the others that its definitions name.
    needs: HashMap<String, BTreeSet<String>>,
    /// For each table, those with a foreign key to it.
    children: HashMap<String, BTreeSet<String>>,
    tables: BTreeMap<Name, (String, OnceLock<Result<Keys, Diagnostic>>)>,
}

/// What the model knows of one table, by the positions of a captured row.
pub struct Keys {
    pub columns: Vec<String>,
    /// For each, its position in a row of the model, which also has the generated columns.
    pub ids: Vec<ColumnId>,
    /// The columns of each unique index, those of the primary key first.
    pub uniques: Vec<Vec<usize>>,
    pub references: Vec<Reference>,
    /// For each column, the other table after which it is named.
    namesakes: Vec<Option<Name>>,
    /// The column that counts, and the sequence or the table whose counter it uses.
    pub counted: Option<(usize, String)>,
    /// That column, and those whose default is a uuid.
    pub generated: Vec<usize>,
    pub model: schema::Table,
}

/// A foreign key.
pub struct Reference {
    pub columns: Vec<usize>,
    pub parent: Name,
    pub parent_columns: Vec<usize>,
}

impl Catalogs {
    pub fn of(&self, schema: &Arc<Schema>, profile: Profile) -> Arc<Catalog> {
        let mut all = self.0.lock().expect("no thread panics while it holds the lock");
        if let Some(known) = all.iter().find(|known| Arc::ptr_eq(&known.schema, schema)) {
            return known.clone();
        }
        all.push(Arc::new(Catalog::new(schema.clone(), profile)));
        all[all.len() - 1].clone()
    }
}

impl Catalog {
    pub fn new(schema: Arc<Schema>, profile: Profile) -> Catalog {
        let server = profile.server();
        let named = |sql: &str| table_at(&words(sql, server), 0, server).map(|(name, _)| name);
        let written = schema.definitions.iter().map(|it| words(&it.sql, server)).collect_vec();
        let subject = |(definition, words): (&Definition, &Vec<Word>)| {
            subject(words, server).or_else(|| named(definition.table.as_deref()?))
        };
        let subjects = schema.definitions.iter().zip(&written).map(subject).collect_vec();
        let mut needs: HashMap<_, _> =
            subjects.iter().flatten().map(|it| (it.clone(), BTreeSet::new())).collect();
        let mut children = HashMap::<String, BTreeSet<String>>::new();
        for ((subject, words), definition) in subjects.iter().zip(&written).zip(&schema.definitions)
        {
            let Some(subject) = subject else { continue };
            let is_table = ["create table", "alter table"].iter().any(|it| starts(words, it));
            let mut named =
                if is_table { named_by_table(words, server) } else { names(words, server) };
            named.retain(|name| needs.contains_key(name));
            needs.get_mut(subject).into_iter().for_each(|known| known.extend(named.clone()));
            // A partition, or a sequence that a column owns, comes with its table.
            let owner = definition
                .table
                .as_deref()
                .and_then(|sql| table_at(&file::words(sql, server), 0, server));
            let parents =
                words.iter().positions(|word| word.text.eq_ignore_ascii_case("partition"));
            let parents = parents.filter_map(|at| table_at(words, at + 2, server));
            for (owner, _) in owner.into_iter().chain(parents) {
                needs
                    .get_mut(&owner)
                    .into_iter()
                    .for_each(|known| _ = known.insert(subject.clone()));
            }
            for at in words.iter().positions(|word| word.text.eq_ignore_ascii_case("references")) {
                let parent = table_at(words, at + 1, server).map(|(parent, _)| parent);
                parent.map(|parent| children.entry(parent).or_default().insert(subject.clone()));
            }
        }
        let tables = schema.tables.keys();
        let tables =
            tables.filter_map(|sql| Some((named(sql)?.into(), (sql.clone(), OnceLock::new()))));
        Catalog { tables: tables.collect(), schema, profile, subjects, needs, children }
    }

    pub fn server(&self) -> Server {
        self.profile.server()
    }

    /// The table of this name, if there is one.
    pub fn table(&self, name: &str) -> Option<&Name> {
        self.tables.get_key_value(name).map(|(name, _)| name)
    }

    pub fn table_names(&self) -> impl Iterator<Item = &Name> {
        self.tables.keys()
    }

    /// As SQL needs it.
    pub fn spelt(&self, table: &str) -> &str {
        &self.tables[table].0
    }

    /// The rows that a state of this schema has in the table.
    pub fn rows_in<'s>(&self, state: &'s State, table: &str) -> Option<&'s Table> {
        state.tables.get(self.tables.get(table)?.0.as_str()).map(|rows| &**rows)
    }

    /// All that a statement names. If it can delete rows, it also needs the tables that refer to them.
    pub fn named_by(&self, words: &[Word]) -> BTreeSet<String> {
        let mut named = names(words, self.server());
        named.retain(|name| self.needs.contains_key(name));
        let has = |text: &str| words.iter().any(|word| word.text.eq_ignore_ascii_case(text));
        let calls = named.iter().any(|name| self.table(name).is_none());
        if has("delete") || has("replace") || has("merge") || calls {
            let start = if calls { self.closure(named.clone()) } else { named.clone() };
            named.extend(self.with_children(start));
        }
        named
    }

    /// These, and the tables that refer to them, as far as a cascade may go.
    pub fn with_children(&self, mut all: BTreeSet<String>) -> BTreeSet<String> {
        let mut ahead = all.iter().cloned().collect_vec();
        while let Some(parent) = ahead.pop() {
            for child in self.children.get(&parent).into_iter().flatten() {
                let cascades = self.keys(child).is_ok_and(|keys| {
                    keys.model
                        .foreign_keys
                        .iter()
                        .any(|key| key.on_delete == schema::ReferentialAction::Cascade)
                });
                if all.insert(child.clone()) && cascades {
                    ahead.push(child.clone());
                }
            }
        }
        all
    }

    /// These, and all that their definitions need.
    pub fn closure(&self, mut all: BTreeSet<String>) -> BTreeSet<String> {
        let mut ahead = all.iter().cloned().collect_vec();
        while let Some(next) = ahead.pop() {
            let needed = self.needs.get(&next).into_iter().flatten();
            ahead.extend(needed.filter(|name| all.insert((*name).clone())).cloned());
        }
        all
    }

    /// The definitions of a [closure](Catalog::closure), and those that define nothing with a name.
    pub fn definitions(&self, subjects: &BTreeSet<String>) -> impl Iterator<Item = &Definition> {
        let is_needed =
            |subject: &Option<String>| subject.as_ref().is_none_or(|it| subjects.contains(it));
        self.schema
            .definitions
            .iter()
            .zip(&self.subjects)
            .filter(move |(_, it)| is_needed(it))
            .map(|(it, _)| it)
    }

    /// Fails if the table is not modelled, or is no table.
    pub fn keys(&self, table: &str) -> Result<&Keys, Diagnostic> {
        let missing = || Diagnostic::new(format!("the schema has no table `{table}`"));
        let (_, known) = self.tables.get(table).ok_or_else(missing)?;
        known.get_or_init(|| self.read_keys(table)).as_ref().map_err(Clone::clone)
    }

    /// The model's own definitions of the table, and of those that it refers to.
    pub fn bound(&self, table: &str) -> Result<schema::Schema, Diagnostic> {
        let needed = self.closure([table.to_owned()].into());
        let (late, early): (Vec<_>, Vec<_>) =
            self.definitions(&needed).partition(|it| it.after_rows);
        let setup =
            early.into_iter().chain(late).map(|it| terminated(&it.sql, self.server())).join("");
        let parents = self.children.iter().filter(|(_, children)| children.contains(table));
        let read = parents.map(|(parent, _)| parent.as_str()).chain([table]);
        let steps = read
            .filter(|it| self.table(it).is_some())
            .map(|it| format!("a: SELECT 1 FROM {};\n", self.spelt(it)));
        let text = format!("{setup}---\n{}", steps.collect::<String>());
        Ok(simdb_sql::bind(&file::parse("the schema", &text, self.server())?[0], self.profile)?
            .schema)
    }

    fn read_keys(&self, name: &str) -> Result<Keys, Diagnostic> {
        let (bound, server) = (self.bound(name)?, self.server());
        let unknown =
            || Diagnostic::new(format!("the definition of `{name}` does not fit its rows"));
        let ids_of = |table: &schema::Table| -> Option<Vec<ColumnId>> {
            let stored = self.schema.tables.get(&self.tables.get(table.name.as_str())?.0)?;
            let id = |column: &Column| {
                let name = name_of(words(&column.name, server).first()?, server);
                table.shown_columns().find(|id| table.column(*id).name == name)
            };
            stored.iter().map(id).collect()
        };
        let table = bound.table(bound.table_named(name).ok_or_else(unknown)?);
        let ids = ids_of(table).ok_or_else(unknown)?;
        let places = |ids: &[ColumnId], wanted: &[ColumnId]| -> Vec<usize> {
            wanted.iter().filter_map(|id| ids.iter().position(|own| own == id)).collect()
        };
        let mut indexes =
            table.numbered_indexes().map(|(_, it)| it).filter(|it| it.unique).collect_vec();
        sort::by_key(&mut indexes, |index| !index.primary);
        let unique = |index: &schema::Index| {
            let mut columns = Vec::new();
            index
                .keys
                .iter()
                .for_each(|key| key.expr.walk(&mut |it| columns.extend(it.as_column())));
            places(&ids, &columns)
        };
        let reference = |key: &schema::ForeignKey| {
            let parent = bound.table(key.parent);
            Some(Reference {
                columns: places(&ids, &key.columns),
                parent: self.table(&parent.name)?.clone(),
                parent_columns: places(&ids_of(parent)?, &key.parent_columns),
            })
        };
        let (mut counted, mut generated) = (None, Vec::new());
        for (at, column) in ids.iter().map(|id| table.column(*id)).enumerate() {
            let mut draws = column.auto_increment;
            counted = counted.or(draws.then(|| (at, name.to_owned())));
            let mut look = |expr: &Expr| match expr.kind {
                ExprKind::Effect(Effect::NextValue(id), _) => {
                    counted.get_or_insert((at, bound.sequence(id).name.clone()));
                    draws = true;
                }
                ExprKind::Effect(Effect::RandomUuid | Effect::TimeOrderedUuid, _) => draws = true,
                _ => {}
            };
            column.default.iter().for_each(|default| default.walk(&mut look));
            generated.extend(draws.then_some(at));
        }
        let namesake = |id: &ColumnId| {
            let names = parent_names(name, &table.column(*id).name);
            names.iter().filter(|other| *other != name).find_map(|it| self.table(it).cloned())
        };
        Ok(Keys {
            namesakes: ids.iter().map(namesake).collect(),
            columns: ids.iter().map(|id| table.column(*id).name.clone()).collect(),
            uniques: indexes.into_iter().map(unique).filter(|it| !it.is_empty()).collect(),
            references: table.foreign_keys.iter().filter_map(reference).collect(),
            counted,
            generated,
            model: table.clone(),
            ids,
        })
    }

    /// These tables, each after those that it refers to, as far as no foreign keys form a circle.
    pub fn parents_first<'n>(&self, mut tables: Vec<&'n Name>) -> Vec<&'n Name> {
        for done in 0..tables.len() {
            let rest = &tables[done..];
            let is_free = |table: &&Name| {
                let mut keys = self.keys(table).into_iter().flat_map(|keys| &keys.references);
                keys.all(|key| key.parent == **table || !rest.contains(&&key.parent))
            };
            let next = done + rest.iter().position(is_free).unwrap_or(0);
            tables[done..=next].rotate_right(1);
        }
        tables
    }

    /// The column that this one refers to, through any number of foreign keys, or else itself. A name such as
    /// `room_id` counts as one. Values in the columns of one *domain* mean the same row.
    pub fn domain(&self, column: &ColumnRef) -> ColumnRef {
        let parent = |column: &ColumnRef| {
            let keys = self.keys(&column.table).ok()?;
            let declared = keys.references.iter().find_map(|key| {
                let at =
                    *key.parent_columns.get(key.columns.iter().position(|it| *it == column.at)?)?;
                Some(ColumnRef { table: key.parent.clone(), at })
            });
            declared.or_else(|| {
                let table = keys.namesakes[column.at].clone()?;
                let [at] = self.keys(&table).ok()?.uniques.first()?[..] else { return None };
                Some(ColumnRef { table, at })
            })
        };
        // Foreign keys can form a circle.
        let chain = std::iter::successors(Some(column.clone()), parent).take(self.tables.len() + 1);
        chain.last().expect("the chain starts with the column")
    }
}

impl Keys {
    pub fn column(&self, name: &str) -> Option<usize> {
        let exact = self.columns.iter().position(|own| own == name);
        exact.or_else(|| self.columns.iter().position(|own| own.eq_ignore_ascii_case(name)))
    }

    pub fn refers(&self, column: usize) -> bool {
        self.references.iter().any(|key| key.columns.contains(&column))
    }

    pub fn is_in_unique(&self, column: usize) -> bool {
        self.uniques.iter().any(|unique| unique.contains(&column))
    }

    /// Whether a value in this column alone names a row.
    pub fn is_key(&self, column: usize) -> bool {
        self.uniques.iter().any(|unique| *unique == [column])
    }
}
