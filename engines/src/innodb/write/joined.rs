//! An UPDATE or a DELETE of several tables.
//!
//! The join locks the rows of all of them as it goes. Only its first table can be changed on the way. The rows
//! of the others are noted, each once, and changed table by table when the join has ended.
//!
//! Source: MariaDB, `multi_update::send_data` and `do_updates`, `multi_delete::send_data` and `do_deletes`.

use std::collections::BTreeSet;

use simdb_models::protocol::Answer;
use simdb_models::sort;
use simdb_models::sql::{Write, WriteAction};

use super::WriteProgress;
use crate::exec::{self, ExecResult, MORE, Position};
use crate::innodb::execution::Execution;
use crate::innodb::layout::Key;

/// One of the tables that change.
struct Part<'a> {
    progress: WriteProgress<'a>,
    seen: BTreeSet<Key>,
    noted: Vec<(Key, Position<Key>)>,
}

impl<'a> Execution<'a, '_> {
    pub(super) fn write_several(&mut self, write: &'a Write) -> ExecResult<Answer> {
        let rows = write.rows().expect("only UPDATE and DELETE change several tables");
        let part = |write| Part {
            progress: self.begin_write(write),
            seen: BTreeSet::new(),
            noted: Vec::new(),
        };
        let mut parts: Vec<_> = write.parts().map(part).collect();
        let _ = exec::for_each_row(self, rows, &mut |x| {
            for Part { progress, seen, noted } in &mut parts {
                let target = progress.write.target;
                let key = x.frame.binding(target).and_then(|bound| bound.place.clone());
                match key.filter(|key| seen.insert(key.clone())) {
                    Some(_) if x.plan.written_at_once == Some(target) => x.change_part(progress)?,
                    Some(key) => noted.push((key, x.frame.position(rows))),
                    None => {}
                }
            }
            Ok(MORE)
        })?;
        if matches!(write.action, WriteAction::Delete { .. }) {
            let steps = &self.plan.blocks.block(rows).steps;
            sort::by_key(&mut parts, |part| {
                steps.iter().position(|step| step.source == part.progress.write.target)
            });
            for part in &mut parts {
                let index = self.model.layout.clustered(part.progress.write.table);
                sort::by(&mut part.noted, |(left, _), (right, _)| index.compare(left, right));
            }
        }
        let mut affected = 0;
        for Part { mut progress, noted, .. } in parts {
            progress.assigns_in_turn = false;
            for (_, position) in noted {
                self.frame.return_to(position);
                if self.read_again(progress.write)? {
                    self.change_part(&mut progress)?;
                }
            }
            affected += progress.affected;
        }
        Ok(Answer { rows: None, affected: Some(affected) })
    }

    fn change_part(&mut self, progress: &mut WriteProgress<'a>) -> ExecResult<()> {
        match &progress.write.action {
            WriteAction::Update { set, .. } => self.update_target(progress, set),
            _ => self.delete_target(progress),
        }
    }
}
