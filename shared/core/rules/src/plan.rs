//! Decides all that a run can do next, in each of its branches.
//!
//! Invariant: a step or loop item that is recorded as finished is never offered again.

use tripline_workflow::{OnError, Step, StepKind, Workflow, each_step};

use crate::{ErrorSource, Place, Run, RunError, Status, StepRecord, StepStatus};

const HANDLERS: &str = "on_failure";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// Find out whether the step is skipped and, if it is a loop, its list.
    Enter,
    /// Make an attempt at its action.
    Act,
    OpenItems,
    CloseItem(usize),
    /// End a loop, a group or a `parallel`, in which nothing is left to do.
    Close,
}

#[derive(Debug)]
pub enum Plan<'a> {
    /// They are in different branches, so any order will do.
    Go(Vec<(Move, Place<'a>)>),
    Over(Ending<'a>),
}

#[derive(Debug)]
pub enum Ending<'a> {
    Done,
    Failed(Place<'a>),
    /// By the `end` step there.
    Ended(Place<'a>),
}

/// Goes through the steps, and gathers their moves.
#[derive(Default)]
struct Planner<'a> {
    moves: Vec<(Move, Place<'a>)>,
    /// Those met so far that no `on_error` will pass over.
    failures: usize,
}

impl<'a> Planner<'a> {
    fn offer(&mut self, next: Move, place: Place<'a>) -> Option<Ending<'a>> {
        self.moves.push((next, place));
        None
    }

    /// `None` while the steps are unfinished, here and below.
    fn sequence(
        &mut self,
        records: &[StepRecord],
        places: impl Iterator<Item = Place<'a>>,
    ) -> Option<Ending<'a>> {
        for (position, place) in places.enumerate() {
            // As a rule its record has the same position, which spares a long run a search for each.
            let in_place = records.get(position).filter(|it| it.name == place.step.name);
            match self.step(records, in_place, place)? {
                Ending::Done => {}
                ending => return Some(ending),
            }
        }
        Some(Ending::Done)
    }

    fn step(
        &mut self,
        records: &[StepRecord],
        record: Option<&StepRecord>,
        place: Place<'a>,
    ) -> Option<Ending<'a>> {
        let step = place.step;
        let Some(record) = record.or_else(|| records.iter().rfind(|it| it.name == step.name))
        else {
            return self.offer(Move::Enter, place);
        };
        let cursor = match (record.status, &record.cursor) {
            (StepStatus::Failed, Some(_)) => {
                self.failures += 1;
                return Some(Ending::Failed(place));
            }
            (StepStatus::Succeeded, None) if matches!(step.action, StepKind::End { .. }) => {
                return Some(Ending::Ended(place));
            }
            (_, None) => return Some(Ending::Done),
            (_, Some(cursor)) if !cursor.is_entered => return self.offer(Move::Enter, place),
            (_, Some(cursor)) => cursor,
        };
        let (offered, failures, mut ended) = (self.moves.len(), self.failures, None);
        let is_ended = |it: &Ending| matches!(it, Ending::Ended(_));
        if place.is_loop() {
            for item in &cursor.open {
                match self.step(&item.steps, item.steps.first(), place.item(item.index)) {
                    Some(Ending::Done) => {
                        self.moves.push((Move::CloseItem(item.index), place.clone()))
                    }
                    ending => ended = ended.or(ending.filter(is_ended)),
                }
            }
        } else {
            let Some(inner) = step.inner() else { return self.offer(Move::Act, place) };
            let places = inner.iter().map(|step| place.inner(step));
            if let StepKind::Parallel(_) = step.action {
                for place in places {
                    ended = ended.or(self.step(records, None, place).filter(is_ended));
                }
            } else {
                ended = self.sequence(records, places).filter(is_ended);
            }
        }
        if step.on_error == OnError::Continue {
            self.failures = failures;
        }
        // An `end` does not hide a failure beside it.
        if self.failures == failures {
            if ended.is_some() {
                return ended;
            }
            if place.is_loop() && cursor.has_room(step) {
                return self.offer(Move::OpenItems, place);
            }
        }
        if self.moves.len() == offered { self.offer(Move::Close, place) } else { None }
    }
}

impl Run {
    /// Once the run has a `failure`, it is for the steps of `on_failure`.
    pub fn plan<'a>(&self, workflow: &'a Workflow) -> Plan<'a> {
        let (steps, within) = match self.failure {
            Some(_) => (&workflow.on_failure, Some(HANDLERS)),
            None => (&workflow.steps, None),
        };
        let places = steps.iter().map(|step| Place { step, loops: Vec::new(), within });
        let mut planner = Planner::default();
        planner.sequence(&self.steps, places).map_or(Plan::Go(planner.moves), Plan::Over)
    }

    /// The first item or step that has failed the loop, group or `parallel` at this place.
    pub fn failed_within<'a>(&self, place: &Place<'a>) -> Option<Place<'a>> {
        let inner: Vec<_> = match place.is_loop() {
            true => self
                .record(place)?
                .cursor
                .as_ref()?
                .open
                .iter()
                .map(|it| place.item(it.index))
                .collect(),
            false => place.step.inner()?.iter().map(|step| place.inner(step)).collect(),
        };
        inner.into_iter().find(|place| self.record(place).is_some_and(StepRecord::stops_the_run))
    }

    /// The innermost step that the failure at this place goes back to.
    pub fn cause_of<'a>(&self, mut place: Place<'a>) -> Place<'a> {
        while let Some(inner) = self.failed_within(&place) {
            place = inner;
        }
        place
    }

    /// What the failure of this step means for whatever holds it.
    pub fn error_of(&self, place: &Place) -> String {
        let cause = self.record(place).and_then(|it| it.error.as_deref()).unwrap_or_default();
        match place.indexes().next_back().filter(|_| place.is_item()) {
            Some(index) => format!("item {index}: {cause}"),
            None => format!("step `{}`: {cause}", place.step.name),
        }
    }

    /// Puts behind the run the steps of a group that has failed under `on_error: continue`.
    pub fn pass_over(&mut self, group: &Place) {
        let inner = Vec::from_iter(each_step(group.step.inner().unwrap_or_default()));
        for record in self.records_in_mut(&group.loops).into_iter().flatten() {
            if inner.iter().any(|step| step.name == record.name) {
                record.cursor = None;
            }
        }
    }

    /// The status that an ending gives the run. It also notes which step has the run's output.
    pub fn conclude(&mut self, workflow: &Workflow, ending: &Ending) -> (Status, Option<RunError>) {
        let failed =
            |message: &str| (Status::Failed, Some(RunError::new(ErrorSource::Step, message)));
        let (status, last) = match (ending, &self.failure) {
            (Ending::Failed(handler), Some(failure)) => {
                let first = crate::clip(&failure.error.message, 300);
                return failed(&format!(
                    "{first}; then, in `on_failure`, {}",
                    self.error_of(handler)
                ));
            }
            (_, Some(failure)) => return (Status::Failed, Some(failure.error.clone())),
            (Ending::Failed(place), None) => return failed(&self.error_of(place)),
            (Ending::Ended(end), None) => {
                let holds = |step: &Step| {
                    each_step(step.inner().unwrap_or_default()).any(|it| it.name == end.step.name)
                };
                for record in
                    self.steps.iter_mut().filter(|it| workflow.step(&it.name).is_some_and(holds))
                {
                    record.status = StepStatus::Succeeded;
                }
                (Status::Ended, Some(end.step))
            }
            (Ending::Done, None) => {
                let has_run = |step: &&Step| {
                    self.step(&step.name).is_some_and(|it| it.status != StepStatus::Skipped)
                };
                (Status::Succeeded, workflow.steps.iter().rfind(has_run))
            }
        };
        let usual = self.last_step().map(|record| &record.name);
        self.output_of = last.map(|step| &step.name).filter(|name| Some(*name) != usual).cloned();
        (status, None)
    }

    /// Whether a step that waits at this checkpoint is under way, or may yet come.
    pub fn may_wait_at(&self, workflow: &Workflow, checkpoint: &str) -> bool {
        let steps = if self.failure.is_some() { &[][..] } else { &workflow.steps };
        let handlers = if self.failure.is_some() { &workflow.on_failure[..] } else { &[] };
        !self.status.is_final()
            && [steps, handlers].iter().any(|it| self.has_open_wait(it, checkpoint))
    }

    fn has_open_wait(&self, steps: &[Step], checkpoint: &str) -> bool {
        let is_open = |step: &&Step| {
            self.step(&step.name).is_none_or(|it| it.cursor.is_some() && !it.stops_the_run())
        };
        steps.iter().filter(is_open).any(|step| match &step.action {
            StepKind::Wait(wait) => wait.checkpoint == checkpoint,
            _ => self.has_open_wait(step.inner().unwrap_or_default(), checkpoint),
        })
    }
}
