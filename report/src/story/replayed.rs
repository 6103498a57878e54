//! The story of a run on the model, told from the frames of its replay.

use simdb_checker::schedule::{Frame, Happening, Run, Schedule};
use simdb_models::event::{Event, EventKind};
use simdb_models::id::ClientId;
use simdb_models::inspection::Inspection;
use simdb_models::program::Program;
use simdb_models::script::Role;
use simdb_models::sort;
use simdb_models::trace::{Status, StepTrace};

use super::locked_up::locked_up;
use super::names::{Insides, Names};
use super::narrator::{Narrator, Sentence, Weight};
use super::results::waits;
use super::{Beat, Deadlock, Scene, Story};
use crate::sentences::glossary::{self, Glossary};
use crate::words::{Tone, step_id};

/// How much of the engine's work a report tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Telling {
    /// Why statements wait and fail.
    Brief,
    /// A sentence or two under each step.
    Explained,
    /// A few sentences under each step, and the versions and locks after it.
    Staged,
}

impl Story {
    pub fn of_run(run: &Run, telling: Telling) -> Story {
        let program = run.simulation().program();
        Teller::new(program, telling).tell(&run.frames()).0.conclude(&program.script, &run.trace)
    }

    /// An unfinished run, and the engine as it now stands.
    pub fn so_far(schedule: &Schedule, telling: Telling) -> (Story, Scene) {
        let teller = Teller::new(schedule.simulation().program(), telling);
        let names = teller.names;
        let (story, narrator) = teller.tell(&schedule.frames());
        (story, Scene::new(names, &narrator.ledger, &schedule.inspect()))
    }
}

struct Teller<'a> {
    names: Names<'a>,
    telling: Telling,
    narrator: Narrator<'a>,
    beats: Vec<Beat>,
    /// What befell a client in another's move, such as being granted a lock, waits for its next beat.
    untold: Vec<Sentence>,
    insides: Insides,
    scene: Option<Scene>,
    /// Those whose victim has had no beat since.
    deadlocks: Vec<Deadlock>,
    terms: Glossary,
}

impl<'a> Teller<'a> {
    fn new(program: &'a Program, telling: Telling) -> Teller<'a> {
        let (names, beats, untold) = (Names(program), Vec::new(), Vec::new());
        Teller {
            names,
            telling,
            narrator: Narrator::new(names),
            beats,
            untold,
            insides: Insides::default(),
            scene: None,
            deadlocks: Vec::new(),
            terms: Glossary::default(),
        }
    }

    fn tell(mut self, frames: &[Frame]) -> (Story, Narrator<'a>) {
        let goes_on = |frame: &Frame, next: &Frame| {
            next.client == frame.client
                && next.happening == Happening::Resumed
                && frame.happening != Happening::Purged
        };
        let mut before = None;
        for stretch in frames.chunk_by(goes_on) {
            self.stretch(stretch, before);
            before = stretch.last();
        }
        (Story { terms: self.terms, ..Story::new(&self.names.0.script, self.beats) }, self.narrator)
    }

    /// Tells the moves that one statement makes in a row, and then the ends of others that they cause.
    fn stretch(&mut self, frames: &[Frame], before: Option<&Frame>) {
        let (first, last) = (&frames[0], &frames[frames.len() - 1]);
        let events: Vec<_> = frames.iter().flat_map(|frame| frame.events.clone()).collect();
        let told = self.closing_wait(frames, &events, before);
        self.hear(&events[told.unwrap_or(0)..]);

        if first.happening == Happening::Purged {
            // No client acts, so this is told under the step that it follows.
            let purged = self.untold.extract_if(.., |sentence| sentence.subject.is_none());
            let purged: Vec<_> = purged.map(|sentence| sentence.text).collect();
            self.beats.last_mut().into_iter().for_each(|beat| beat.notes.extend(purged.clone()));
            return;
        }

        let is_own = |step: &&StepTrace| first.step == Some(step_id(step.step));
        let (own, others): (Vec<_>, Vec<_>) =
            frames.iter().flat_map(|f| &f.ended).partition(is_own);
        // Where a deadlock is drawn, its victim falls before the survivor goes on.
        let is_victim = |step: &&StepTrace| {
            let client = self.names.0.script.step(step_id(step.step)).client;
            self.deadlocks.iter().any(|deadlock| deadlock.victim == client.index())
        };
        let (victims, others): (Vec<_>, Vec<_>) = others.into_iter().partition(is_victim);
        victims.into_iter().for_each(|step| self.ending(step, last));
        let mut beat = match first.step.filter(|_| told.is_some()) {
            Some(step) => Beat::resumed(&self.names.0.script, step),
            None => self.opening(first, own.first().copied()),
        };
        match (own.first(), first.step) {
            (Some(step), _) => beat.end(step),
            (None, Some(step)) if last.waiting.contains(&step) => beat.results.push(waits()),
            (None, Some(_)) => beat.results.push(Tone::Quiet.of("… under way")),
            (None, None) => {}
        }
        // What a statement has done so far shows nowhere else, so that is always told.
        let under_way = first.step.is_some_and(|step| last.paused.contains(&step));
        beat.notes = self.notes(first.client, usize::from(under_way));
        let only_waits = beat.notes.is_empty() && beat.results == [waits()];
        let is_no_news = beat.resumed && (only_waits || beat.step.is_none());
        if !is_no_news {
            self.add(beat, &last.inspection);
        }
        others.into_iter().for_each(|step| self.ending(step, last));
    }

    /// Tells the end of a step that another client's move brings about.
    fn ending(&mut self, step: &StepTrace, frame: &Frame) {
        let mut beat = Beat::resumed(&self.names.0.script, step_id(step.step));
        beat.end(step);
        beat.notes = self.notes(ClientId(beat.client as u8), 0);
        self.add(beat, &frame.inspection);
    }

    /// A server may break a cycle of waits in the very move that closes it, so that no frame shows the
    /// cycle. This gives the closing wait a beat of its own, and returns how many events that has told.
    fn closing_wait(
        &mut self,
        frames: &[Frame],
        events: &[Event],
        before: Option<&Frame>,
    ) -> Option<usize> {
        let is_deadlock = |event: &Event| matches!(event.kind, EventKind::Deadlock { .. });
        let is_wait = |event: &Event| matches!(event.kind, EventKind::Waits { .. });
        let told = events.iter().position(is_deadlock)?;
        if self.telling != Telling::Staged || !events[..told].iter().any(is_wait) {
            return None;
        }
        self.hear(&events[..told]);
        let mut beat = self.opening(&frames[0], None);
        beat.results.push(waits());
        beat.notes = self.notes(frames[0].client, 0);
        let earlier = frames.iter().take_while(|frame| !frame.events.iter().any(is_deadlock));
        let seen: usize = earlier.clone().map(|frame| frame.events.len()).sum();
        let inside = earlier.last().or(before).map(|frame| frame.inspection.clone());
        self.add(beat, &locked_up(inside.unwrap_or_default(), &events[seen..=told]));
        Some(told)
    }

    /// What a statement inside a routine does is told with that statement.
    fn hear(&mut self, events: &[Event]) {
        self.insides.note(self.names.0, events);
        for event in events.iter().filter(|_| self.telling == Telling::Staged) {
            if let EventKind::Deadlock { cycle, victim, .. } = &event.kind {
                let cycle = cycle.iter().map(|client| client.index()).collect();
                self.deadlocks.push(Deadlock { cycle, victim: victim.index() });
            }
        }
        let inner = |event: &Event| Some(event.origin).filter(|origin| origin.part > 0);
        for part in events.chunk_by(|one, next| inner(one) == inner(next)) {
            let place = self
                .insides
                .of(part[0].origin)
                .map(|at| format!("In {}, at `{}`: ", at.routine, at.sql));
            let placed = |sentence: Sentence| Sentence {
                text: format!("{}{}", place.as_deref().unwrap_or_default(), sentence.text),
                ..sentence
            };
            self.untold.extend(self.narrator.tell(part).into_iter().map(placed));
        }
    }

    /// The statement, with all that is known before the server answers.
    fn opening(&self, frame: &Frame, ended: Option<&StepTrace>) -> Beat {
        let (script, resumed) = (&self.names.0.script, frame.happening == Happening::Resumed);
        let mut beat = match frame.step {
            None => Beat {
                resumed,
                ..Beat::new(frame.client, None, "ROLLBACK -- after the error".into())
            },
            Some(step) if resumed => return Beat::resumed(script, step),
            Some(step) => Beat::issued(script, step),
        };
        if let Some(step) = frame.step.map(|step| script.step(step)) {
            let skipped = ended.is_some_and(|step| step.status == Status::Skipped);
            let shown = step.condition.iter().chain((!skipped).then_some(&step.sql));
            let mut used: Vec<_> =
                shown.flat_map(|sql| &sql.variables).map(|v| v.variable).collect();
            sort::ascending(&mut used);
            used.dedup();
            let values = used.iter().map(|id| {
                let name = &script.client(frame.client).variables[id.index()];
                format!(":{name} = {}", self.names.value(&frame.variables[id.index()]))
            });
            let values = values.collect::<Vec<_>>().join(", ");
            beat.results.extend((!used.is_empty()).then(|| Tone::Quiet.of(format!("· {values}"))));
            if frame.attempt > 0 && step.role == Role::Begin {
                beat.results.push(Tone::Wait.of(format!("· attempt {}", frame.attempt + 1)));
            }
        }
        beat.results
            .extend(frame.fault.map(|fault| Tone::Bad.of(format!("! fault: {}", fault.name()))));
        beat
    }

    /// All the trouble, and as many of the other sentences as there is room for, weightiest first.
    fn notes(&mut self, client: ClientId, at_least: usize) -> Vec<String> {
        let room = match self.telling {
            Telling::Brief => at_least,
            Telling::Explained => 2,
            Telling::Staged => 3,
        };
        let due = |sentence: &mut Sentence| {
            let victim = sentence.victim.filter(|_| self.telling == Telling::Staged);
            victim.or(sentence.subject).is_none_or(|subject| subject == client)
        };
        let mut sentences: Vec<_> = self.untold.extract_if(.., due).enumerate().collect();
        sentences.dedup_by(|(_, one), (_, other)| one.text == other.text);
        sort::by_key(&mut sentences, |(_, sentence)| std::cmp::Reverse(sentence.weight));
        let trouble = sentences.iter().filter(|(_, s)| s.weight == Weight::Trouble).count();
        sentences.truncate(trouble.max(room));
        sort::by_key(&mut sentences, |(at, _)| *at);
        sentences.into_iter().map(|(_, sentence)| sentence.text).collect()
    }

    fn add(&mut self, mut beat: Beat, inside: &Inspection) {
        if self.telling == Telling::Staged {
            let scene = Some(Scene::new(self.names, &self.narrator.ledger, inside));
            if scene != self.scene {
                (beat.scene, self.scene) = (scene.clone(), scene);
            }
            self.terms
                .extend(inside.locks.iter().filter_map(|it| glossary::lock_mode(it.lock.mode)));
            beat.deadlock = self.deadlocks.extract_if(.., |it| it.victim == beat.client).next();
        }
        self.beats.push(beat);
    }
}
