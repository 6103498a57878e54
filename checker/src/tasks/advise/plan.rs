//! From a remedy that is applied everywhere to the least of it that works.

use std::mem::discriminant;

use itertools::Itertools;
use simdb_models::target::Level;

use super::Price;
use super::edit::{Edit, Remedy, Strength};
use super::harm::Harm;
use super::remedies::{self, Part, Proposal};
use super::subject::Subject;
use super::trial::{Change, Trials};
use crate::tasks::ddmin::ddmin;

/// Where the whole of a plan fails, so many of its groups are tried one by one.
const MAX_TRIED_ALONE: usize = 8;

/// A change, in groups of edits that are kept or dropped as one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Plan {
    groups: Vec<Vec<Edit>>,
    level: Level,
}

/// A change that a complete search has shown to work.
pub(super) struct Proved {
    pub change: Change,
    pub harm: Harm,
    pub price: Price,
}

impl Plan {
    /// Statements that differ only in their values are one line of the application's code, and so get
    /// the same change. An index, and an order of locks, are for all who use the table or for none.
    pub fn new(subject: &Subject, proposal: &Proposal, level: Level) -> Plan {
        let twins = subject.twins();
        let key = |part: &Part| {
            let (line, remedy) = (&subject.lines[part.place], &part.edits[0].remedy);
            let nth = subject.clients[line.client].iter().position(|place| *place == part.place);
            let (name, place) = match remedy {
                Remedy::UniqueIndex(name) | Remedy::Index(name) | Remedy::LockRows(name) => {
                    (name.clone(), None)
                }
                Remedy::Wrap | Remedy::SortWrites => {
                    (String::new(), Some((twins[line.client], nth)))
                }
                Remedy::Level(_) | Remedy::Retry(_) => {
                    (String::new(), Some((twins[line.client], None)))
                }
                Remedy::LockParent(table) => (format!("{table} {}", line.sql.shape()), None),
                _ => (line.sql.shape(), None),
            };
            (discriminant(remedy), name, place)
        };
        let parts = proposal.iter().map(|part| (key(part), part)).collect_vec();
        let group = |wanted| {
            let own = parts.iter().filter(|(key, _)| key == wanted);
            own.flat_map(|(_, part)| part.edits.clone()).collect()
        };
        Plan { groups: parts.iter().map(|(key, _)| key).unique().map(group).collect(), level }
    }

    /// Both at once, at the other's level.
    pub fn with(&self, other: &Plan) -> Plan {
        Plan { groups: [&self.groups[..], &other.groups].concat(), level: other.level }
    }

    fn only(&self, groups: &[Vec<Edit>]) -> Plan {
        Plan { groups: groups.to_vec(), level: self.level }
    }

    fn change(&self) -> Change {
        Change {
            edits: self.groups.iter().flatten().unique().cloned().collect(),
            level: self.level,
        }
    }

    /// Without the groups that the server refuses, or that alter the meaning.
    pub fn fit_part(&self, trials: &mut Trials) -> Option<Plan> {
        if trials.is_fit(&self.change()) {
            return Some(self.clone());
        }
        let is_fit =
            |group: &&Vec<Edit>| trials.is_fit(&self.only(std::slice::from_ref(group)).change());
        let fit = self
            .groups
            .iter()
            .filter(|_| self.groups.len() > 1)
            .filter(is_fit)
            .cloned()
            .collect_vec();
        (!fit.is_empty()).then(|| self.only(&fit))
    }

    /// The fix that lies in it, if any does. A remedy can do harm where it is not needed, so with
    /// `tries_parts` each group is also tried alone.
    pub fn prove(
        &self,
        subject: &Subject,
        trials: &mut Trials,
        tries_parts: bool,
    ) -> Option<Proved> {
        let before = trials.baseline.harm;
        let parts = self.groups.chunks(1).filter(|_| tries_parts && self.groups.len() > 1);
        let mut plans = [&self.groups[..]]
            .into_iter()
            .chain(parts.take(MAX_TRIED_ALONE))
            .map(|it| self.only(it));
        let (plan, mut harm) = plans.find_map(|plan| {
            let (harm, _) = trials.outcome(&plan.change(), |harm| harm.improves_on(before))?;
            Some((plan, harm))
        })?;
        let mut is_no_worse = |plan: &Plan| {
            let bound = harm;
            let outcome = trials.outcome(&plan.change(), |own| own.is_no_worse_than(bound));
            outcome.inspect(|(own, _)| harm = *own).is_some()
        };
        let plan = plan.fewest(&mut is_no_worse).weakest(subject, &mut is_no_worse);
        let change = plan.local(subject, &mut is_no_worse).change();
        let (harm, price) = trials.outcome(&change, |_| true)?;
        Some(Proved { change, harm, price }.retried(subject, trials))
    }

    fn fewest(&self, works: &mut impl FnMut(&Plan) -> bool) -> Plan {
        let works = |kept: &[Vec<Edit>]| Ok::<_, std::convert::Infallible>(works(&self.only(kept)));
        let Ok(groups) = ddmin(self.groups.clone(), works);
        self.only(&groups)
    }

    /// With the weakest lock that does in each place.
    fn weakest(mut self, subject: &Subject, works: &mut impl FnMut(&Plan) -> bool) -> Plan {
        for at in 0..self.groups.len() {
            let own = self.groups[at].iter().find_map(|edit| edit.lock);
            let least = self.groups[at].iter().map(|edit| edit.weakest).max();
            let weaker = Strength::all(subject.server)
                .iter()
                .filter(|it| (least..own).contains(&Some(**it)));
            let mut plans = weaker.map(|strength| {
                let mut plan = self.clone();
                plan.groups[at]
                    .iter_mut()
                    .for_each(|edit| edit.lock = edit.lock.and(Some(*strength)));
                plan
            });
            self = plans.find(|plan| works(plan)).unwrap_or(self);
        }
        self
    }

    /// With a new level only for the clients that need it, unless all do.
    fn local(self, subject: &Subject, works: &mut impl FnMut(&Plan) -> bool) -> Plan {
        let each = Plan::new(subject, &remedies::levels(subject, self.level), subject.level);
        if self.level == subject.level || each.groups.len() == 1 {
            return self;
        }
        let some = each.fewest(&mut |some| works(&self.with(some)));
        if some.groups.len() < each.groups.len() { self.with(&some) } else { self }
    }
}

impl Proved {
    /// The scenario as it stands, but with retries. `None` if it has all that it can have.
    pub fn survived(subject: &Subject, trials: &mut Trials) -> Option<Proved> {
        let change =
            with_retries(subject, trials, &Change { edits: Vec::new(), level: subject.level });
        let (harm, price) = trials.outcome(&change, |harm| !harm.wrong)?;
        (!change.edits.is_empty()).then_some(Proved { change, harm, price })
    }

    /// With retries, if it can make a transaction fail.
    fn retried(self, subject: &Subject, trials: &mut Trials) -> Proved {
        if !self.harm.fails {
            return self;
        }
        let change = with_retries(subject, trials, &self.change);
        let outcome = trials.outcome(&change, |own| own.is_no_worse_than(self.harm));
        outcome.map_or(self, |(harm, price)| Proved { change, harm, price })
    }
}

fn with_retries(subject: &Subject, trials: &Trials, change: &Change) -> Change {
    let with =
        |edits: Vec<Edit>| Change { edits: [change.edits.clone(), edits].concat(), ..*change };
    let text = trials.baseline.text(change);
    let retries = (0..subject.clients.len()).map(|client| subject.retry(client));
    with(retries.filter(|retry| trials.baseline.text(&with(vec![retry.clone()])) != text).collect())
}
