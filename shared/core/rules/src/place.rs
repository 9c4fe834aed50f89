//! Finds a step's record. Those of steps outside any loop are in the run's own list, and the rest
//! in the open items of the loops around them.

use tripline_workflow::Step;

use crate::{Json, Run, StepRecord, digest};

/// A step, for one item of each loop around it.
#[derive(Clone, Debug)]
pub struct Place<'a> {
    pub step: &'a Step,
    /// Outermost first, each with the index of its item.
    pub loops: Vec<(&'a Step, usize)>,
    /// The group or `parallel` that holds the step, or `on_failure`.
    pub within: Option<&'a str>,
}

impl PartialEq for Place<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.step, other.step) && self.indexes().eq(other.indexes())
    }
}

impl<'a> Place<'a> {
    pub fn indexes(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.loops.iter().map(|(_, index)| *index)
    }

    /// Whether it stands for the action of a step with `for_each`, for one item.
    pub fn is_item(&self) -> bool {
        self.loops.last().is_some_and(|(step, _)| std::ptr::eq(*step, self.step))
    }

    /// Whether it stands for all the items of such a step.
    pub fn is_loop(&self) -> bool {
        self.step.for_each.is_some() && !self.is_item()
    }

    /// One item of the loop that is here.
    pub fn item(&self, index: usize) -> Self {
        Self { loops: [&self.loops[..], &[(self.step, index)]].concat(), ..*self }
    }

    /// A step of the group or `parallel` that is here.
    pub fn inner(&self, step: &'a Step) -> Self {
        Self { step, loops: self.loops.clone(), within: Some(&self.step.name) }
    }

    /// The loop at this depth among those around it.
    pub fn looped(&self, depth: usize) -> Self {
        Self { step: self.loops[depth].0, loops: self.loops[..depth].to_vec(), within: None }
    }
}

fn named<'r>(records: &'r [StepRecord], name: &str) -> Option<&'r StepRecord> {
    records.iter().rev().find(|record| record.name == name)
}

fn named_mut<'r>(records: &'r mut [StepRecord], name: &str) -> Option<&'r mut StepRecord> {
    records.iter_mut().rev().find(|record| record.name == name)
}

fn collect<'r>(records: &'r [StepRecord], all: &mut Vec<&'r StepRecord>) {
    for record in records {
        all.push(record);
        record.cursor.iter().flat_map(|it| &it.open).for_each(|item| collect(&item.steps, all));
    }
}

/// Those inside a loop come before the loop's own.
pub(crate) fn change_each(records: &mut [StepRecord], change: &mut impl FnMut(&mut StepRecord)) {
    for record in records {
        for item in record.cursor.iter_mut().flat_map(|it| &mut it.open) {
            change_each(&mut item.steps, change);
        }
        change(record);
    }
}

fn collect_values<'r>(records: &'r mut [StepRecord], all: &mut Vec<(&'r mut Json, bool)>) {
    for StepRecord { output, cursor, .. } in records {
        all.extend(output.as_mut().map(|json| (json, true)));
        let Some(cursor) = cursor else { continue };
        all.extend(
            [&mut cursor.answer, &mut cursor.result].into_iter().flatten().map(|it| (it, true)),
        );
        all.extend(cursor.list.iter_mut().chain(cursor.parts.last_mut()).map(|it| (it, false)));
        cursor.open.iter_mut().for_each(|item| collect_values(&mut item.steps, all));
    }
}

impl Run {
    fn records_in(&self, loops: &[(&Step, usize)]) -> Option<&[StepRecord]> {
        loops.iter().try_fold(&self.steps[..], |records, (step, index)| {
            let open = &named(records, &step.name)?.cursor.as_ref()?.open;
            Some(&open.iter().find(|item| item.index == *index)?.steps[..])
        })
    }

    pub(crate) fn records_in_mut(
        &mut self,
        loops: &[(&Step, usize)],
    ) -> Option<&mut Vec<StepRecord>> {
        loops.iter().try_fold(&mut self.steps, |records, (step, index)| {
            let open = &mut named_mut(records, &step.name)?.cursor.as_mut()?.open;
            Some(&mut open.iter_mut().find(|item| item.index == *index)?.steps)
        })
    }

    pub fn record(&self, place: &Place) -> Option<&StepRecord> {
        named(self.records_in(&place.loops)?, &place.step.name)
    }

    pub fn record_mut(&mut self, place: &Place) -> Option<&mut StepRecord> {
        named_mut(self.records_in_mut(&place.loops)?, &place.step.name)
    }

    /// The record that `steps.NAME` means at a place, and how many loops are around it.
    pub fn record_seen_from(&self, place: &Place, name: &str) -> Option<(&StepRecord, usize)> {
        let at = |depth| Some((named(self.records_in(&place.loops[..depth])?, name)?, depth));
        (0..=place.loops.len()).rev().find_map(at)
    }

    /// Stores what an attempt has made of a record. The loops around it count its attempts too.
    pub fn put_record(&mut self, place: &Place, record: StepRecord) {
        let Some(stored) = self.record_mut(place) else { return };
        let (after, before) = (record.attempts, std::mem::replace(stored, record).attempts);
        for depth in (0..place.loops.len()).filter(|_| after != before) {
            if let Some(looped) = self.record_mut(&place.looped(depth)) {
                looped.attempts = looped.attempts.saturating_add(after).saturating_sub(before);
            }
        }
    }

    /// Those of open items included.
    pub fn all_records(&self) -> Vec<&StepRecord> {
        let mut all = Vec::with_capacity(self.steps.len());
        collect(&self.steps, &mut all);
        all
    }

    /// The users' values in its steps that can be large, each with whether it is of a kind of which
    /// there can be many.
    pub fn values_mut(&mut self) -> Vec<(&mut Json, bool)> {
        let mut all = Vec::from_iter(self.failure.as_mut().map(|it| (&mut it.variable, false)));
        collect_values(&mut self.steps, &mut all);
        all
    }

    /// It is the same for every attempt at a place, and differs from that of any other.
    pub fn idempotency_key(&self, place: &Place) -> String {
        let generation = |place: &Place| {
            self.record(place).and_then(|it| it.cursor.as_ref()).map_or(0, |it| it.generation)
        };
        let depth = place.loops.len() - usize::from(place.is_item());
        let (own, index) = match place.loops.get(depth) {
            Some((_, index)) => (generation(&place.looped(depth)), *index),
            None => (generation(place), 0),
        };
        let mut parts = vec![place.step.name.clone()];
        parts.extend((own > 0).then(|| own.to_string()));
        for (depth, (step, index)) in place.loops[..depth].iter().enumerate() {
            parts.push(format!("{}#{}#{index}", step.name, generation(&place.looped(depth))));
        }
        parts.extend(self.failure.as_ref().map(|_| format!("failure {}", self.handled_failures)));
        let hash = digest(&Vec::from_iter(parts.iter().map(String::as_str)));
        format!("{}-{}-{index}", self.id, &hash[..10])
    }
}
